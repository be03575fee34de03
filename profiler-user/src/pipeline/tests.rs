//! Races, tested by ordering events. The script plays the kernel and the workers.

mod moved_text;
mod script;
mod stays;
mod strain;
mod vitals;

use script::{APP, LIBRARY, Script, region};

use crate::model::{Pid, Record, Time, Unnamed};
use crate::process::Reply;

/// A sample that waits for its file still gets the program of its own moment.
#[test]
fn a_sample_keeps_its_program_when_an_exec_overtakes_it() {
    let mut script = Script::new();
    script.launch(7, "first");
    script.sample(7, APP);
    script.exec(7, "second");
    script.sample(7, APP);
    assert_eq!(script.finish(), ["7 /first: first x1", "7 /second: second x1"]);
}

/// Each library is named for its own time, though both had the same address.
#[test]
fn a_newer_mapping_does_not_rename_older_samples() {
    let mut script = Script::new();
    script.launch(7, "app");
    for library in ["a", "b", "b"] {
        script.map(7, LIBRARY, library);
        script.sample(7, LIBRARY);
    }
    assert_eq!(script.finish(), ["7 /app: a x1", "7 /app: b x2"]);
}

/// A later holder of a PID inherits nothing from the earlier one, nor does the earlier one's end
/// remove it.
#[test]
fn a_reused_pid_is_a_new_process() {
    let mut script = Script::new();
    script.launch(7, "old");
    script.map(7, LIBRARY, "plugin");
    script.sample(7, APP);
    let ended = script.now();
    script.launch(7, "new");
    script.reply(Reply::Gone(Pid(7), ended));
    script.sample(7, APP);
    script.sample(7, LIBRARY);
    assert_eq!(script.finish(), ["7 /new: [no_mapping] x1", "7 /new: new x1", "7 /old: old x1"]);
}

/// An exit record is only a hint: samples that follow it are still named.
#[test]
fn samples_may_follow_an_exit_record() {
    let mut script = Script::new();
    script.launch(7, "app");
    script.record(Record::Exit { pid: Pid(7), tid: Pid(7) });
    script.pass(5000);
    script.sample(7, APP);
    assert_eq!(script.finish(), ["7 /app: app x1"]);
}

/// A process still takes some steps in the kernel after its parent has been told of its end.
#[test]
fn the_last_steps_keep_their_labels() {
    let mut script = Script::new();
    script.launch(7, "app");
    script.pass(1);
    script.reply(Reply::Gone(Pid(7), script.now()));
    script.sample_in_kernel(7, 0, &[u64::MAX << 20]);
    let rows = script.finish();
    assert!(rows.len() == 1 && rows[0].starts_with("7 /app: "), "{rows:?}");
}

/// Only the latest departures are remembered, however quickly they come.
#[test]
fn a_storm_of_exits_is_forgotten() {
    let mut script = Script::new();
    script.launch(7, "app");
    (8..5000).for_each(|child| script.fork(7, child));
    script.pass(1);
    (8..5000).for_each(|child| script.reply(Reply::Gone(Pid(child), script.now())));
    [8, 4999].into_iter().for_each(|pid| script.sample_in_kernel(pid, 0, &[u64::MAX << 20]));
    let rows = script.finish();
    let labelled = Vec::from_iter(rows.iter().filter(|row| row.contains("/app")));
    assert!(rows.len() == 2 && labelled.len() == 1 && labelled[0].starts_with("4999 "), "{rows:?}");
}

/// A file that is found at the second try also names the samples from before.
#[test]
fn not_found_is_not_final() {
    let mut script = Script::new();
    script.fail_next_search(Unnamed::NotFound);
    script.launch(7, "app");
    script.serve();
    script.sample(7, APP);
    script.pass(100);
    script.sample(7, APP);
    assert_eq!(script.finish(), ["7 /app: app x2"]);
}

/// A child that is gone before it can be scanned is named from the scan of its parent.
#[test]
fn a_scan_of_the_parent_serves_its_children() {
    let mut script = Script::new();
    script.proc_shows(5, &[region(APP, "daemon")]);
    script.fork(5, 6);
    script.sample(6, APP);
    assert_eq!(script.finish(), ["6 /daemon: daemon x1"]);
}

