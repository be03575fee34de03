//! Times and lengths of time, as people type them.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

/// `M` is months and `m` minutes. Any other unit may be in either case.
pub fn parse_length(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&text.to_lowercase()))
}

/// Nanoseconds since 1970.
pub fn parse_time(text: &str, now: Timestamp, zone: &TimeZone) -> Result<i64, String> {
    let text = text.trim();
    let since_1970 = || match text.find('.').unwrap_or(text.len()) {
        9 | 10 => Timestamp::from_duration(format!("{text}s").parse().ok()?).ok(),
        12 | 13 => Timestamp::from_millisecond(text.parse().ok()?).ok(),
        _ => None,
    };
    let ago =
        text.trim_start_matches("now").trim_start_matches(['-', ' ']).trim_end_matches(" ago");
    let time = if text.eq_ignore_ascii_case("now") {
        now
    } else if let Some(exact) = text.parse().ok().or_else(since_1970) {
        exact
    } else if let Some((local, zone)) = on_the_clock(text, now, zone) {
        let changing = "the clocks changed then, so that local time is not one moment; add an offset, as in +02:00";
        zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| changing)?
    } else {
        let expected = "expected a time such as 2026-12-25T14:00:00Z, a local '2026-12-25 14:00' or 14:00, yesterday, or 10m for ten minutes ago";
        parse_length(ago).ok().and_then(|ago| now.checked_sub(ago).ok()).ok_or(expected)?
    };
    Ok(time.as_nanosecond().clamp(0, i64::MAX.into()) as i64)
}

/// A day, a time of day or both, and the zone that they are in.
fn on_the_clock(text: &str, now: Timestamp, zone: &TimeZone) -> Option<(DateTime, TimeZone)> {
    let text = text.to_lowercase();
    let in_utc = ["utc", "gmt", "z"].iter().find_map(|name| text.strip_suffix(name));
    let (text, zone) = in_utc.map_or((&*text, zone.clone()), |text| (text.trim(), TimeZone::UTC));
    if let Ok(local) = text.parse() {
        return Some((local, zone));
    }
    let today = zone.to_datetime(now).date();
    let (day, time) = match text.split_once(' ') {
        Some(both) => both,
        None if text.contains(':') => ("today", text),
        None => (text, "0:00"),
    };
    let day = match day {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        date => date.parse().ok()?,
    };
    let time =
        ["%H:%M", "%H:%M:%S%.f"].iter().find_map(|form| Time::strptime(form, time.trim()).ok())?;
    Some((day.to_datetime(time), zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each form of a time gives its moment, and a local time that a zone has twice is refused.
    #[test]
    fn times_are_read_as_documented() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now: Timestamp = "2026-12-25T13:10:00Z".parse().unwrap();
        let seconds_ago =
            |text| parse_time(text, now, &zone).map(|time| now.as_second() - time / 1_000_000_000);
        let forms = [
            "2026-12-25T13:00:00Z",
            "2026-12-25 08:00-05:00",
            "2026-12-25 14:00",
            "10m",
            "10m ago",
        ];
        for text in forms.into_iter().chain(["2026-12-25T14:00:00", "2026-12-25t13:00:00.000z"]) {
            assert_eq!(seconds_ago(text), Ok(600), "{text}");
        }
        assert_eq!(seconds_ago("2026-12-25"), Ok(14 * 3600 + 600));
        for text in
            ["14:00", "today 14:00:00", "-10m", "now-10m", "1798203600", "2026-12-25 13:00 UTC"]
        {
            assert_eq!(seconds_ago(text), Ok(600), "{text}");
        }
        for text in ["14:00:00.250", "2026-12-25 14:00:00.25", "1798203600.25", "1798203600250"] {
            assert_eq!(parse_time(text, now, &zone), Ok(1_798_203_600_250_000_000), "{text}");
        }
        assert_eq!(["1H", "2026-12-25 6:00 UTC"].map(seconds_ago), [Ok(3600), Ok(7 * 3600 + 600)]);
        assert_eq!(["Today", "yesterday"].map(seconds_ago), [Ok(51_000), Ok(51_000 + 86_400)]);
        for text in ["2026-10-25 02:30", "2026-03-29 02:30", "600", "12/25/2026", "2027-02-31", ""]
        {
            assert!(seconds_ago(text).is_err(), "{text}");
        }
    }
}
