//! Which versions of a kernel or a runtime the tests try.
//!
//! `cargo xtask test --all` passes `--include-ignored`. That one flag brings in the tests that are
//! marked `#[ignore = "REASON"]`, and the versions that [`oldest_and_newest`] leaves out.

use std::collections::BTreeSet;
use std::env;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Mutex;

/// The two ends of a list that is in order of age, or all of it under `--all`.
pub fn oldest_and_newest<T: Display>(of: &str, versions: impl IntoIterator<Item = T>) -> Vec<T> {
    keeping_last(1, of, Vec::from_iter(versions))
}

/// The first of a list, or all of it under `--all`.
pub fn first_of<T: Display>(of: &str, versions: impl IntoIterator<Item = T>) -> Vec<T> {
    keeping_last(0, of, Vec::from_iter(versions))
}

fn keeping_last<T: Display>(last: usize, of: &str, mut versions: Vec<T>) -> Vec<T> {
    assert!(!versions.is_empty(), "there is no version of {of} to test");
    if versions.len() > 1 + last && !env::args().any(|word| word == "--include-ignored") {
        let between: Vec<_> =
            versions.drain(1..versions.len() - last).map(|it| it.to_string()).collect();
        say_once(format!("left for --all: {of} {}\n", between.join(", ")));
    }
    versions
}

/// The test runner would hide what `eprintln!` prints in a test that passes.
fn say_once(line: String) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID.lock().expect("no holder panics").insert(line.clone()) {
        io::stderr().write_all(line.as_bytes()).expect("stderr is open");
    }
}
