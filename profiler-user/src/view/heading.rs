//! What a result covers: when, how long, and how much.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::units::{amount, change, rate, rate_unit, relative_change, share, title};
use crate::profile::Measure;
use crate::query::{Aggregate, Coverage, Scale, Scaling};

/// In the local time zone, which is shown.
pub fn span(span: &Range<i64>) -> String {
    let local = |nanoseconds: i64| {
        let time = Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default();
        time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z (%:z)").to_string()
    };
    format!("{} to {}", local(span.start), local(span.end))
}

pub fn heading(aggregate: &Aggregate) -> String {
    let measure = aggregate.measure();
    let current = describe(&aggregate.current, &measure);
    let Some(base) = &aggregate.base else { return current };
    let scaling = match aggregate.scaling() {
        (_, 0.9995..1.0005) => String::new(),
        (scaling, factor) => {
            let aim = match scaling {
                Scaling::ByRuns => ", to the same number of runs",
                Scaling::Asked(Scale::Total) => ", to the same total",
                Scaling::Asked(_) => ", to the same length of time",
                Scaling::AsSaved => "",
            };
            format!("The base is scaled by {factor:.3}{aim}.\n")
        }
    };
    let total = aggregate.judge().map(|judge| judge.change([aggregate.current.total, base.total]));
    let total = total.filter(|it| it.growth() != 0).map(|it| {
        let noise = if it.is_beyond_noise { "" } else { ", which is within sampling noise" };
        let (growth, relative) = (change(it.growth(), &measure), relative_change(it));
        format!("The total changed by {growth} ({relative}){noise}.\n")
    });
    let total = total.unwrap_or_default();
    format!("Base: {}Now:  {current}{scaling}{total}", describe(base, &measure))
}

fn describe(coverage: &Coverage, measure: &Measure) -> String {
    let Coverage { profiles, total, .. } = *coverage;
    let what = title(measure);
    let (count, noun) = coverage.runs.map_or((profiles as u64, "profile"), |it| (it.count, "run"));
    let of = if *measure == Measure::samples() { "" } else { "of " };
    let plural = if count == 1 { "" } else { "s" };
    let mut line = format!("{} {of}{what} in {count} {noun}{plural}", amount(total, measure));
    if coverage.covered() > 0 {
        let covered = Duration::from_nanos(coverage.covered() as u64);
        let length = match covered.as_secs() {
            ..60 => format!("{:.2}s", covered.as_secs_f64()),
            seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        };
        write!(line, " over {length}").ok();
        if let Some(unit) = rate_unit(measure) {
            write!(line, " ({} {unit})", rate(total, coverage.covered(), measure)).ok();
        }
    }
    for (part, name) in [(coverage.lost, "lost"), (coverage.truncated, "truncated")] {
        if part != 0 {
            write!(line, ", {} {name}", share(part, total)).ok();
        }
    }
    if let Some(range) = coverage.span() {
        write!(line, ", {}", span(&range)).ok();
    }
    line + "\n"
}
