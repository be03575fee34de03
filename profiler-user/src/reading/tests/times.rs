//! Queries on windows that have their samples' times.

use engine::query::{Activity, Stepping};
use engine::view::{TableSize, heat_map, over_time};
use jiff::tz::TimeZone;
use proptest::prelude::*;

use super::*;
use crate::model::EventKind::{Cpu, Wait};
use crate::profile::{Grade, Merger};
use crate::reading::Summing;

const MILLISECOND: i64 = 1_000_000;

/// From 10 s to 40 s: a CPU sample in the middle of each second, five more in each window of another
/// service, one long wait in each, and lost time.
fn timed_store() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let stacks = [
        ("main;work", "service_name=a pid=1", 10),
        ("main;rest", "service_name=b pid=2", 5),
        ("main;sleep", "service_name=b pid=2 event=wait state=sleeping", 1),
        ("[lost]", "", 2),
    ];
    for number in 1..=3 {
        let window = example::of_events(10 * number as i64, 10, &[Cpu, Wait], &stacks);
        store_profile(folder.path(), (number, number), &example::with_times(window));
    }
    folder
}

/// The same windows as one file of history.
fn as_history(store: &Path, grade: Grade) -> tempfile::TempDir {
    let (folder, files) = (tempfile::tempdir().unwrap(), fs::read_dir(store).unwrap());
    let mut parts = Vec::from_iter(files.map(|it| it.unwrap().file_name().into_string().unwrap()));
    parts.sort();
    let [first, last] = [&parts[0], &parts[parts.len() - 1]].map(|it| Name::parse(it).unwrap());
    let name = Name { last: last.last, end: last.end, grade: Some(grade), ..first };
    let file = File::create(folder.path().join(name.to_string())).unwrap();
    Summing { store, parts: &parts, grade: Some(grade), heap: usize::MAX }.write(&file).unwrap();
    folder
}

/// Times are in milliseconds.
fn between(store: &Path, [since, until]: [i64; 2], event: &str, filter: &str) -> Query {
    let mut query = query(store, None, None);
    let range = TimeRange { since: Some(since * MILLISECOND), until: Some(until * MILLISECOND) };
    query.options.sides.current = Selection { range, conditions: conditions(filter) };
    query.options.event = Some(event.into());
    query
}

async fn milliseconds(query: Query) -> [i64; 2] {
    let coverage = query.answer().await.unwrap().current;
    [coverage.total, coverage.covered()].map(|it| it / MILLISECOND)
}

#[tokio::test]
async fn a_range_has_just_its_own_samples() {
    let windows = timed_store();
    for store in [windows.path(), as_history(windows.path(), Grade::Whole).path()] {
        let of = |range, event, filter| milliseconds(between(store, range, event, filter));
        assert_eq!(of([12_450, 12_550], "cpu", "pid=1").await, [1000, 100]);
        assert_eq!(of([12_550, 13_450], "cpu", "pid=1").await, [0, 900]);
        assert_eq!(of([18_000, 32_000], "cpu", "pid=1").await, [14_000, 14_000]);
        assert_eq!(of([18_500, 19_250], "wait", "").await, [250, 750]);
        assert_eq!(
            of([11_000, 16_000], "cpu", "pid=").await,
            [1000, 5000],
            "lost time is shared out"
        );
    }
}

/// Each sample of the window in which both sides end goes to the side that it is on.
#[tokio::test]
async fn a_comparison_divides_a_window() {
    let windows = timed_store();
    for store in [windows.path(), as_history(windows.path(), Grade::Whole).path()] {
        let mut query = between(store, [23_000, 27_000], "cpu", "pid=1");
        let base = between(store, [15_000, 40_000], "cpu", "").options.sides.current;
        query.options.sides = Sides::new(query.options.sides.current, base, false);
        let both = query.answer().await.unwrap();
        let figures = both.sides().map(|(_, it)| (it.total / SECOND, it.covered() / SECOND));
        assert_eq!(Vec::from_iter(figures), [(4, 4), (21, 21)]);
    }
}

