//! Small profiles for tests, written as folded stacks.

use std::time::Duration;

use super::{Builder, LOST, Labels, Module, Profile, TRUNCATED};
use crate::model::{Address, Function};

/// Times are in seconds, and so is a sample. Each stack runs from its root, with `KEY=VALUE` words.
pub fn profile(start: i64, length: u64, stacks: &[(&str, &str, u64)]) -> Profile {
    let mut builder = Builder::new(Duration::from_secs(1));
    let module = Module { path: "/app".into(), ..Module::default() };
    for &(stack, words, samples) in stacks {
        let mut labels = Labels::default();
        for (key, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
            labels.text(key, value);
        }
        let labels = builder.labels(&labels);
        let location = |name| match name {
            TRUNCATED | LOST => builder.synthetic(name),
            _ => builder.location(&module, Address(0), &[Function::called(name).into()]),
        };
        let locations = stack.rsplit(';').map(location).collect();
        builder.add(labels, locations, samples);
    }
    builder.finish(start * 1_000_000_000, Duration::from_secs(length), &[])
}
