//! A store with summaries gives the answers that its windows alone give.

use std::time::Duration;

use engine::page::{Archive, MOST_SLICES, Page, Purpose};
use engine::view::remarks::{Audience, warnings};
use engine::view::{TableSize, heading, tables};
use jiff::tz::TimeZone;
use tempfile::TempDir;

use super::*;
use crate::model::EventKind::{Cpu, Memory, Wait};
use crate::profile::{CodeKept, Detail, LabelsKept};
use crate::store::{Limits, SUMMARY_PREFIX, Store, Uptime};

/// Enough to be worth summaries, also when some hundreds are out of range.
const WINDOWS: i64 = 2700;

/// The agent is restarted with more events, and is down for an hour. A job runs once a minute.
pub fn window(number: i64) -> Profile {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let start = 10 * number + if number > 1000 { 3600 } else { 0 };
    let pid = 10 + number / 50;
    let [web, job] = ["web", "job"].map(|it| format!("comm={it} service_name={it}"));
    let request = format!("main;serve;route_{};render_{}", random.u8(..9), random.u8(..9));
    let mut stacks = vec![
        (request, format!("{web} pid={pid} go.tenant={}", random.u8(..)), random.u64(1..9)),
        ("[truncated];deep".into(), format!("{web} pid={pid}"), random.u64(..2)),
        ("[lost]".into(), String::new(), (number % 100 == 0).into()),
        ("main;batch".into(), format!("{job} pid={}", 1000 + number), (number % 6 == 0).into()),
    ];
    let events: &[_] = if number > 500 { &[Cpu, Wait, Memory] } else { &[Cpu] };
    if events.len() > 1 {
        let asleep = |thread| format!("{web} pid={pid} thread={thread} event=wait state=sleeping");
        stacks.extend([
            ("main;tick".into(), asleep("timer"), random.u64(6..=10)),
            ("main;queue".into(), asleep("one"), 4),
            ("main;queue".into(), asleep("other"), 5),
            ("main;park".into(), asleep("pool") + " idle=true", 10),
            ("main;grow".into(), format!("{web} pid={pid} event=memory"), 1),
        ]);
    }
    let stacks: Vec<_> = stacks.iter().map(|it| (&*it.0, &*it.1, it.2)).collect();
    let readings = vec![(start * 1000, number as u64)];
    let resident = Resident { pid: pid as u32, started: 1, name: "web".into(), readings };
    example::with_residents(example::of_events(start, 10, events, &stacks), &[resident])
}

fn stores() -> [TempDir; 2] {
    stores_within(usize::MAX)
}

/// The same windows twice: with summaries that were made in this much memory, and without.
fn stores_within(heap: usize) -> [TempDir; 2] {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    for number in 1..=WINDOWS {
        store_profile(folders[0].path(), (number as u64, number as u64), &window(number));
    }
    for file in fs::read_dir(&folders[0]).unwrap().map(Result::unwrap) {
        fs::hard_link(file.path(), folders[1].path().join(file.file_name())).unwrap();
    }
    let limits = Limits { age: Duration::MAX, bytes: u64::MAX };
    let mut store = Store::open(folders[0].path(), limits).unwrap();
    do_jobs(&mut store, Uptime::now(), heap);
    folders
}

pub fn printed(aggregate: &Aggregate) -> String {
    let (heading, gaps) = (heading(aggregate, &TimeZone::UTC), aggregate.current.time.outages());
    let mut warnings = warnings(aggregate, Audience::Command, &TimeZone::UTC);
    warnings.retain(|warning| !warning.contains("passed over"));
    format!("{heading}{warnings:?}{gaps:?}\n{}", tables(aggregate, TableSize::ALL, &TimeZone::UTC))
}

/// Says whether summaries were used.
async fn assert_alike(stores: &[TempDir; 2], change: impl Fn(&mut Query)) -> bool {
    let [mut summed, mut plain] = stores.each_ref().map(|it| query(it.path(), Some(1234), None));
    [&mut summed, &mut plain].into_iter().for_each(change);
    let (summed, plain) = (summed.answer().await.unwrap(), plain.answer().await.unwrap());
    assert!(plain.current.total > 0 && !plain.survey.is_summarised);
    assert_eq!(printed(&summed), printed(&plain));
    summed.survey.is_summarised
}

