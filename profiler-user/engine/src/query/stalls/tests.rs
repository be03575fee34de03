//! Stalls in threads whose samples are written out one by one.

use crate::model::EventKind;
use crate::profile::{Moment, Parsed, example};
use crate::query::{Aggregate, Libraries, Library, Need, Options, Side};

const SECOND: i64 = 1_000_000_000;

/// One thread has a sample at each second from 100, in windows of `window` seconds. Each word is a
/// stack in which capitals are a library's, `.` is no sample, and `|` begins a run. Gives each stall's
/// first second, its seconds and its place.
fn stalls(words: &str, shortest: i64, window: usize) -> Vec<(i64, i64, String)> {
    let python = Library { standard_sources: &["/lib/python3."][..], ..Library::NONE };
    let libraries = Libraries::from_iter([("[python]", &python)]);
    let needs = vec![Need::Stalls(shortest * SECOND)];
    let mut aggregate = Aggregate::new(Options { libraries, needs, ..Options::default() });
    let frame = |name: char| match name {
        '?' => "[truncated]".to_owned(),
        'A'..='Z' => format!("{name}@/lib/python3.11/a.py"),
        _ => format!("{name}@/srv/a.py"),
    };
    let words: Vec<_> = words.split_whitespace().collect();
    for (start, words) in (100..).step_by(window).zip(words.chunks(window)) {
        let (mut counts, mut moments) = (indexmap::IndexMap::<String, u64>::new(), Vec::new());
        for (second, word) in (start..).zip(words).filter(|it| *it.1 != ".") {
            let stack = Vec::from_iter(word.trim_start_matches('|').chars().map(frame)).join(";");
            let entry = counts.entry(stack);
            let (sample, follows) = (entry.index() as u32, !word.starts_with('|'));
            *entry.or_default() += 1;
            let (time, weight) = (second * SECOND + SECOND / 2, SECOND as u64);
            moments.push(Moment {
                length: 0,
                sample,
                thread: 7,
                event: EventKind::Cpu,
                time,
                weight,
                follows,
            });
        }
        let stacks =
            Vec::from_iter(counts.iter().map(|(stack, &count)| (&**stack, "pid=7", count)));
        let profile =
            example::with_moments(example::profile(start, window as u64, &stacks), moments);
        aggregate.add(&mut Parsed::of(&profile).unwrap(), Side::Current).unwrap();
    }
    aggregate.finish();
    let described = aggregate.stalls.iter().flat_map(|it| &it.all).map(|stall| {
        let place = stall.place.iter().rev().map(|&frame| aggregate.frames.name(frame));
        (stall.start / SECOND - 100, stall.nanoseconds / SECOND, place.collect())
    });
    described.collect()
}

#[track_caller]
fn assert_stalls(words: &str, expected: &[(i64, i64, &str)]) {
    let expected = Vec::from_iter(expected.iter().map(|it| (it.0, it.1, it.2.to_owned())));
    for window in [2, 99] {
        assert_eq!(stalls(words, 3, window), expected, "{words}, in windows of {window}");
    }
}

#[test]
fn a_thread_that_rests_between_its_samples_has_no_stall() {
    assert_stalls("|mf |mf |mf |mf mf |mf", &[]);
}

#[test]
fn a_stall_goes_on_while_its_thread_waits_for_a_cpu() {
    assert_stalls("|mg |mf . . mf mf . mf |mf", &[(0, 8, "mf")]);
}

#[test]
fn the_steps_of_one_function_are_one_stall() {
    assert_stalls("|mfa mfa mfa mfb mfb mfb", &[(0, 6, "mf")]);
    assert_stalls("|mfS mfSc mfS mfSc mfSc mfSc", &[(0, 6, "mf")]);
    assert_stalls("|mfSc mfSd mfSc mfSd mfSc mfSd", &[(0, 6, "mf")]);
}

#[test]
fn an_event_loop_is_held_by_one_callback_at_a_time() {
    assert_stalls("|Lg Lf Lf Lf L ? Lf Lf Lg Lh", &[(0, 7, "f")]);
    assert_stalls("|mLf mLf mLf mLg mLg mLg mLg mLh", &[(0, 3, "mf"), (3, 4, "mg")]);
    assert_stalls("|Lf Lg Lh Lf Lg Lh", &[]);
}

#[test]
fn a_stall_is_named_for_where_most_of_it_was() {
    assert_stalls("|mf mf mf mf mg", &[(0, 5, "mf")]);
    assert_stalls("|GA GA GB GA", &[(0, 4, "GA")]);
}

/// However long a thread goes without a rest, only so many of its samples are held.
#[test]
fn a_run_of_any_length_keeps_its_stalls() {
    let busy = "Lf Lg ".repeat(1500);
    let words = format!("{busy} Lh Lh Lh {busy} {} {busy}", "Lk ".repeat(9000));
    let expected = [(3000, 3, "h".to_owned()), (6003, 9000, "k".to_owned())];
    assert_eq!(stalls(&words, 3, 500), expected);
}
