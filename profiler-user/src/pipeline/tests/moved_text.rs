//! Memory that has taken the place of a file's code.

use super::script::{APP, LIBRARY, Script, anonymous, region};
use crate::model::Address;
use crate::process::Request;

const NAMED: &str = "7 /app: app x1";
const UNNAMED: &str = "7 /app: [no_jit_map] x1";

fn launched(in_memory: &'static str) -> Script {
    let mut script = Script::new();
    script.in_memory = in_memory;
    script.launch(7, "app");
    script.serve();
    script
}

/// The bytes decide, whether the move left a record at the code's address or only where the copy
/// was made.
#[test]
fn only_the_files_bytes_get_its_names() {
    for recorded_at in [APP, LIBRARY] {
        for (in_memory, expected) in [("app", NAMED), ("other", UNNAMED)] {
            let mut script = launched(in_memory);
            script.map_anonymous(7, recorded_at);
            script.sample(7, APP);
            assert_eq!(script.finish(), [expected]);
        }
    }
}

/// An older process's executable is known by the mapping beside its moved code.
#[test]
fn an_older_process_is_named_by_a_neighbour() {
    let mut script = Script::new();
    (script.in_memory, script.neighbours) =
        ("app", vec![(Address(APP), region(APP + 0x1000, "app"))]);
    script.proc_shows(7, &[anonymous(APP)]);
    script.sample(7, APP);
    assert_eq!(script.finish(), [NAMED]);
}

/// Bytes that came with a later mapping prove nothing about an earlier sample.
#[test]
fn a_proof_is_not_backdated() {
    let mut script = launched("app");
    for _ in 0..2 {
        script.map_anonymous(7, APP);
        script.sample(7, APP);
    }
    assert_eq!(script.finish(), [UNNAMED, NAMED]);
}

/// Neither a copy that was still under way nor a comparison that failed is the last word.
#[test]
fn a_comparison_is_repeated() {
    for (at_first, failures) in [("half", 0), ("app", 1)] {
        let mut script = launched(at_first);
        script.killed = (failures, |request| matches!(request, Request::CompareText(..)));
        script.map_anonymous(7, APP);
        script.sample(7, APP);
        script.serve();
        script.in_memory = "app";
        script.pass(100);
        script.sample(7, APP);
        assert_eq!(script.finish(), [UNNAMED, NAMED]);
    }
}

/// A patch that leaves no record takes its page's names, from the samples since the last comparison too.
#[test]
fn a_patched_page_loses_its_names() {
    let mut script = launched("app");
    script.map_anonymous(7, APP);
    script.sample(7, APP);
    script.pass(10_000);
    script.close_window();
    script.serve();
    assert_eq!(script.stored_after(0), Some(0));
    script.in_memory = "patched";
    script.sample(7, APP);
    assert_eq!(script.finish(), [UNNAMED]);
}

/// A copy that was proven is not read again while `mremap` is being looked for.
#[test]
fn an_unrecorded_move_is_proven_once() {
    let mut script = launched("app");
    script.map_anonymous(7, LIBRARY);
    for _ in 0..50 {
        script.sample(7, APP);
        script.pass(100);
    }
    assert_eq!(script.comparisons, 1);
}

/// Children share their parent's proof, and a JIT on a file's old place is soon left alone.
#[test]
fn comparisons_are_few() {
    let mut script = launched("app");
    script.map_anonymous(7, APP);
    for child in 8..50 {
        script.fork(7, child);
        script.sample(child, APP);
        script.pass(10);
    }
    assert_eq!(script.comparisons, 1);
    script.in_memory = "other";
    for _ in 0..200 {
        script.map_anonymous(7, APP);
        script.sample(7, APP);
        script.pass(100);
    }
    assert!(script.comparisons < 30, "{}", script.comparisons);
}
