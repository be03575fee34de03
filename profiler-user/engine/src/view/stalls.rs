//! Each stall, and then a count and the longest for each place.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::heading::{clock, length, typed_length};
use super::table::{TableSize, more};
use super::{owners, units};
use crate::model::text;
use crate::profile::{APP, SERVICE_NAME};
use crate::query::{Aggregate, Stall};

const CALLERS: usize = 3;

#[derive(Serialize)]
pub(super) struct Row<'a> {
    start: i64,
    nanoseconds: i64,
    labels: BTreeMap<&'a str, String>,
    stack: Vec<&'a str>,
}

pub(super) fn data(aggregate: &Aggregate) -> Option<Vec<Row<'_>>> {
    let rows = aggregate.stalls.as_ref()?.all.iter().map(|stall| {
        let labels = stall.labels.iter().map(|(key, value)| (&**key, value.clone()));
        Row {
            start: stall.start,
            nanoseconds: stall.nanoseconds,
            labels: labels.chain([("tid", stall.thread.to_string())]).collect(),
            stack: stall.stack.iter().map(|&frame| aggregate.frames.name(frame)).collect(),
        }
    });
    Some(rows.collect())
}

fn label(stall: &Stall, key: &str) -> String {
    stall.labels.get(key).cloned().unwrap_or_default()
}

fn service(stall: &Stall) -> String {
    owners::title(&[SERVICE_NAME, APP].map(|key| label(stall, key)))
}

/// As in "search: rebuild < refresh".
fn place(aggregate: &Aggregate, stall: &Stall, frames: usize, size: TableSize) -> String {
    let names = stall.place.iter().take(frames).map(|&it| units::function(&aggregate.frames, it));
    let names = Some(Vec::from_iter(names).join(" < ")).filter(|it| !it.is_empty());
    let parts = [service(stall), names.unwrap_or("in no one function".into())];
    let place = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ");
    units::shortened(place, size.name_columns.saturating_add(frames * CALLERS))
}

pub fn tables(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let Some(stalls) = aggregate.stalls.as_ref().filter(|it| it.watched.nanoseconds() > 0) else {
        return String::new();
    };
    let (count, [shortest, period]) =
        (stalls.all.len(), [stalls.shortest, stalls.period].map(typed_length));
    let (plural, watched) =
        (if count == 1 { "" } else { "s" }, length(stalls.watched.nanoseconds()));
    let mut text = format!(
        "{count} stall{plural} of {shortest} or more in {watched}. Samples are {period} apart"
    );
    if stalls.shortest < stalls.period.saturating_mul(3) / 2 {
        write!(
            text,
            ", so those under {} may be missed",
            typed_length(stalls.period.saturating_mul(2))
        )
        .ok();
    }
    text += ".\n";
    if count == 0 {
        return text;
    }

    let mut shown = Vec::from_iter(&stalls.all);
    shown.sort_by_key(|stall| Reverse(stall.nanoseconds));
    shown.truncate(size.rows);
    shown.sort_by_key(|stall| stall.start);
    let thread =
        |it: &Stall| text::printable(format!("{} {}", label(it, "thread"), it.thread).trim());
    let widest = shown.iter().map(|it| thread(it).chars().count()).max().unwrap_or(0);
    let (time, seconds) =
        (clock(aggregate, 1, zone), |time| units::amount(time, &aggregate.measure()));
    if !shown.is_empty() {
        let width = time(0).len();
        writeln!(text, "\n{:<width$} {:>8}  {:<widest$}  where", "start", "length", "thread").ok();
        for stall in shown {
            let (start, length) = (time(stall.start), seconds(stall.nanoseconds));
            let place = place(aggregate, stall, 1, size);
            writeln!(text, "{start} {length:>8}  {:<widest$}  {place}", thread(stall)).ok();
        }
        text += &more(count, size).replace("more", "shorter");
    }

    let mut places = BTreeMap::<_, Vec<&Stall>>::new();
    for stall in &stalls.all {
        let innermost = stall.place.first().map(|&frame| aggregate.frames.rank(frame));
        places.entry((service(stall), innermost)).or_default().push(stall);
    }
    let total = |of: &[&Stall]| of.iter().map(|it| it.nanoseconds).fold(0, i64::saturating_add);
    let mut places = Vec::from_iter(places.into_values());
    places.sort_by_cached_key(|stalls| Reverse(total(stalls)));
    let size = TableSize { rows: if size.rows == 0 { usize::MAX } else { size.rows }, ..size };
    writeln!(
        text,
        "\n{:>6} {:>8} {:>9}  where, and from what callers",
        "count", "longest", "total"
    )
    .ok();
    for stalls in places.iter().take(size.rows) {
        let Some(longest) = stalls.iter().max_by_key(|it| it.nanoseconds) else { continue };
        let (most, all) = (seconds(longest.nanoseconds), seconds(total(stalls)));
        let place = place(aggregate, longest, 1 + CALLERS, size);
        writeln!(text, "{:>6} {most:>8} {all:>9}  {place}", stalls.len()).ok();
    }
    text + &more(places.len(), size)
}
