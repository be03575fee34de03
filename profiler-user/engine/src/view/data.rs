//! The table of functions as JSON and as CSV, for scripts.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::table::{TableSize, functions};
use super::{comparison, over_time, stalls, wakers};
use crate::model::text;
use crate::query::{Aggregate, Cost, Coverage, FrameKind, Group, Verdict, name_of};

#[derive(Serialize)]
struct Table<'a> {
    event: &'a str,
    unit: &'a str,
    #[serde(flatten)]
    current: Side,
    /// As it was recorded. Every other figure of the base has been multiplied by its factor.
    base: Option<Side>,
    base_factor: Option<f64>,
    groups: Vec<Part<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    over_time: Option<over_time::OverTime<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stalls: Option<Vec<stalls::Row<'a>>>,
}

#[derive(Serialize)]
struct Side {
    total: i64,
    duration_nanoseconds: i64,
}

#[derive(Serialize)]
struct Part<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    total: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    base_total: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<Verdict>,
    functions: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    places: Option<Vec<wakers::PlaceData<'a>>>,
}

#[derive(Serialize)]
struct Row<'a> {
    function: &'a str,
    kind: FrameKind,
    #[serde(rename = "self")]
    own: i64,
    total: i64,
    #[serde(flatten)]
    compared: Option<Compared>,
}

#[derive(Serialize)]
struct Compared {
    base_self: i64,
    base_total: i64,
    verdict: Verdict,
}

fn rows<'a>(aggregate: &'a Aggregate, group: &Group, size: TableSize) -> Vec<Row<'a>> {
    let row = |frame, Cost { own, total }, compared| {
        let (function, kind) = (aggregate.frames.name(frame), aggregate.frames.kind(frame));
        Row { function, kind, own, total, compared }
    };
    if aggregate.base.is_none() {
        let rows = functions(aggregate, group, size.order).into_iter().take(size.rows);
        return rows.map(|(frame, cost)| row(frame, cost, None)).collect();
    }
    let rows = comparison::rows(aggregate, group, size.order).into_iter().take(size.rows);
    let rows = rows.map(|comparison::Row { frame, verdict, changes: [own, total], .. }| {
        let compared = Compared { base_self: own.base, base_total: total.base, verdict };
        row(frame, Cost { own: own.now, total: total.now }, Some(compared))
    });
    rows.collect()
}

/// The heaviest first.
fn parts<'a>(aggregate: &'a Aggregate, size: TableSize) -> Vec<Part<'a>> {
    let groups = aggregate.totals.iter().flat_map(|totals| &totals.groups);
    let change = |group: &Group| aggregate.judge().map(|judge| judge.change(group.amount.total));
    let parts = groups.map(|(values, group)| Part {
        labels: aggregate.by().iter().zip(values).map(|(key, value)| (&**key, &**value)).collect(),
        total: group.amount.total[0],
        base_total: change(group).map(|it| it.base),
        verdict: change(group).map(|it| it.verdict()),
        functions: rows(aggregate, group, size),
        places: wakers::data(aggregate, group),
    });
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by(|one, other| {
        other.total.cmp(&one.total).then_with(|| one.labels.cmp(&other.labels))
    });
    parts
}

pub fn write_json(
    aggregate: &Aggregate,
    size: TableSize,
    mut output: impl Write,
) -> io::Result<()> {
    let measure = aggregate.measure();
    let side = |it: &Coverage| Side { total: it.total, duration_nanoseconds: it.covered() };
    let table = Table {
        event: name_of(&measure),
        unit: &measure.unit,
        current: side(&aggregate.current),
        base: aggregate.base.as_ref().map(side),
        base_factor: aggregate.base.as_ref().map(|_| aggregate.base_factor()),
        groups: parts(aggregate, size),
        over_time: over_time::data(aggregate, false, usize::MAX),
        stalls: stalls::data(aggregate),
    };
    serde_json::to_writer_pretty(&mut output, &table)?;
    writeln!(output)
}

/// With no rows for functions, it has one for each group.
pub fn write_csv(aggregate: &Aggregate, size: TableSize, output: impl Write) -> io::Result<()> {
    let (mut output, has_base) = (
        csv::WriterBuilder::new().has_headers(false).from_writer(output),
        aggregate.base.is_some(),
    );
    let titles: &[&str] = match (size.rows, has_base) {
        (0, false) => &["total"],
        (0, true) => &["total", "base_total"],
        (_, false) => &["function", "kind", "self", "total"],
        (_, true) => &["function", "kind", "self", "total", "base_self", "base_total", "verdict"],
    };
    let keys = aggregate.by().iter().map(String::as_str);
    output.write_record(keys.clone().chain(titles.iter().copied()).chain(["unit"]).map(inert))?;
    let unit = inert(&aggregate.measure().unit);
    for Part { labels, total, base_total, functions, .. } in parts(aggregate, size) {
        let values: Vec<_> = keys.clone().map(|key| inert(labels[key])).collect();
        if size.rows == 0 {
            output.serialize((&values, total, base_total.as_slice(), &unit))?;
        }
        for Row { function, kind, own, total, compared } in functions {
            let compared = compared.map(|it| (it.base_self, it.base_total, it.verdict));
            output.serialize((
                &values,
                inert(function),
                kind,
                own,
                total,
                compared.as_slice(),
                &unit,
            ))?;
        }
    }
    output.flush()
}

/// A spreadsheet runs a cell that begins like a formula, and takes one after a `'` for text.
fn inert(name: &str) -> String {
    let name = text::printable(name);
    if name.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{name}") } else { name }
}
