//! The page's engine and `report` give the same figures, order and verdicts.

use engine::page::{Archive, MOST_SLICES, Page, Purpose};
use engine::query::{Pattern, Verdict};
use engine::view::{Order, TableSize, heading, places, units, write_json};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::model::EventKind::{Cpu, Memory, Wait};
use crate::profile::{CodeKept, Detail, LabelsKept};

const WINDOWS: i64 = 8;

pub fn ask(page: &mut Page, question: Value) -> Value {
    serde_json::from_slice(&page.ask(question.to_string().as_bytes()).unwrap()).unwrap()
}

/// A stack, its labels and its samples.
fn sample() -> impl Strategy<Value = (String, String, u64)> {
    let kinds = prop::sample::select(&[
        "",
        "",
        "event=wait state=sleeping wait_kind=lock",
        "event=wait state=sleeping wait_kind=timer",
        "event=wait state=sleeping idle=true wait_kind=work",
        "event=memory",
    ]);
    let stack = r"(main|\[truncated\])(;[fg][1-3](@/srv/(a|b)/x\.py)?){0,4}";
    (stack, 1..5, "[tu]", kinds, 1..300u64).prop_map(|(stack, pid, thread, kind, samples)| {
        let service = if pid < 4 { "shop" } else { "db" };
        (
            stack,
            format!("pid={pid} build_id={} service_name={service} thread={thread} {kind}", pid % 2),
            samples,
        )
    })
}

/// From and to, in seconds.
fn range() -> impl Strategy<Value = Option<[i64; 2]>> {
    prop::option::of(
        (0..10 * WINDOWS, 1..40i64).prop_map(|(start, length)| [start + 1, start + 1 + length]),
    )
}

#[derive(Debug)]
struct Asked {
    ranges: [Option<[i64; 2]>; 2],
    filters: [&'static str; 2],
    scale: &'static str,
    event: &'static str,
    sort: &'static str,
    by: &'static str,
    search: &'static str,
}

fn asked() -> impl Strategy<Value = Asked> {
    let one_of = |all: &'static [&'static str]| prop::sample::select(all);
    let filter =
        || one_of(&["", "", "build_id=0", "build_id=1", "service_name!=db thread=t", "pid=[12]"]);
    (
        ([range(), range()], [filter(), filter()]),
        one_of(&["", "", "time", "processes", "total", "none"]),
        one_of(&["cpu", "cpu", "wait", "wall", "memory"]),
        (
            one_of(&["self", "total"]),
            one_of(&["service_name", "pid"]),
            one_of(&["f1", "g", "^.[23]$"]),
        ),
    )
        .prop_map(|((ranges, filters), scale, event, (sort, by, search))| Asked {
            ranges,
            filters,
            scale,
            event,
            sort,
            by,
            search,
        })
}

impl Asked {
    fn for_report(&self, store: &Path) -> Query {
        let [current, base] = [0, 1].map(|side| {
            let [since, until] =
                [0, 1].map(|end| self.ranges[side].map(|range| range[end] * SECOND));
            Selection {
                range: TimeRange { since, until },
                conditions: conditions(self.filters[side]),
            }
        });
        let mut query = query(store, None, None);
        query.options.sides = Sides::new(current, base, false);
        (query.options.event, query.options.scale) =
            (Some(self.event.into()), self.scale.parse().ok());
        query
    }

    /// `report` counts the functions of every thread.
    fn for_page(&self) -> Value {
        let [range, base] =
            self.ranges.map(|range| range.map(|it| it.map(|seconds| 1000 * seconds)));
        let [filter, base_filter] = self.filters.map(|it| Vec::from_iter(it.split_whitespace()));
        let Self { scale, event, sort, by, .. } = self;
        json!({
            "range": range, "base": base, "where": filter, "baseWhere": base_filter,
            "scale": scale, "event": event, "sort": sort, "by": by, "activity": "all",
        })
    }
}

async fn page_of(mut query: Query, labels: LabelsKept, code: CodeKept, is_served: bool) -> Page {
    let most_slices = if is_served { 1 } else { MOST_SLICES };
    let detail = Detail { keeps_times: !is_served, ..Detail::in_slices(labels, code, most_slices) };
    query.options.needs = vec![Need::Archive(detail)];
    let archive = Archive::take(&mut query.answer().await.unwrap(), code, is_served).unwrap();
    let mut page = Page::default();
    page.load(&archive.encode().unwrap(), Purpose::Stacks).unwrap();
    page
}

/// Each row's texts, and in a comparison its section's verdict.
fn rows_of(table: &Value) -> Vec<Vec<String>> {
    let sections = table["sections"].as_array().into_iter().flatten();
    let rows = sections
        .flat_map(|it| it["rows"].as_array().unwrap().iter().map(move |row| (&it["id"], row)));
    let texts = rows.map(|(id, row)| {
        let cells = row["cells"].as_array().unwrap().iter().map(|cell| &cell["text"]);
        [id, &row["detail"]]
            .into_iter()
            .chain(cells)
            .map(|it| it.as_str().unwrap().to_owned())
            .collect()
    });
    texts.collect()
}

