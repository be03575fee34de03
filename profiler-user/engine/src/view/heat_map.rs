//! The rate in each part of each second, in which periodic work and stalls show.

use std::ops::Range;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::units;
use crate::query::{Activity, Aggregate, Need, Stepping, TimeRange};

const SECOND: i64 = 1_000_000_000;
const PARTS: i64 = 50;
const MOST_SECONDS: i64 = 600;
const FULL_COLOUR: f64 = 255.0;

#[derive(Serialize)]
pub struct HeatMap {
    /// Milliseconds since 1970, at a whole second.
    start: i64,
    parts: i64,
    /// Second by second. Each is from 0 to 255, or -1 for a time whose samples' times are not known.
    cells: Vec<i16>,
    note: String,
}

/// With no activities given, every waiting thread counts.
pub fn need(range: TimeRange, activities: Vec<Activity>) -> Result<Need> {
    let length = range.until.zip(range.since).map(|(until, since)| until.saturating_sub(since));
    let fits = length.is_some_and(|length| (1..=MOST_SECONDS * SECOND).contains(&length));
    ensure!(fits, "a heat map is of at most {MOST_SECONDS} seconds");
    Ok(Need::Steps(Stepping { step: Some(SECOND / PARTS), activities, is_heat_map: true }))
}

/// Of an aggregate with a [`need`].
pub fn of(aggregate: &Aggregate) -> Option<HeatMap> {
    let (steps, range) = (aggregate.steps.as_ref()?, aggregate.options.sides.current.range);
    let seconds = range.since? / SECOND..(range.until? - 1) / SECOND + 1;
    let (total, numbers) = (steps.total(), seconds.start * PARTS..seconds.end * PARTS);
    let is_known = |span: Range<i64>| 2 * steps.time.within(&span) >= steps.step;
    let value = |number| total.get(&number).map_or(0, |sums| sums[1]);
    let values: Vec<_> = numbers.map(|it| is_known(steps.span_of(it)).then(|| value(it))).collect();
    let peak = values.iter().flatten().copied().max();
    let tone =
        |value: i64| (value.max(0) as f64 / peak.unwrap_or(0).max(1) as f64 * FULL_COLOUR).ceil();
    let measure = aggregate.measure();
    let note = peak.map_or("This time has no samples' times.".into(), |peak| {
        let unit = units::rate_unit(&measure).unwrap_or("a second");
        format!("Full colour: {} {unit}", units::rate(peak, steps.step, &measure))
    });
    Some(HeatMap {
        start: seconds.start * 1000,
        parts: PARTS,
        cells: values.iter().map(|it| it.map_or(-1, |it| tone(it) as i16)).collect(),
        note,
    })
}
