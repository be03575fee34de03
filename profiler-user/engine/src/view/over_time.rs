//! The total in each step of time, with a row of bars for each group.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use jiff::tz::TimeZone;
use serde::Serialize;

use super::heading::{clock, typed_length};
use super::table::{TableSize, more};
use super::units::{self, amount};
use crate::model::text;
use crate::query::{Aggregate, Steps, sum_of_pairs};

const WIDEST_BAR: usize = 40;
/// In a group's row. With more steps than this, neighbours share a bar.
const MOST_BARS: usize = 48;
const EIGHTHS_ACROSS: [char; 8] = ['▏', '▎', '▍', '▌', '▋', '▊', '▉', '█'];
const EIGHTHS_UP: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Serialize)]
pub(super) struct OverTime<'a> {
    step_nanoseconds: i64,
    steps: Vec<Step>,
    groups: Vec<Group<'a>>,
}

#[derive(Serialize)]
struct Step {
    start: i64,
    recorded_nanoseconds: i64,
    total: i64,
}

#[derive(Serialize)]
struct Group<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    totals: Vec<i64>,
}

/// Threads wait all the time, so only the waits of active ones show a change.
fn shows_only_active(aggregate: &Aggregate, steps: &Steps) -> bool {
    aggregate.has_waits() && steps.groups.values().flatten().any(|(_, sums)| sums[1] != 0)
}

/// The heaviest groups come first, and only `most` of them.
pub(super) fn data<'a>(
    aggregate: &'a Aggregate,
    is_of_active: bool,
    most: usize,
) -> Option<OverTime<'a>> {
    let (steps, which) = (aggregate.steps.as_ref()?, usize::from(is_of_active));
    let listed = |values: &BTreeMap<i64, [i64; 2]>| {
        Vec::from_iter(steps.numbers().map(|it| values.get(&it).map_or(0, |sums| sums[which])))
    };
    let step = |(number, total)| {
        let span = steps.span_of(number);
        Step { start: span.start, recorded_nanoseconds: steps.time.within(&span), total }
    };
    let mut groups = Vec::from_iter(steps.groups.iter().filter(|_| !aggregate.by().is_empty()));
    groups.sort_by_cached_key(|&(labels, values)| {
        (Reverse(sum_of_pairs(values.values().copied())[which]), labels)
    });
    let groups = groups.into_iter().take(most).map(|(labels, values)| Group {
        labels: aggregate.by().iter().zip(labels).map(|(key, it)| (&**key, &**it)).collect(),
        totals: listed(values),
    });
    Some(OverTime {
        step_nanoseconds: steps.step,
        steps: steps.numbers().zip(listed(&steps.total())).map(step).collect(),
        groups: groups.collect(),
    })
}

/// A step that is mostly outside the data would show a chance sample as a peak.
fn rate(total: i64, recorded: i64, step: i64) -> f64 {
    total as f64 / recorded.max(step / 2).max(1) as f64
}

pub fn table(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let Some(all) = &aggregate.steps else { return String::new() };
    let (is_of_active, measure) = (shows_only_active(aggregate, all), aggregate.measure());
    let Some(OverTime { step_nanoseconds: length, steps, groups }) =
        data(aggregate, is_of_active, size.rows)
    else {
        return String::new();
    };
    let (time, per_second) =
        (clock(aggregate, length, zone), units::rate_unit(&measure).unwrap_or("a second"));
    let rate_of = |step: &Step| rate(step.total, step.recorded_nanoseconds, length);
    let (peak, width) = (steps.iter().map(rate_of).fold(0.0, f64::max), time(0).len());
    let whose = if is_of_active { ", of active threads" } else { "" };
    let mut table = format!(
        "{:<width$} {:>10} {per_second:>9}  each {}{whose}\n",
        "from",
        "total",
        typed_length(length)
    );
    for alike in steps.chunk_by(|one, next| {
        one.recorded_nanoseconds + next.recorded_nanoseconds == 0
            && next.total == 0
            && one.total == 0
    }) {
        let step @ &Step { start, recorded_nanoseconds: recorded, total } = &alike[0];
        if (recorded, total) == (0, 0) {
            writeln!(table, "{} {:>10}", time(start), "no data").ok();
            continue;
        }
        let eighths = (rate_of(step) / peak * (8 * WIDEST_BAR) as f64).ceil() as usize;
        let last = (eighths % 8).checked_sub(1).map(|it| EIGHTHS_ACROSS[it]);
        let bar =
            String::from_iter(std::iter::repeat_n(EIGHTHS_ACROSS[7], eighths / 8).chain(last));
        let (sum, rate) = (amount(total, &measure), units::rate(total, recorded, &measure));
        writeln!(table, "{}", format!("{} {sum:>10} {rate:>9}  {bar}", time(start)).trim_end())
            .ok();
    }
    if groups.is_empty() {
        return table;
    }

    let joined = steps.len().div_ceil(MOST_BARS).max(1);
    let sum = |values: &[i64]| values.iter().copied().fold(0, i64::saturating_add);
    let recorded = Vec::from_iter(steps.iter().map(|it| it.recorded_nanoseconds));
    let (bars, keys) =
        (steps.len().div_ceil(joined).max(4), text::printable(&aggregate.by().join(", ")));
    writeln!(table, "\n{:>10} {:>9}  {:<bars$}  {keys}", "total", "peak", "time").ok();
    for Group { labels, totals } in &groups {
        let parts = totals.chunks(joined).zip(recorded.chunks(joined));
        let rates = parts
            .map(|(it, time)| (sum(time) > 0, rate(sum(it), sum(time), length * joined as i64)));
        let rates: Vec<_> = rates.collect();
        let peak = rates.iter().map(|it| it.1).fold(0.0, f64::max);
        let row =
            rates.iter().map(|&(is_recorded, rate)| match (rate / peak * 8.0).ceil() as usize {
                0 if is_recorded => '.',
                0 => ' ',
                eighths => EIGHTHS_UP[eighths.min(8) - 1],
            });
        let name = aggregate.by().iter().map(|key| units::label_value(labels[&**key]));
        let (row, name) = (String::from_iter(row), Vec::from_iter(name).join(", "));
        let (total, peak) = (
            amount(sum(totals), &measure),
            units::rate((peak * 1e9) as i64, 1_000_000_000, &measure),
        );
        writeln!(table, "{total:>10} {peak:>9}  {row:<bars$}  {name}").ok();
    }
    table + &more(all.groups.len(), size)
}
