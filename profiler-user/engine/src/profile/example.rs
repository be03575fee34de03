//! Small profiles for tests, written as folded stacks.

use std::time::Duration;

use super::{
    Builder, Facts, LOST, Labels, MappedCode, Moment, Parsed, Profile, Resident, TRUNCATED, Times,
};
use crate::model::{Address, EVENTS, EventKind, Function, Tally};

/// Times are in seconds, and so is a sample. Each stack runs from its root, with `KEY=VALUE` words.
/// A frame `NAME@FILE` or `NAME@FILE:LINE` is Python's.
pub fn profile(start: i64, length: u64, stacks: &[(&str, &str, u64)]) -> Profile {
    of_events(start, length, &[EventKind::Cpu], stacks)
}

/// The word `event=NAME` gives a stack's event, which is otherwise the first.
pub fn of_events(
    start: i64,
    length: u64,
    events: &[EventKind],
    stacks: &[(&str, &str, u64)],
) -> Profile {
    let mut builder = Builder::new(events, Duration::from_secs(1));
    let [module, python] =
        ["/app", "[python]"].map(|path| MappedCode { path: path.into(), ..MappedCode::default() });
    for &(stack, words, samples) in stacks {
        let (mut labels, mut event) = (Labels::default(), events[0]);
        for (key, value) in words.split_whitespace().filter_map(|word| word.split_once('=')) {
            match (key, value.parse()) {
                ("event", _) => event = *events.iter().find(|it| it.info().flag == value).unwrap(),
                ("pid", Ok(pid)) => labels.number(key, pid),
                _ => labels.text(key, value),
            }
        }
        let labels = builder.labels(&labels);
        let location = |frame: &str| match frame.split_once('@') {
            None if [TRUNCATED, LOST].contains(&frame) => builder.synthetic(frame),
            None => builder.location(&module, Address(0), &[Function::called(frame).into()]),
            Some((name, file)) => {
                let (file, line) = file.split_once(':').unwrap_or((file, "0"));
                let function = Function {
                    file: file.into(),
                    start_line: line.parse().unwrap(),
                    ..Function::called(name)
                };
                builder.location(&python, Address(0), &[function.into()])
            }
        };
        let locations = stack.rsplit(';').map(location).collect();
        let tally = Tally { samples, weight: samples * 1_000_000_000 };
        builder.add(labels, locations, event, tally);
    }
    builder.finish(start * 1_000_000_000, Duration::from_secs(length))
}

/// Gives each second of each value but a lost one a moment on its sample's own thread. Those of a sample
/// are evenly spread: CPU samples at the middles of their stretches, and waits at the ends.
pub fn with_times(profile: Profile) -> Profile {
    const SECOND: i64 = 1_000_000_000;
    let (parsed, mut moments) = (Parsed::of(&profile).unwrap(), Vec::new());
    for sample in parsed.samples.iter().filter(|it| parsed.marker(it) != Some(LOST)) {
        for (event, column) in EVENTS.iter().zip(parsed.event_columns()) {
            let count = column.map_or(0, |column| parsed.values(sample)[column] / SECOND);
            let lateness = if event.kind == EventKind::Wait { 2 } else { 1 };
            moments.extend((0..count).map(|at| Moment {
                length: 0,
                sample: sample.row,
                thread: sample.row + 1,
                event: event.kind,
                time: parsed.start + parsed.duration * (2 * at + lateness) / (2 * count),
                weight: SECOND as u64,
                follows: false,
            }));
        }
    }
    with_moments(profile, moments)
}

pub fn with_moments(mut profile: Profile, moments: Vec<Moment>) -> Profile {
    let mut times = Times::default();
    times.add(Some(moments));
    profile.set_times(times);
    profile
}

/// Adds a column that is no event's, with this weight in every sample.
pub fn with_waits(mut profile: Profile, weight: i64) -> Profile {
    let (kind, unit) = (profile.string_table.len() as i64, profile.sample_type[1].unit);
    profile.string_table.push("waits".into());
    profile.sample_type.push(super::proto::ValueType { kind, unit });
    profile.sample.iter_mut().for_each(|sample| sample.value.push(weight));
    profile
}

pub fn with_residents(mut profile: Profile, residents: &[Resident]) -> Profile {
    let mut facts = Facts::default();
    facts.residents.extend(residents.iter().cloned());
    profile.add_facts(&facts);
    profile
}
