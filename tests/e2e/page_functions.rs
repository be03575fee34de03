//! On the page, from a function down to its lines: by mouse, by keyboard, and at any width.

use std::time::Duration;

use nsprof_tests::{Browser, Cmd, Scene, Written, paths};

use crate::comparisons::job;
use crate::page::{assert_shows, incident_file};
use crate::report::{TWO_O_CLOCK, WINDOW, report};

const RIGHT: char = '\u{e014}';
const DOWN: char = '\u{e015}';

fn page_of(profile: &Written) -> (Scene, Browser) {
    let scene = Scene::without_namespaces();
    profile.save(&scene.path("a.pb.gz"));
    report(&scene, "a.pb.gz -o a.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("a.html"));
    (scene, browser)
}

/// A row means that function and no other. So does a search for its name.
#[test]
pub fn a_row_is_one_function() {
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&["main", "load", "parse", "lex", "parse", "lex"], &[], 100);
    profile.add(&["main", "parse"], &[], 200).add(&["main", "parse_body"], &[], 700);
    let (_scene, browser) = page_of(&profile);
    browser.click("#rows tr:nth-child(2)");
    assert_shows(&browser, "#matched", "30.0% of the range is under this function");
    assert_eq!(
        browser.texts("#callers tr"),
        ["main 2.00s 20.0%", "lex 1.00s 10.0%", "load 1.00s 10.0%"]
    );
    assert_eq!(browser.texts("#callees tr"), ["lex 1.00s 10.0%"]);
    browser.type_into("#search", "parse");
    assert_shows(&browser, "#matched", "30.0% of the range is under a match");
    browser.press("\u{e00c}");
    browser.type_into("#search", "^(LEX|parse_.*)$");
    assert_shows(&browser, "#matched", "80.0% of the range is under a match");
}

/// The text of lines is shown only from the folders that `--source` gives.
#[test]
pub fn lines_of_a_chosen_function() {
    let (scene, job, browser) = (Scene::new(), job(), Browser::start());
    let source = format!("--source {}", paths::workload_sources().display());
    for (flags, has_text) in [("", false), (&*source, true)] {
        let agent = scene.start_agent(&format!("--web 127.0.0.1:0 {flags}"));
        scene.run(job.steps("400 100")).exited_with(0);
        agent.await_windows(2);
        report(&scene, &format!("store -o a.html {flags}")).exited_with(0);
        let served = agent.page();
        for page in [format!("file://{}", scene.path("a.html").display()), served] {
            browser.open(&format!("{page}#chosen=native:parse&where=comm=job"));
            assert_shows(&browser, "#lines", "job.c");
            assert_eq!(browser.text("#lines").contains("parse's loop"), has_text, "{page}");
        }
        browser.screenshot("lines");
        agent.stop();
    }
    scene.record(&format!("-o a.html {source}"), job.steps("400 100"));
    browser.open(&format!("file://{}#chosen=native:parse", scene.path("a.html").display()));
    assert_shows(&browser, "#lines", "parse's loop");
    scene.run(Cmd::agent("--source nowhere")).refused_with(2).said("--source");
}

/// Every row can be reached, and from any of them the callers are in sight.
#[test]
fn far_rows() {
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    (0..120).for_each(|number| {
        _ = profile.add(&[format!("caller_{number}"), "leaf".into()], &[], 200 - number)
    });
    let (_scene, browser) = page_of(&profile);
    let activate = |row: &str| {
        browser.run(&format!("document.querySelector('{row}').focus()"));
        browser.press("\n");
    };
    activate("#rows tr:last-child");
    activate("#rows tr:last-child");
    assert_eq!(browser.text("#chosen-name"), "caller_119");
    let top = browser.run("return callees.getBoundingClientRect().top").as_f64().unwrap();
    assert!((0.0..900.0).contains(&top), "{top}");
    activate("#rows tr");
    activate("#callers tr:last-child");
    assert_eq!(browser.texts("#callers tr").len(), 108 + 1);
}