#[tokio::test]
async fn a_merged_file_keeps_the_times() {
    let (store, folder) = (timed_store(), tempfile::tempdir().unwrap());
    let mut query = between(store.path(), [13_000, 33_000], "cpu", "pid=1");
    query.options.needs = vec![Need::Pprof { has_every_window: true }];
    let merged = query.answer().await.unwrap().take_profile().unwrap().unwrap();
    store_profile(folder.path(), (1, 1), &merged);
    assert_eq!(milliseconds(between(folder.path(), [0, 20_600], "cpu", "")).await, [8000, 7600]);

    let mut merger = Merger::default();
    [merged, example::profile(50, 1, &[])]
        .iter()
        .for_each(|it| merger.add(&Parsed::of(it).unwrap()));
    assert!(Parsed::of(&merger.finish()).unwrap().moments.is_none(), "one part has none");
}

async fn in_steps(mut query: Query, step: Option<i64>, by: &[&str]) -> Aggregate {
    let stepping = Stepping { step, activities: vec![Activity::Active], is_heat_map: false };
    query.options.needs = vec![Need::Steps(stepping)];
    query.options.by = by.iter().map(|&key| key.into()).collect();
    query.answer().await.unwrap()
}

#[tokio::test]
async fn each_group_has_a_row_of_bars() {
    let store = timed_store();
    let query = between(store.path(), [10_000, 14_000], "cpu", "pid=[12]");
    let aggregate = in_steps(query, Some(SECOND), &["service_name"]).await;
    let table = over_time::table(&aggregate, TableSize::ALL, &TimeZone::UTC);
    let lines =
        Vec::from_iter(table.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")));
    let [half, whole] = [20, 40].map(|length| "█".repeat(length));
    assert_eq!(
        lines[1..3],
        [format!("00:00:10 1.00s 1.00 {half}"), format!("00:00:11 2.00s 2.00 {whole}")]
    );
    assert_eq!(lines[7..], ["4.00s 1.00 ████ a", "2.00s 1.00 .█.█ b"]);
}

/// Unless a step is given, it is no finer than the data.
#[tokio::test]
async fn data_without_times_is_spread_evenly() {
    let store = as_history(timed_store().path(), Grade::NoTimes);
    let chosen = in_steps(query(store.path(), None, None), None, &[]).await.steps.unwrap();
    assert_eq!((chosen.step, chosen.is_too_fine(chosen.step)), (10 * SECOND, false));
    let given = in_steps(query(store.path(), None, None), Some(SECOND), &[]).await.steps.unwrap();
    assert!(given.is_too_fine(given.step));
    assert!(given.total().values().all(|sums| sums[0] == 17 * SECOND / 10));
}

#[tokio::test]
async fn a_heat_map_has_each_sample_around_its_time() {
    let store = timed_store();
    let mut query = between(store.path(), [38_000, 41_000], "cpu", "pid=2");
    query.options.needs =
        vec![heat_map::need(query.options.sides.current.range, Vec::new()).unwrap()];
    let drawn = serde_json::to_value(heat_map::of(&query.answer().await.unwrap())).unwrap();
    let cells = [(0, 25), (255, 50), (0, 25), (-1, 50)].map(|(tone, count)| vec![tone; count]);
    assert_eq!((&drawn["start"], &drawn["cells"]), (&38_000.into(), &cells.concat().into()));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20, ..crate::model::seeded() })]

    #[test]
    fn ranges_and_steps_add_up(cut in 10_000..40_000i64, step in 1..9000i64, event in "cpu|wait|wall") {
        let store = timed_store();
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let of = |range| between(store.path(), range, &event, "");
            let total = async |range| of(range).answer().await.unwrap().current.total;
            let later = total([cut, 50_000]).await;
            assert_eq!(total([0, cut]).await + later, total([0, 50_000]).await);
            let steps = in_steps(of([cut, 50_000]), Some(step * MILLISECOND), &[]).await.steps;
            assert_eq!(steps.unwrap().total().values().map(|sums| sums[0]).sum::<i64>(), later);
        });
    }
}
