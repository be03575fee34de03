//! The page's tests again, in Firefox.

use nsprof_tests::Browser;

macro_rules! in_firefox {
    ($($module:ident::$test:ident),* $(,)?) => {$(
        #[test]
        fn $test() {
            Browser::in_firefox(crate::$module::$test);
        }
    )*};
}

in_firefox!(
    page::as_a_file,
    page::zoom_and_search,
    page_events::from_an_agent,
    page_functions::a_row_is_one_function,
    page_functions::by_keyboard,
    page_functions::lines_of_a_chosen_function,
    page_functions::nothing_collides,
    page_live::a_change_of_the_clocks,
    page_live::an_open_page_follows_its_agent,
    page_live::pods_by_their_labels,
    summaries::a_rare_job_is_exact,
);