/// A scan shows a library that was mapped after the sample that waited for it. That sample ran
/// something else, and stays unnamed.
#[test]
fn a_scan_does_not_backdate_a_later_mapping() {
    let mut script = Script::new();
    script.sample(5, LIBRARY);
    script.sample(5, APP);
    script.map(5, LIBRARY, "later");
    script.proc_shows(5, &[region(APP, "daemon"), region(LIBRARY, "later")]);
    assert_eq!(script.finish(), ["5 /daemon: [no_mapping] x1", "5 /daemon: daemon x1"]);
}

/// The exec count gives away an exec whose record never came.
#[test]
fn a_lost_exec_does_not_leave_the_old_names() {
    let mut script = Script::new();
    script.launch(7, "first");
    script.sample(7, APP);
    script.exec_unrecorded(7);
    script.sample(7, APP);
    script.proc_shows(7, &[region(APP, "second")]);
    assert_eq!(script.finish(), ["7 /first: first x1", "7 /second: second x1"]);
}

/// While records are lost, only mappings that were the same before and after are trusted.
#[test]
fn a_gap_keeps_only_what_a_scan_confirms() {
    let mut script = Script::new();
    script.launch(7, "app");
    script.map(7, LIBRARY, "a");
    script.record(Record::Gap { until: Time(script.now().0 + 50_000_000) });
    script.sample(7, APP);
    script.sample(7, LIBRARY);
    script.proc_shows(7, &[region(APP, "app"), region(LIBRARY, "b")]);
    script.pass(100);
    script.sample(7, LIBRARY);
    assert_eq!(script.finish(), ["7 /app: [records_lost] x1", "7 /app: app x1", "7 /app: b x1"]);
}

/// Within a second of its last process, a file has given its names and been let go.
#[test]
fn files_are_named_and_let_go_when_their_processes_end() {
    let mut script = Script::new();
    script.launch(7, "app");
    script.sample(7, APP);
    script.pass(100);
    assert_eq!(script.open_files(), 1);
    script.reply(Reply::Gone(Pid(7), script.now()));
    script.pass(900);
    assert_eq!(script.open_files(), 0);
    assert_eq!(script.finish(), ["7 /app: app x1"]);
}

/// An address that is in no mapping does not have `/proc` read at every sample.
#[test]
fn rescans_become_rare() {
    let mut script = Script::new();
    script.launch(7, "app");
    script.proc_shows(7, &[region(APP, "app")]);
    for _ in 0..1000 {
        script.sample(7, LIBRARY);
        script.pass(10);
    }
    assert!((1..=10).contains(&script.scans), "{} scans", script.scans);
}

/// A process that maps files faster than they can be found does not grow the queue without end,
/// and a file that was passed over is found once it is sampled.
#[test]
fn searches_are_bounded() {
    let mut script = Script::new();
    script.launch(7, "app");
    let count = crate::model::limits::SEARCHES as u64 + 10;
    for number in 0..count {
        script.map(7, LIBRARY + number * 0x1000, &format!("library{number}"));
    }
    script.serve();
    assert_eq!(script.searches, crate::model::limits::SEARCHES);
    script.sample(7, LIBRARY + (count - 1) * 0x1000);
    assert_eq!(script.finish(), [format!("7 /app: library{} x1", count - 1)]);
}

/// A live view shows windows before their names come, and again after. However many close
/// meanwhile, a slow file is asked only twice.
#[test]
fn a_review_follows_slow_names() {
    let mut script = Script::new();
    script.launch(10, "app");
    script.sample(10, APP);
    script.serve();
    for window in 0..4 {
        script.sample(10, APP + window);
        assert!(matches!(script.close_and_review()[..], [(number, 1..)] if number == window));
    }
    script.serve();
    assert_eq!(script.review(), [(0, 0), (1, 0), (2, 0), (3, 0)]);
    assert_eq!((script.review(), script.namings), (Vec::new(), 2));
}