/// From what `report -o FILE.json` writes.
fn functions_in(report: &Aggregate, sort: &str) -> Vec<Vec<String>> {
    let (order, mut file) =
        (Some(if sort == "self" { Order::Own } else { Order::Total }), Vec::new());
    write_json(report, TableSize { order, ..TableSize::ALL }, &mut file).unwrap();
    let file: Value = serde_json::from_slice(&file).unwrap();
    let rows = file["groups"][0]["functions"].as_array().into_iter().flatten();
    let rows = rows.filter(|row| row["verdict"] != "same").map(|row| {
        let [own, total] = ["self", "total"].map(|key| match row[format!("base_{key}")].as_i64() {
            Some(base) => units::change(row[key].as_i64().unwrap() - base, &report.measure()),
            None => units::amount(row[key].as_i64().unwrap(), &report.measure()),
        });
        let [section, name] =
            [row["verdict"].as_str().unwrap_or("functions"), row["function"].as_str().unwrap()];
        vec![section.into(), name.into(), own, total]
    });
    rows.collect()
}

/// The callers and the last figure of each.
fn places_in(report: &Aggregate) -> Vec<[String; 2]> {
    let (group, measure) =
        (report.totals.iter().flat_map(|it| it.groups.values()).next(), report.measure());
    let Some(group) = group else { return Vec::new() };
    if report.base.is_some() {
        let changes = places::changes(report, group)
            .into_iter()
            .filter(|it| it.change.verdict() != Verdict::Same);
        return changes
            .map(|it| {
                [places::callers(report, it.place), units::change(it.change.growth(), &measure)]
            })
            .collect();
    }
    let rows = places::sections(report, group).into_iter().flat_map(|section| section.rows);
    rows.map(|it| [places::callers(report, it.place), units::amount(it.value, &measure)]).collect()
}

async fn assert_agreement(store: &Path, asked: &Asked, page: &mut Page) {
    let (report, view) = (asked.for_report(store).answer().await.unwrap(), asked.for_page());
    let summary = ask(page, json!({"ask": "select", "view": view}));
    for (side, coverage) in report.sides() {
        assert_eq!(
            summary["sides"][side as usize]["figures"],
            heading::figures(coverage, &report.measure())
        );
    }
    if report.base.is_some() {
        assert_eq!(summary["comparison"]["scaling"], heading::scaling(&report));
        assert_eq!(summary["comparison"]["total"], heading::change_of_total(&report).1);
    }
    let sections = [
        "functions",
        "grew",
        "shrank",
        "noise",
        "active",
        "paused",
        "free",
        "places-grew",
        "places-shrank",
    ];
    let rows = serde_json::Map::from_iter(sections.map(|id| (id.to_owned(), json!(999))));
    let tables = ask(page, json!({"ask": "tables", "view": view, "columns": 99, "rows": rows}));
    assert_eq!(rows_of(&tables["functions"]), functions_in(&report, asked.sort));
    let places = rows_of(&tables["places"])
        .into_iter()
        .map(|row| [row[1].clone(), row[row.len() - 1].clone()]);
    assert_eq!(Vec::from_iter(places), places_in(&report));

    while ask(page, json!({"ask": "search", "text": asked.search})) == false {}
    let mut focused = asked.for_report(store);
    focused.options.stack_filter.focus = asked.search.parse::<Pattern>().ok();
    let share = units::share(focused.answer().await.unwrap().current.total, report.current.total);
    assert_eq!(
        ask(page, json!({"ask": "matches"}))["matched"],
        format!("{share} of the range is under a match")
    );
}

/// The timeline's series are `--by`'s groups, in their order.
async fn assert_same_groups(store: &Path, asked: &Asked, page: &mut Page) {
    let asked = Asked { ranges: [None; 2], filters: [asked.filters[0], ""], ..*asked };
    let (mut query, mut file) = (asked.for_report(store), Vec::new());
    query.options.by = vec![asked.by.into()];
    let report = query.answer().await.unwrap();
    write_json(&report, TableSize::ALL, &mut file).unwrap();
    let groups = serde_json::from_slice::<Value>(&file).unwrap()["groups"].take();
    let groups = groups.as_array().unwrap().iter().map(|group| {
        json!([
            group["labels"][asked.by],
            units::amount(group["total"].as_i64().unwrap(), &report.measure())
        ])
    });
    let values = ask(page, json!({"ask": "values", "view": asked.for_page(), "key": asked.by}));
    assert_eq!(values, Value::from_iter(groups));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, ..crate::model::seeded() })]

    /// One saved page answers all of the queries in turn, and an agent's page each by itself.
    #[test]
    fn every_view_agrees(
        windows in prop::collection::vec(prop::collection::vec(sample(), 0..12), WINDOWS as usize),
        queries in prop::collection::vec(asked(), 6),
        first_timed in 1..WINDOWS as u64,
    ) {
        let store = tempfile::tempdir().unwrap();
        for (number, samples) in (1..).zip(&windows) {
            let samples: Vec<_> = samples.iter().map(|it| (&*it.0, &*it.1, it.2)).collect();
            let window = example::of_events(10 * number as i64, 10, &[Cpu, Wait, Memory], &samples);
            let window = if number < first_timed { window } else { example::with_times(window) };
            store_profile(store.path(), (number, number), &window);
        }
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            let store = store.path();
            let mut saved = page_of(query(store, None, None), LabelsKept::All, CodeKept::Lines, false).await;
            for asked in &queries {
                assert_agreement(store, asked, &mut saved).await;
                assert_same_groups(store, asked, &mut saved).await;
                let mut served = page_of(asked.for_report(store), LabelsKept::of_places(), CodeKept::Functions, true).await;
                assert_agreement(store, asked, &mut served).await;
            }
        });
    }
}
