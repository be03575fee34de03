//! What a result covers: when, how long, and how much.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::units::{amount, change, rate, rate_unit, relative_change, share, title};
use crate::profile::Measure;
use crate::query::{Aggregate, Coverage, Lived, Scaling, Verdict};

/// The zone is shown.
pub fn span(span: &Range<i64>, zone: &TimeZone) -> String {
    let is_brief = (1..1_000_000_000).contains(&span.end.saturating_sub(span.start));
    let format = if is_brief { "%F %T%.3f %Z (%:z)" } else { "%F %T %Z (%:z)" };
    let local = |nanoseconds: i64| {
        let time = Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default();
        time.to_zoned_datetime(zone.clone()).strftime(format).to_string()
    };
    format!("{} to {}", local(span.start), local(span.end))
}

/// In a list of times that are at least this far apart. The date is for a list of more than one day.
pub(super) fn clock(aggregate: &Aggregate, apart: i64, zone: &TimeZone) -> impl Fn(i64) -> String {
    let local = |nanoseconds: i64| {
        Timestamp::from_nanosecond(nanoseconds.into())
            .unwrap_or_default()
            .to_zoned_datetime(zone.clone())
    };
    let span = aggregate.current.span().unwrap_or_default();
    let date = if local(span.start).date() == local(span.end).date() { "" } else { "%F " };
    let format = format!("{date}%T{}", if apart % 1_000_000_000 == 0 { "" } else { "%.3f" });
    move |time| local(time).strftime(&format).to_string()
}

/// As it is typed: `300ms`, `5m`.
pub(super) fn typed_length(nanoseconds: i64) -> String {
    let milliseconds = nanoseconds.unsigned_abs().saturating_add(500_000) / 1_000_000;
    humantime::format_duration(Duration::from_millis(milliseconds.max(1))).to_string()
}

pub fn heading(aggregate: &Aggregate, zone: &TimeZone) -> String {
    let line = |coverage: &Coverage| {
        let when = coverage.span().map(|it| format!(", {}", span(&it, zone))).unwrap_or_default();
        format!("{}{when}\n", figures(coverage, &aggregate.measure()))
    };
    let Some(base) = &aggregate.base else { return line(&aggregate.current) };
    let (scaling, total) = (scaling(aggregate), change_of_total(aggregate).1);
    format!("Base: {}Now:  {}{scaling}\n{total}\n", line(base), line(&aggregate.current))
}

/// How the sides of a comparison were made comparable.
pub fn scaling(aggregate: &Aggregate) -> String {
    let (scaling, factor) = aggregate.scaling();
    let is_one = (0.9995..1.0005).contains(factor);
    let aim = match scaling {
        Scaling::None => return "The sides are compared as they are.".into(),
        Scaling::Runs if is_one => return "Whole runs are compared as they are.".into(),
        Scaling::Time if is_one => return "The sides cover the same length of time.".into(),
        Scaling::Runs => "to the same number of runs".into(),
        Scaling::Time => "to the same length of time".into(),
        Scaling::Total => "to the same total".into(),
        Scaling::AsSaved => "as when it was saved".into(),
        Scaling::Processes(lifetimes) => {
            let [now, base] = lifetimes
                .lived
                .map(|Lived { processes, time }| format!("{} in {processes}", length(time)));
            format!("to the time that the processes lived: {now} now, {base} in the base")
        }
    };
    format!("The base is scaled by {factor:.3}, {aim}.")
}

pub fn change_of_total(aggregate: &Aggregate) -> (Verdict, String) {
    let total = aggregate.judge().map(|judge| judge.total()).filter(|it| it.growth() != 0);
    let Some(total) = total else { return (Verdict::Same, "The total is the same.".into()) };
    let noise = if total.is_beyond_noise { "" } else { ", which is within sampling noise" };
    let (growth, relative) = (change(total.growth(), &aggregate.measure()), relative_change(total));
    (total.verdict(), format!("The total changed by {growth} ({relative}){noise}."))
}

pub(super) fn length(nanoseconds: i64) -> String {
    let length = Duration::from_nanos(nanoseconds.unsigned_abs());
    match (length + Duration::from_millis(500)).as_secs() {
        ..60 => format!("{:.2}s", length.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}

/// As in "3.20s of CPU in 1 profile over 10.00s (0.32 cores)".
pub fn figures(coverage: &Coverage, measure: &Measure) -> String {
    let Coverage { profiles, total, .. } = *coverage;
    let what = title(measure);
    let (count, noun) = coverage.runs.map_or((profiles as u64, "profile"), |it| (it.count, "run"));
    let of = if measure.kind == Measure::samples().kind { "" } else { "of " };
    let plural = if count == 1 { "" } else { "s" };
    let mut line = format!("{} {of}{what} in {count} {noun}{plural}", amount(total, measure));
    if coverage.covered() > 0 {
        write!(line, " over {}", length(coverage.covered())).ok();
        if let Some(unit) = rate_unit(measure) {
            write!(line, " ({} {unit})", rate(total, coverage.covered(), measure)).ok();
        }
    }
    for (part, name) in [(coverage.lost, "lost"), (coverage.truncated, "truncated")] {
        if part != 0 {
            write!(line, ", {} {name}", share(part, total)).ok();
        }
    }
    line
}