#[tokio::test]
async fn tables_are_the_same() {
    let stores = stores();
    let summed: [fn(&mut Query); 9] = [
        |_| {},
        |query| query.options.sides.current.range.until = Some(28_005 * SECOND),
        |query| query.options.sides.current.conditions = conditions("service_name=job"),
        |query| query.options.by = vec!["service_name".into()],
        |query| query.options.event = Some("wait".into()),
        |query| query.options.event = Some("wall".into()),
        |query| query.options.needs.push(Need::Calls("route_3".parse().unwrap())),
        |query| query.options.stack_filter.focus = "render_1".parse().ok(),
        |query| {
            let range = TimeRange { since: Some(2000 * SECOND), until: Some(6789 * SECOND) };
            let base = Selection { range, conditions: conditions("comm=web") };
            query.options.sides = Sides::new(query.options.sides.current.clone(), base, false);
        },
    ];
    for (case, change) in summed.into_iter().enumerate() {
        assert!(assert_alike(&stores, change).await, "case {case} read no summary");
    }
    let memory = |query: &mut Query| {
        query.options.sides.current.conditions = conditions("comm=web");
        query.options.event = Some("memory".into());
    };
    assert!(assert_alike(&stores, memory).await);
    let unsummed: [fn(&mut Query); 3] = [
        |query| query.options.by = vec!["pid".into()],
        |query| query.options.sides.current.conditions = conditions("go.tenant=7"),
        |query| query.options.sides.current.range.until = Some(9000 * SECOND),
    ];
    for (case, change) in unsummed.into_iter().enumerate() {
        assert!(!assert_alike(&stores, change).await, "case {case} read a summary");
    }
}

/// With too little memory a summary has many parts, and a larger one leaves its stacks to the smaller.
#[tokio::test]
async fn little_memory_changes_no_figure() {
    let stores = stores_within(100_000);
    let files = fs::read_dir(&stores[0]).unwrap().map(|file| file.unwrap().path());
    assert!(files.filter(|path| crate::profile::SumFile::lacks_stacks(path)).count() > 0);
    for event in ["cpu", "wall", "memory"] {
        assert!(assert_alike(&stores, |query| query.options.event = Some(event.into())).await);
    }
    assert!(query(stores[0].path(), None, None).answer().await.unwrap().survey.notes.is_empty());
}

/// Each slice of a timeline has just what the windows in its span have, and there are enough of them.
#[tokio::test]
async fn a_timeline_is_exact() {
    let [summed, _] = stores();
    let detail = Detail::in_slices(LabelsKept::All, CodeKept::Markers, MOST_SLICES);
    let mut query = Query { read_limit: Some(100_000), ..query(summed.path(), Some(95), None) };
    query.options.needs = vec![Need::Archive(detail)];
    let archive =
        Archive::take(&mut query.answer().await.unwrap(), CodeKept::Markers, true).unwrap();
    let mut page = Page::default();
    page.load(&archive.encode().unwrap(), Purpose::Timeline).unwrap();
    let timeline = page::ask(&mut page, serde_json::json!({"ask": "timeline", "view": {}}));
    assert_eq!(timeline["keys"], serde_json::json!(["comm", "service_name"]));
    let slices = timeline["slices"].as_array().unwrap();
    assert!((190..=2 * MOST_SLICES).contains(&slices.len()), "{}", slices.len());
    let windows = Vec::from_iter((9..=WINDOWS).map(|it| Parsed::of(&window(it)).unwrap()));
    let cpu = |it: &Parsed| it.samples.iter().map(|sample| it.values(sample)[1]).sum::<i64>();
    for slice in slices {
        let [start, end] =
            [0, 1].map(|end| slice["span"][end].as_f64().unwrap() as i64 * 1_000_000);
        let within: Vec<_> =
            windows.iter().filter(|window| (start..end).contains(&window.start)).collect();
        let rate: f64 =
            slice["rates"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).sum();
        let expected: i64 = within.iter().copied().map(cpu).sum();
        assert_eq!((rate * 10.0 * within.len() as f64 / 1e9).round() as i64, expected / SECOND);
    }
}

/// A summary is not believed once a window has gone or come, and a damaged one is named.
#[tokio::test]
async fn a_wrong_summary_is_passed_over() {
    let stores = stores();
    for folder in stores.each_ref().map(TempDir::path) {
        fs::remove_file(folder.join(Name::of(&window(700), 700, 700).to_string())).unwrap();
        store(folder, (1500, 1500), 18_603, 10);
    }
    let files = fs::read_dir(&stores[0]).unwrap().map(|file| file.unwrap().path());
    let is_of_an_hour =
        |path: &_| format!("{path:?}").contains(&format!("{SUMMARY_PREFIX}2161-2520"));
    files.filter(is_of_an_hour).for_each(|path| fs::write(path, "damaged").unwrap());
    assert!(assert_alike(&stores, |_| {}).await);
    let notes = query(stores[0].path(), None, None).answer().await.unwrap().survey.notes;
    assert!(notes.len() == 1 && notes[0].contains("2161-2520"), "{notes:?}");

    let limited = Query { read_limit: Some(100_000), ..query(stores[1].path(), None, None) };
    assert!(limited.answer().await.is_err_and(|it| it.to_string().contains("yet to sum up")));
}
