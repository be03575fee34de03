//! Threads of real runtimes, replayed through the walkers and the pipeline with no kernel, no root
//! and no runtime installed.
//!
//! `tests/replays/NAME.json.gz` has the memory that was read for each of a build's stories, and
//! `NAME.txt` the stacks that they give. `cargo xtask capture` writes both.

mod capture;
mod cores;
mod hard_stacks;
mod player;
mod reducing;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use capture::Capture;

use crate::runtimes::RUNTIMES;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/replays")
}

/// Each build's name, and the stacks that it is to give.
fn builds() -> Vec<(String, String)> {
    let names =
        fs::read_dir(folder()).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let names = names.filter_map(|it| Some(it.strip_suffix(".json.gz")?.to_owned()));
    let expected = |name: &str| fs::read_to_string(folder().join(format!("{name}.txt"))).unwrap();
    names.map(|name| (name.clone(), expected(&name))).collect()
}

#[test]
fn every_capture_gives_its_stacks() {
    for (name, expected) in builds() {
        let replayed = Capture::load(&name).replay();
        assert!(replayed == expected, "{name} gives\n{replayed}\nin place of\n{expected}");
    }
}

/// A new runtime, or a new architecture for one, comes with a capture.
#[test]
fn every_runtime_has_a_capture_on_each_of_its_architectures() {
    let mut captured = BTreeSet::new();
    for (name, expected) in builds() {
        let has_frames = |mapping: &&str| expected.lines().any(|line| line.starts_with(mapping));
        let mappings = RUNTIMES.iter().map(|it| it.mapping).filter(has_frames);
        captured.extend(mappings.map(|mapping| (mapping, name.ends_with("-arm64"))));
    }
    for runtime in RUNTIMES {
        for architecture in runtime.architectures {
            let wanted = (runtime.mapping, architecture.choose(false, true));
            assert!(captured.contains(&wanted), "{} has none on {architecture:?}", runtime.mapping);
        }
    }
}
