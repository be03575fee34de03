//! What must hold for every profile, whatever was profiled.

use std::collections::HashSet;
use std::time::{SystemTime, UNIX_EPOCH};

use super::wire::{Location, Mapping, Profile, Sample, ValueType};

const YEAR_2020_NANOS: i64 = 1_577_836_800_000_000_000;

pub fn all(profile: &Profile) {
    header(profile);
    numbered_from_one("mapping", profile.mappings.iter().map(|mapping| mapping.id));
    numbered_from_one("location", profile.locations.iter().map(|location| location.id));
    numbered_from_one("function", profile.functions.iter().map(|function| function.id));
    profile.mappings.iter().for_each(|each| mapping(profile, each));
    profile.locations.iter().for_each(|each| location(profile, each));
    for function in &profile.functions {
        assert_ne!(profile.string(function.name), "", "a function has no name");
        assert_ne!(profile.string(function.system_name), "", "a function has no raw name");
    }
    for sample in &profile.samples {
        values(profile, sample);
        stack(profile, sample);
        labels(profile, sample);
    }
    comments(profile);
}

fn header(profile: &Profile) {
    assert_eq!(profile.string(0), "", "the first string");
    let name = |of: &ValueType| format!("{}/{}", profile.string(of.kind), profile.string(of.unit));
    let sample_types: Vec<_> = profile.sample_types.iter().map(name).collect();
    let events: [&[&str]; 3] =
        [&["samples/count", "cpu/nanoseconds"], &["wait/nanoseconds"], &["growth/bytes"]];
    let recorded = events.into_iter().filter(|it| sample_types.iter().any(|own| own == it[0]));
    assert_eq!(sample_types, Vec::from_iter(recorded).concat());
    let period_type = name(profile.period_type.as_ref().expect("a period type"));
    let has_cpu = sample_types[0] == "samples/count";
    assert!(sample_types.contains(&period_type) && has_cpu == (period_type == "cpu/nanoseconds"));
    assert!(profile.period > 0, "the period is not set");
    assert!(profile.duration_nanos > 0, "the duration is not set");
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("a sane clock").as_nanos() as i64;
    let time = profile.time_nanos;
    assert!((YEAR_2020_NANOS..now).contains(&time), "{time} is not a past wall-clock time");
}

fn numbered_from_one(what: &str, ids: impl Iterator<Item = u64>) {
    for (id, expected) in ids.zip(1..) {
        assert_eq!(id, expected, "{what} ids must run from 1 with no gaps");
    }
}

fn mapping(profile: &Profile, mapping: &Mapping) {
    let (path, build_id) = (profile.string(mapping.filename), profile.string(mapping.build_id));
    let is_hex = build_id.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
    assert!(is_hex, "{path} has the build ID {build_id:?}");

    let own = || profile.locations.iter().filter(|location| location.mapping_id == mapping.id);
    if own().next().is_none() {
        return;
    }
    let lines = || own().flat_map(|location| &location.lines);
    let has_files = lines().any(|line| !profile.string(profile.function(line).filename).is_empty());
    let has_lines = lines().any(|line| line.line != 0);
    let has_inlining = own().any(|location| location.lines.len() > 1);
    assert_eq!(mapping.has_functions, lines().next().is_some(), "has_functions of {path}");
    assert_eq!(mapping.has_filenames, has_files, "has_filenames of {path}");
    assert_eq!(mapping.has_line_numbers, has_lines, "has_line_numbers of {path}");
    assert!(mapping.has_inline_frames || !has_inlining, "has_inline_frames of {path}");
}

fn location(profile: &Profile, location: &Location) {
    if let Some(mapping) = profile.mapping(location) {
        let (address, range) = (location.address, mapping.memory_start..mapping.memory_limit);
        let path = profile.string(mapping.filename);
        assert!(range.contains(&address), "{address:#x} is outside {range:#x?} of {path}");
    }
    for line in &location.lines {
        let name = profile.string(profile.function(line).name);
        let is_placeholder = name.starts_with("0x") || ["[unknown]", "??"].contains(&name);
        assert!(!is_placeholder, "an unnamed location must have no function, but has {name}");
    }
}

fn values(profile: &Profile, sample: &Sample) {
    assert_eq!(sample.values.len(), profile.sample_types.len());
    let [count, cpu, wait, growth] =
        ["samples", "cpu", "wait", "growth"].map(|it| profile.value(sample, it));
    // A wait has a label that no other event's sample has.
    assert!((count + growth > 0) != (wait > 0), "a sample has the values {:?}", sample.values);
    assert_eq!(cpu, count * profile.period as u64, "CPU time is the count times the period");
}

fn stack(profile: &Profile, sample: &Sample) {
    let stack: Vec<_> = sample.location_ids.iter().map(|id| profile.location(*id)).collect();
    let (_root, rest) = stack.split_last().expect("a sample has no stack");
    let is_kernel_first = stack.is_sorted_by_key(|location| !location.is_in_kernel());
    assert!(is_kernel_first, "kernel frames must come before user frames: {stack:x?}");
    assert!(!rest.iter().any(|frame| is(profile, frame, "[truncated]")), "[truncated] mid-stack");
}

fn labels(profile: &Profile, sample: &Sample) {
    let mut keys = HashSet::new();
    for label in &sample.labels {
        let key = profile.string(label.key);
        assert!(keys.insert(key), "a sample has two {key} labels");
        let is_number = profile.string(label.text).is_empty();
        assert_eq!(is_number, ["pid", "ns_pid", "tid"].contains(&key), "whether {key} is a number");
    }
    // The thread of a lost sample is not always known.
    if !sample.location_ids.iter().any(|id| is(profile, profile.location(*id), "[lost]")) {
        for key in ["pid", "ns_pid", "comm", "thread", "node"] {
            assert!(keys.contains(key), "a sample has no {key} label, only {keys:?}");
        }
    }
}

fn comments(profile: &Profile) {
    let comments: Vec<_> = profile.comments.iter().map(|index| profile.string(*index)).collect();
    for key in ["samples taken: ", "stacks truncated: "] {
        let count = comments.iter().find_map(|comment| comment.strip_prefix(key));
        assert!(count.is_some_and(|n| n.parse::<u64>().is_ok()), "no `{key}N` in {comments:?}");
    }
}

fn is(profile: &Profile, location: &Location, name: &str) -> bool {
    location.lines.iter().any(|line| profile.string(profile.function(line).name) == name)
}
