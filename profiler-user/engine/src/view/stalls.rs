//! Each stall, and then a count and the longest for each place.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::heading::{clock, length, typed_length};
use super::table::{TableSize, more};
use super::{owners, units};
use crate::model::{EventKind, text};
use crate::profile::{APP, EVENT_LOOP, PEER, SERVICE_NAME, WAIT_KIND};
use crate::query::{Activity, Aggregate, Stall, Stalls};

/// How many frames a place shows, and how many columns it has beyond those for a function's name.
struct Room(usize, usize);

const IN_THE_LIST: Room = Room(2, 6);
const IN_THE_COUNTS: Room = Room(4, 18);

#[derive(Serialize)]
pub(super) struct Row<'a> {
    start: i64,
    nanoseconds: i64,
    /// How many waits it stands for, if that is more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    labels: BTreeMap<&'a str, String>,
    stack: Vec<&'a str>,
}

pub(super) fn data(aggregate: &Aggregate) -> Option<Vec<Row<'_>>> {
    let rows = aggregate.stalls.as_ref()?.all.iter().map(|stall| {
        let labels = stall.labels.iter().map(|(key, value)| (&**key, value.clone()));
        Row {
            start: stall.start,
            nanoseconds: stall.nanoseconds,
            count: Some(stall.count.round() as u64).filter(|&count| count > 1),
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

/// What a wait was for, as in "peer pricing". It is empty for a stall on a CPU.
fn cause(stall: &Stall) -> String {
    let (kind, peer) = (label(stall, WAIT_KIND), label(stall, PEER));
    match text::printable(format!("{kind} {peer}").trim_end()) {
        _ if kind.is_empty() => kind,
        cause if label(stall, EVENT_LOOP).is_empty() => cause,
        cause => cause + " in the event loop",
    }
}

/// As in "search: rebuild < refresh".
fn place(
    aggregate: &Aggregate,
    stall: &Stall,
    Room(frames, columns): Room,
    size: TableSize,
) -> String {
    let names = stall.place.iter().take(frames).map(|&it| units::function(&aggregate.frames, it));
    let names = Some(Vec::from_iter(names).join(" < ")).filter(|it| !it.is_empty());
    let parts = [service(stall), cause(stall), names.unwrap_or("in no one function".into())];
    let place = Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ");
    units::shortened(place, size.name_columns.saturating_add(columns))
}

fn count(stalls: &[&Stall]) -> u64 {
    stalls.iter().map(|it| it.count).sum::<f64>().round() as u64
}

fn total(stalls: &[&Stall]) -> i64 {
    stalls.iter().map(|it| it.total).fold(0, i64::saturating_add)
}

/// Each place's stalls, the longest first. Mere pauses come last, and among them the rarest first.
fn by_place<'a>(aggregate: &Aggregate, all: &'a [Stall]) -> Vec<Vec<&'a Stall>> {
    let mut places = BTreeMap::<_, Vec<&Stall>>::new();
    for stall in all {
        let innermost = stall.place.first().map(|&frame| aggregate.frames.rank(frame));
        places.entry((service(stall), cause(stall), innermost)).or_default().push(stall);
    }
    let mut places = Vec::from_iter(places.into_values());
    places.iter_mut().for_each(|stalls| stalls.sort_by_key(|it| Reverse(it.nanoseconds)));
    places.sort_by_cached_key(|stalls| {
        let is_pause = stalls[0].activity != Activity::Active;
        (is_pause.then(|| count(stalls)), Reverse(total(stalls)))
    });
    places
}

fn summary(stalls: &Stalls) -> String {
    let (active, paused): (Vec<_>, _) =
        stalls.all.iter().partition(|it| it.activity == Activity::Active);
    let counted = |count, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let mut text = counted(count(&active), "stall");
    if !paused.is_empty() {
        write!(text, " and {}", counted(count(&paused), "pause")).ok();
    }
    let (shortest, watched) = (typed_length(stalls.shortest), length(stalls.watched.nanoseconds()));
    write!(text, " of {shortest} or more in {watched}").ok();
    if stalls.period > 0 {
        write!(text, ". Samples are {} apart", typed_length(stalls.period)).ok();
    }
    if stalls.shortest < stalls.period.saturating_mul(3) / 2 {
        let least = typed_length(stalls.period.saturating_mul(2));
        write!(text, ", so those on a CPU under {least} may be missed").ok();
    }
    text + ".\n"
}

pub fn tables(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let Some(stalls) = aggregate.stalls.as_ref().filter(|it| it.watched.nanoseconds() > 0) else {
        return String::new();
    };
    let (mut text, places) = (summary(stalls), by_place(aggregate, &stalls.all));
    if places.is_empty() {
        return text;
    }

    // Each place's longest comes before any place's second, so that none crowds out another.
    let ranked = places.iter().flat_map(|stalls| stalls.iter().enumerate());
    let mut shown = Vec::from_iter(ranked.map(|(rank, &stall)| ((stall.activity, rank), stall)));
    shown.sort_by_key(|it| it.0);
    let mut shown = Vec::from_iter(shown.into_iter().take(size.rows).map(|it| it.1));
    shown.sort_by_key(|stall| stall.start);
    let thread =
        |it: &Stall| text::printable(format!("{} {}", label(it, "thread"), it.thread).trim());
    let widest = shown.iter().map(|it| thread(it).chars().count()).max().unwrap_or(0);
    let (time, seconds) =
        (clock(aggregate, 1, zone), |time| units::amount(time, &EventKind::Wait.into()));
    if !shown.is_empty() {
        let width = time(0).len();
        writeln!(text, "\n{:<width$} {:>8}  {:<widest$}  where", "start", "length", "thread").ok();
        for stall in shown {
            let (start, length) = (time(stall.start), seconds(stall.nanoseconds));
            let place = place(aggregate, stall, IN_THE_LIST, size);
            writeln!(text, "{start} {length:>8}  {:<widest$}  {place}", thread(stall)).ok();
        }
        text += &more(stalls.all.len(), size);
    }

    let size = TableSize { rows: if size.rows == 0 { usize::MAX } else { size.rows }, ..size };
    writeln!(
        text,
        "\n{:>6} {:>8} {:>9}  where, and from what callers",
        "count", "longest", "total"
    )
    .ok();
    for stalls in places.iter().take(size.rows) {
        let (most, all) = (seconds(stalls[0].nanoseconds), seconds(total(stalls)));
        let place = place(aggregate, stalls[0], IN_THE_COUNTS, size);
        writeln!(text, "{:>6} {most:>8} {all:>9}  {place}", count(stalls)).ok();
    }
    text + &more(places.len(), size)
}
