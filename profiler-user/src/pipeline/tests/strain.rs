//! Workers that are slow, or keep being killed.

use super::script::{APP, Script};
use crate::process::Request;

const KERNEL: u64 = 0xffff_ffff_8100_0000;

fn with_a_closed_window() -> Script {
    let mut script = Script::new();
    script.launch(7, "app");
    script.sample_in_kernel(7, APP, &[KERNEL]);
    script.serve();
    script.close_window();
    script
}

/// Nothing could name a stored window's kernel frames later, so it waits long for them.
#[test]
fn a_window_waits_for_late_kernel_names() {
    let mut script = with_a_closed_window();
    assert_eq!(script.stored_after(60), None);
    script.serve();
    assert_eq!(script.stored_after(0), Some(0));
    assert_eq!(with_a_closed_window().stored_after(600), Some(2));
}

/// Kernel names are asked for again after a failure, but not for ever.
#[test]
fn kernel_names_are_asked_for_again() {
    for (failures, unnamed) in [(3, 0), (usize::MAX, 1)] {
        let mut script = with_a_closed_window();
        script.killed = (failures, |request| matches!(request, Request::NameKernel(_)));
        script.pass(20_000);
        assert_eq!(script.stored_after(0), Some(unnamed));
    }
}

/// A window is not held for the kernel names of a later one.
#[test]
fn a_window_waits_only_for_its_own_kernel_names() {
    let mut script = with_a_closed_window();
    script.serve();
    script.sample_in_kernel(7, APP, &[KERNEL + 1]);
    script.close_window();
    assert_eq!([script.stored_after(5), script.stored_after(5)], [Some(0), None]);
}

/// A file whose workers were killed is named in the next window.
#[test]
fn killed_workers_leave_no_mark_on_a_file() {
    let mut script = with_a_closed_window();
    script.killed = (1, |request| matches!(request, Request::Name(..)));
    script.serve();
    assert_eq!(script.stored_after(0), Some(1));
    script.sample(7, APP);
    assert_eq!(script.finish(), ["7 /app: app x1"]);
}

/// Tables whose reading keeps getting workers killed are asked for again, ever more rarely.
#[test]
fn tables_that_kill_workers_are_asked_for_rarely() {
    let mut script = Script::new();
    script.killed = (100, |request| matches!(request, Request::ReadTables(..)));
    script.launch(7, "app");
    for _ in 0..100 {
        script.sample(7, APP);
        script.pass(1000);
    }
    assert!((5..=8).contains(&(100 - script.killed.0)), "{} left", script.killed.0);
}
