//! Parsers for the values of flags.

use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use reqwest::Url;

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = length(text)
        .map_err(|error| format!("{error}; expected a duration such as 30s, 5m or 1h30m"))?;
    positive(duration)
}

/// `M` is months and `m` minutes. Any other unit may be in either case.
fn length(text: &str) -> Result<Duration, humantime::DurationError> {
    humantime::parse_duration(text).or_else(|_| humantime::parse_duration(&text.to_lowercase()))
}

/// For what nobody wants to last a month.
pub fn short_duration(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    match length(&text.to_lowercase()) == Ok(duration) {
        true => Ok(duration),
        false => Err(format!("M is months; for minutes, write {}", text.to_lowercase())),
    }
}

/// As [`short_duration`], or a bare number of seconds.
pub fn duration_or_seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => {
            positive(Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())?)
        }
        Err(_) => short_duration(text),
    }
}

/// Nanoseconds since 1970.
pub fn time(text: &str) -> Result<i64, String> {
    time_in(text.trim(), Timestamp::now(), &TimeZone::system())
}

fn time_in(text: &str, now: Timestamp, zone: &TimeZone) -> Result<i64, String> {
    let since_1970 = |number| match text.len() {
        9 | 10 => Timestamp::from_second(number).ok(),
        12 | 13 => Timestamp::from_millisecond(number).ok(),
        _ => None,
    };
    let ago =
        text.trim_start_matches("now").trim_start_matches(['-', ' ']).trim_end_matches(" ago");
    let time = if text.eq_ignore_ascii_case("now") {
        now
    } else if let Some(exact) = text.parse().ok().or_else(|| since_1970(text.parse().ok()?)) {
        exact
    } else if let Some((local, zone)) = on_the_clock(text, now, zone) {
        let changing = "the clocks changed then, so that local time is not one moment; add an offset, as in +02:00";
        zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| changing)?
    } else {
        let expected = "expected a time such as 2026-12-25T14:00:00Z, a local '2026-12-25 14:00' or 14:00, yesterday, or 10m for ten minutes ago";
        length(ago).ok().and_then(|ago| now.checked_sub(ago).ok()).ok_or(expected)?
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
        ["%H:%M", "%H:%M:%S"].iter().find_map(|form| Time::strptime(form, time.trim()).ok())?;
    Some((day.to_datetime(time), zone))
}

pub fn folder(text: &str) -> Result<PathBuf, String> {
    let folder = std::fs::canonicalize(text).map_err(|error| error.to_string())?;
    Some(folder).filter(|folder| folder.is_dir()).ok_or("it is not a folder".into())
}

pub fn size(text: &str) -> Result<u64, String> {
    let has_unit = text.ends_with(|last: char| last.is_ascii_alphabetic());
    let bytes = text.parse::<bytesize::ByteSize>().ok().filter(|size| has_unit && size.0 > 0);
    bytes.map(|size| size.0).ok_or_else(|| "expected a size such as 500MB or 1GiB".into())
}

/// The error never repeats the text, which may hold a password.
pub fn url(text: &str) -> Result<Url, String> {
    if !["http://", "https://"].iter().any(|it| text.trim().to_lowercase().starts_with(it)) {
        return Err("it must begin with http:// or https://, as in http://HOST:PORT".into());
    }
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(
            "credentials in a URL are refused, because any user can read a command line".into()
        );
    }
    Ok(url)
}

fn positive(duration: Duration) -> Result<Duration, String> {
    const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
    if duration.is_zero() || duration > CENTURY {
        Err("must be more than zero, and at most 100 years".into())
    } else {
        Ok(duration)
    }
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
            |text| time_in(text, now, &zone).map(|time| now.as_second() - time / 1_000_000_000);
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
        assert_eq!(["1H", "2026-12-25 6:00 UTC"].map(seconds_ago), [Ok(3600), Ok(7 * 3600 + 600)]);
        assert_eq!(["Today", "yesterday"].map(seconds_ago), [Ok(51_000), Ok(51_000 + 86_400)]);
        for text in ["2026-10-25 02:30", "2026-03-29 02:30", "600", "12/25/2026", "2026-13-01", ""]
        {
            assert!(seconds_ago(text).is_err(), "{text}");
        }
    }

    /// Units combine, only `-d` takes a bare number, and nothing that is no length of time passes.
    #[test]
    fn durations_are_read_as_documented() {
        assert_eq!(duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("7d"), Ok(Duration::from_secs(7 * 86_400)));
        assert_eq!(duration_or_seconds("0.5"), Ok(Duration::from_millis(500)));
        assert!(duration("30").is_err());
        assert!(short_duration("1M").is_err() && short_duration("1H") == duration("60m"));
        for text in ["0", "0s", "-1", "nan", "inf", "1e18", "soon", ""] {
            assert!(duration_or_seconds(text).is_err(), "{text}");
        }
    }
}
