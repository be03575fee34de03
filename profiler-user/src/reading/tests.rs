//! Queries on folders of small profiles.

mod comparisons;
mod history;
mod page;
mod summaries;
mod times;

use std::fs::{self, File};
use std::path::Path;

use engine::query::{Aggregate, Cost, Need, Options, Piece, Selection, Side, Sides, TimeRange};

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
    let sides = Sides { current: Selection { range, conditions: Vec::new() }, ..Sides::default() };
    Query {
        sources: vec![Source::open(folder).unwrap()],
        base_sources: Vec::new(),
        options: Options { sides, ..options(vec![Need::Table]) },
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

/// A window without its samples' times counts if it overlaps the period, and not if it only adjoins it.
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

fn conditions(text: &str) -> Vec<crate::profile::Matcher> {
    text.split_whitespace().map(|condition| condition.parse().unwrap()).collect()
}

/// A recursive function's total counts each sample once, in each group.
#[test]
fn totals_by_label() {
    let stacks = [("main;f;g;f", "pid=1", 3), ("main;f;g", "pid=1 thread=b", 2), ("f", "pid=2", 7)];
    let mut aggregate =
        Aggregate::new(Options { by: vec!["pid".into()], ..options(vec![Need::Table]) });
    for _ in 0..2 {
        aggregate
            .add(&mut Parsed::of(&example::profile(1, 1, &stacks)).unwrap(), Side::Current)
            .unwrap();
    }
    let f = aggregate.frames.ids().find(|&it| aggregate.frames.name(it) == "f").unwrap();
    let cost = |pid: &str| {
        aggregate.totals.as_ref().unwrap().groups[&vec![pid.to_owned()]].functions[&f][0]
    };
    assert_eq!(cost("1"), Cost { own: 6 * SECOND, total: 10 * SECOND });
    assert_eq!(cost("2"), Cost { own: 14 * SECOND, total: 14 * SECOND });
}

/// Conditions leave the resident sizes of those processes alone whose samples they leave.
#[test]
fn conditions_choose_resident_sizes() {
    let resident = |pid| Resident { pid, readings: vec![(1, 2)], ..Resident::default() };
    let profile = example::profile(1, 1, &[("f", "pid=1 comm=a", 1), ("f", "pid=2 comm=b", 1)]);
    let mut profile =
        Parsed::of(&example::with_residents(profile, &[resident(1), resident(2)])).unwrap();
    let mut options = options(Vec::new());
    options.sides.current.conditions = conditions("comm=b");
    Aggregate::new(options).select(&mut profile, Side::Current, &Piece::whole(Vec::new()).portion);
    assert_eq!(profile.facts.residents.largest_first(), [&resident(2)]);
}
