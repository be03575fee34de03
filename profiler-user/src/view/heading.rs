//! What a result covers: when, how long, and how much.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::units::{amount, rate, rate_unit, share, title};
use crate::profile::Measure;
use crate::query::{Aggregate, Coverage};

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
    let scaling = match aggregate.base_factor() {
        1.0 => String::new(),
        factor => format!("The base is scaled by {factor:.3}, to the same length of time.\n"),
    };
    format!("Base: {}Now:  {current}{scaling}", describe(base, &measure))
}

fn describe(coverage: &Coverage, measure: &Measure) -> String {
    let Coverage { profiles, total, .. } = *coverage;
    let what = title(measure);
    let plural = if profiles == 1 { "" } else { "s" };
    let mut line = format!("{} of {what} in {profiles} profile{plural}", amount(total, measure));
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
