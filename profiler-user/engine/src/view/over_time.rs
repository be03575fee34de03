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

/// Some values, each with the nanoseconds that it was recorded in, as rates.
struct Rates {
    /// Absent where nothing was recorded.
    all: Vec<Option<f64>>,
    peak: f64,
}

impl Rates {
    /// A step that is mostly outside the data would make a peak of a chance sample, so it sets no scale.
    fn of(values: impl Iterator<Item = (i64, i64)> + Clone) -> Self {
        let rate = |(value, time): (i64, i64)| value as f64 / time.max(1) as f64;
        let longest = values.clone().map(|it| it.1).max().unwrap_or(0);
        let telling = values.clone().filter(|it| it.1 >= longest / 2).map(rate);
        let all: Vec<_> = values.map(|it| (it != (0, 0)).then(|| rate(it))).collect();
        let any = || all.iter().flatten().copied().fold(0.0, f64::max);
        Self {
            peak: Some(telling.fold(0.0, f64::max)).filter(|&it| it > 0.0).unwrap_or_else(any),
            all,
        }
    }

    /// Each as a length, of which the peak has this much.
    fn lengths(&self, most: usize) -> impl Iterator<Item = Option<usize>> {
        let length = move |rate: f64| ((rate / self.peak * most as f64).ceil() as usize).min(most);
        self.all.iter().map(move |rate| rate.map(length))
    }
}

pub fn table(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let Some(steps) = &aggregate.steps else { return String::new() };
    let is_of_active = shows_only_active(aggregate, steps);
    let Some(data) = data(aggregate, is_of_active, size.rows) else { return String::new() };
    let totals =
        of_steps(aggregate, &data, if is_of_active { ", of active threads" } else { "" }, zone);
    match data.groups.is_empty() {
        true => totals,
        false => {
            format!("{totals}\n{}{}", of_groups(aggregate, &data), more(steps.groups.len(), size))
        }
    }
}

fn of_steps(aggregate: &Aggregate, data: &OverTime, whose: &str, zone: &TimeZone) -> String {
    let (measure, time) = (aggregate.measure(), clock(aggregate, data.step_nanoseconds, zone));
    let (width, unit) = (time(0).len(), units::rate_unit(&measure).unwrap_or("a second"));
    let length = typed_length(data.step_nanoseconds);
    let mut table = format!("{:<width$} {:>10} {unit:>9}  each {length}{whose}\n", "from", "total");
    let rates = Rates::of(data.steps.iter().map(|it| (it.total, it.recorded_nanoseconds)));
    let mut rows = Vec::from_iter(data.steps.iter().zip(rates.lengths(8 * WIDEST_BAR)));
    rows.dedup_by(|one, other| one.1.or(other.1).is_none());
    for (&Step { start, recorded_nanoseconds, total }, eighths) in rows {
        let figures = eighths.map_or(format!("{:>10}", "no data"), |eighths| {
            let last = (eighths % 8).checked_sub(1).map(|it| EIGHTHS_ACROSS[it]);
            let bar = std::iter::repeat_n(EIGHTHS_ACROSS[7], eighths / 8).chain(last);
            let rate = units::rate(total, recorded_nanoseconds, &measure);
            format!("{:>10} {rate:>9}  {}", amount(total, &measure), String::from_iter(bar))
        });
        writeln!(table, "{} {}", time(start), figures.trim_end()).ok();
    }
    table
}

fn of_groups(aggregate: &Aggregate, OverTime { steps, groups, .. }: &OverTime) -> String {
    const SECOND: i64 = 1_000_000_000;
    let (measure, joined) = (aggregate.measure(), steps.len().div_ceil(MOST_BARS).max(1));
    let sum = |values: &[i64]| values.iter().copied().fold(0, i64::saturating_add);
    let recorded = Vec::from_iter(steps.iter().map(|it| it.recorded_nanoseconds));
    let (width, keys) =
        (steps.len().div_ceil(joined).max(4), text::printable(&aggregate.by().join(", ")));
    let mut table = format!("{:>10} {:>9}  {:<width$}  {keys}\n", "total", "peak", "time");
    for Group { labels, totals } in groups {
        let rates = Rates::of(totals.chunks(joined).map(sum).zip(recorded.chunks(joined).map(sum)));
        let bars = rates.lengths(8).map(|eighths| match eighths {
            None => ' ',
            Some(0) => '.',
            Some(eighths) => EIGHTHS_UP[eighths - 1],
        });
        let name = aggregate.by().iter().map(|key| units::label_value(labels[&**key]));
        let (bars, name) = (String::from_iter(bars), Vec::from_iter(name).join(", "));
        let peak = units::rate((rates.peak * SECOND as f64) as i64, SECOND, &measure);
        writeln!(table, "{:>10} {peak:>9}  {bars:<width$}  {name}", amount(sum(totals), &measure))
            .ok();
    }
    table
}
