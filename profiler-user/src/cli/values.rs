//! Parsers for the values of flags.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use reqwest::Url;

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .map_err(|error| format!("{error}; expected a duration such as 30s, 5m or 1h30m"))?;
    positive(duration)
}

/// As [`duration`], or a bare number of seconds.
pub fn duration_or_seconds(text: &str) -> Result<Duration, String> {
    match text.parse() {
        Ok(seconds) => {
            positive(Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())?)
        }
        Err(_) => duration(text),
    }
}

/// Nanoseconds since 1970.
pub fn time(text: &str) -> Result<i64, String> {
    time_in(text.trim(), Timestamp::now(), &TimeZone::system())
}

fn time_in(text: &str, now: Timestamp, zone: &TimeZone) -> Result<i64, String> {
    let time = if text == "now" {
        now
    } else if let Ok(exact) = text.parse() {
        exact
    } else if let Ok(local) = text.parse::<DateTime>() {
        let changing = "the clocks changed then, so that local time is not one moment; add an offset, as in +02:00";
        zone.to_ambiguous_timestamp(local).unambiguous().map_err(|_| changing)?
    } else {
        let ago = humantime::parse_duration(text.trim_end_matches(" ago")).ok();
        let expected = "expected a time such as 2026-12-25T14:00:00Z, a local '2026-12-25 14:00', or 10m for ten minutes ago";
        ago.and_then(|ago| now.checked_sub(ago).ok()).ok_or(expected)?
    };
    Ok(time.as_nanosecond().clamp(0, i64::MAX.into()) as i64)
}

pub fn size(text: &str) -> Result<u64, String> {
    let has_unit = text.ends_with(|last: char| last.is_ascii_alphabetic());
    let bytes = text.parse::<bytesize::ByteSize>().ok().filter(|size| has_unit && size.0 > 0);
    bytes.map(|size| size.0).ok_or_else(|| "expected a size such as 500MB or 1GiB".into())
}

/// The error never repeats the text, which may hold a password.
pub fn url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| error.to_string())?;
    if !["http", "https"].contains(&url.scheme()) {
        return Err("it must begin with http:// or https://".into());
    }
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
        for text in ["0", "0s", "-1", "nan", "inf", "1e18", "soon", ""] {
            assert!(duration_or_seconds(text).is_err(), "{text}");
        }
    }
}