/// The keyboard alone zooms in and chooses functions, in the flame graph and in the table.
#[test]
pub fn by_keyboard() {
    let (_scene, browser) = incident_file();
    browser.run("document.getElementById('flame').focus()");
    browser.press(&format!("{DOWN}{DOWN}{RIGHT}"));
    assert_shows(&browser, "#tip", "vacuum total");
    browser.press("\n ");
    assert_eq!(browser.text("#unzoom, #chosen-name"), "Zoom out\nvacuum");
    browser.run("document.querySelector('#rows tr').focus()");
    browser.press(&format!("{DOWN}\n"));
    assert_eq!(browser.text("#chosen-name"), browser.texts("#rows td:first-child")[1]);
}

/// The hot code of a deep stack is in view, and so is a match.
#[test]
fn deep_stacks_are_scrolled_to() {
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&Vec::from_iter((0..200).map(|depth| format!("layer_{depth}"))), &[], 100);
    let (_scene, browser) = page_of(&profile);
    let is_in_view = |row: u32| {
        let view = "const { scrollTop, clientHeight } = document.getElementById('flame-scroller');";
        browser.run(&format!(
            "{view} return scrollTop <= {0} && {0} < scrollTop + clientHeight",
            20 * row
        )) == true
    };
    assert!(is_in_view(200));
    browser.type_into("#search", "layer_50");
    assert!(is_in_view(51) && !is_in_view(200));
}

/// A snapshot has no timeline, and an empty profile says why it is empty.
#[test]
fn profiles_without_time_or_samples() {
    let mut snapshot = Written::new(TWO_O_CLOCK, Duration::ZERO);
    let (scene, browser) = page_of(snapshot.add(&["main"], &[("comm", "a")], 1));
    assert!(browser.texts("#timeline").is_empty() && browser.text("#rows").contains("main"));
    browser.type_into("#filter-value", "b\n");
    assert_shows(&browser, "#empty", "matches the filters");
    report(&scene, "a.pb.gz --focus nothing -o a.html").exited_with(0);
    browser.open_file(&scene.path("a.html"));
    assert_shows(&browser, "#empty", "--focus");
}

/// No cell's text leaves its cell, and the page is never wider than the window.
#[test]
pub fn nothing_collides() {
    let (_scene, browser) = incident_file();
    browser.click("#compare");
    browser.click("#rows tr");
    let spilt = "const cut = (it) => it.scrollWidth > it.clientWidth + 1;
        const all = document.querySelectorAll('html, section, td:not(:first-child), th');
        return [...all].filter(cut).map((it) => it.tagName + ' ' + it.innerText.slice(0, 40))";
    for (width, size) in [(360, 16), (920, 16), (1440, 16), (1440, 24)] {
        browser.run(&format!("document.documentElement.style.fontSize = '{size}px'"));
        browser.set_width(width);
        browser.screenshot(&format!("width-{width}-text-{size}"));
        assert_eq!(
            browser.run(spilt),
            serde_json::json!([]),
            "at {width} px with text of {size} px"
        );
    }
}

/// Two methods of one long template are told apart, and the whole name is a click away.
#[test]
fn long_names_are_folded() {
    let template =
        format!("std::map<{}int>", "std::basic_string<char, std::allocator<char>>, ".repeat(4));
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    for (method, samples) in [("insert", 2), ("erase", 1)] {
        profile.add(&["main", &format!("{template}::{method}(int)")], &[], samples);
    }
    let (_scene, browser) = page_of(&profile);
    let names = browser.texts("#rows td:first-child");
    assert_eq!(names[..2], ["std::map<…>::insert(int)", "std::map<…>::erase(int)"]);
    browser.click("#rows tr");
    assert_eq!(browser.text("#chosen-name"), format!("{template}::insert(int)"));
}
