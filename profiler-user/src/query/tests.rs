//! Queries on folders of small profiles.

mod summaries;

use std::fs::{self, File};
use std::path::Path;

use super::*;
use crate::profile::{Parsed, Profile, Resident, example};
use crate::session::SymbolSources;
use crate::store::Name;

const SECOND: i64 = 1_000_000_000;

/// Stores a profile of `main;work`.
fn store(folder: &Path, numbers: (u64, u64), start: i64, length: u64) {
    let profile = example::profile(start, length, &[("main;work", "comm=a", length)]);
    store_profile(folder, numbers, &profile);
}

/// Under the name that an agent would give it.
fn store_profile(folder: &Path, (first, last): (u64, u64), profile: &Profile) {
    fs::create_dir_all(folder).unwrap();
    let file = File::create(folder.join(Name::of(profile, first, last).to_string()));
    profile.write_gzipped(file.unwrap()).unwrap();
}

fn query(folder: &Path, since: Option<i64>, until: Option<i64>) -> Query {
    let range =
        TimeRange { since: since.map(|it| it * SECOND), until: until.map(|it| it * SECOND) };
    Query {
        current: Selection {
            sources: vec![Source::open(folder).unwrap()],
            range,
            conditions: Vec::new(),
        },
        base: None,
        options: AggregateOptions { totals: true, ..AggregateOptions::default() },
        symbols: SymbolSources::default(),
        read_limit: None,
        conceals_addresses: false,
    }
}

/// Seconds of CPU, and of wall-clock time.
async fn seconds(query: Query) -> (i64, i64) {
    let coverage = query.answer().await.unwrap().current;
    (coverage.total / SECOND, coverage.covered() / SECOND)
}

/// A window counts if it overlaps the period, and not if it only adjoins it.
#[tokio::test]
async fn periods_take_whole_windows() {
    let folder = tempfile::tempdir().unwrap();
    (1..=6).for_each(|window| store(folder.path(), (window, window), 10 * window as i64, 10));
    assert_eq!(seconds(query(folder.path(), Some(20), Some(40))).await, (20, 20));
    assert_eq!(seconds(query(folder.path(), Some(25), Some(26))).await, (10, 10));
    assert_eq!(seconds(query(folder.path(), Some(70), None)).await, (0, 0));
}

/// The parts of a merged file count once, but another host's windows of the same numbers do count.
#[tokio::test]
async fn hosts_add_up_and_merged_parts_do_not() {
    let folder = tempfile::tempdir().unwrap();
    let [one, other] = ["one", "other"].map(|host| folder.path().join(host));
    store(&one, (1, 2), 10, 20);
    store(&one, (2, 2), 20, 10);
    store(&other, (1, 1), 15, 10);
    store(&one, (1, 1), 100, 10);
    assert_eq!(seconds(query(folder.path(), None, None)).await, (40, 30));
}

fn aggregate(options: &AggregateOptions, profiles: impl IntoIterator<Item = Profile>) -> Aggregate {
    let mut aggregate = Aggregate::new(options, false);
    for profile in profiles {
        aggregate.add(&Parsed::of(&profile).unwrap(), Side::Current).unwrap();
    }
    aggregate
}

/// A recursive function's total counts each sample once, in each group.
#[test]
fn totals_by_label() {
    let stacks = [("main;f;g;f", "pid=1", 3), ("main;f;g", "pid=1 thread=b", 2), ("f", "pid=2", 7)];
    let options =
        AggregateOptions { totals: true, by: vec!["pid".into()], ..AggregateOptions::default() };
    let aggregate = aggregate(&options, vec![example::profile(1, 1, &stacks); 2]);
    let f = aggregate.frames.iter().position(|(name, _)| name == "f").unwrap() as u32;
    let cost = |pid: &str| {
        aggregate.totals.as_ref().unwrap().groups[&vec![pid.to_owned()]].functions[&f][0]
    };
    assert_eq!(cost("1"), Cost { own: 6 * SECOND, total: 10 * SECOND });
    assert_eq!(cost("2"), Cost { own: 14 * SECOND, total: 14 * SECOND });
}

/// However many windows there are, a timeline has a few hundred slices, and all of the time.
#[test]
fn slices_grow_with_the_input() {
    let stack_table = Detail { labels: LabelsKept::All, has_stacks: true, has_times: true };
    let windows = (1..=3000).map(|window| example::profile(10 * window, 10, &[("main", "", 1)]));
    let stack_table = aggregate(
        &AggregateOptions { stack_table: Some(stack_table), ..AggregateOptions::default() },
        windows,
    )
    .stack_table
    .unwrap();
    assert!((200..=400).contains(&stack_table.slices(Side::Current).count()));
    assert_eq!(stack_table.sums()[&(0, 0, 0)], [3000 * SECOND, 0]);
}

/// Conditions leave the resident sizes of those processes alone whose samples they leave.
#[test]
fn conditions_choose_resident_sizes() {
    let resident = |pid| Resident { pid, readings: vec![(1, 2)], ..Resident::default() };
    let profile = example::profile(1, 1, &[("f", "pid=1 comm=a", 1), ("f", "pid=2 comm=b", 1)]);
    let profile = example::with_residents(profile, &[resident(1), resident(2)]);
    let mut profile = Parsed::of(&profile).unwrap();
    Aggregate::default()
        .select(&mut profile, (&["comm=b".parse().unwrap()], None), Side::Current)
        .unwrap();
    assert_eq!(profile.comments, [resident(2).comment()]);
}
