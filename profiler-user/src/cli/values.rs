//! Parsers for the values of flags.

use std::path::PathBuf;
use std::time::Duration;

use engine::query::{parse_length, parse_time};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use reqwest::Url;

pub fn duration(text: &str) -> Result<Duration, String> {
    let duration = parse_length(text)
        .map_err(|error| format!("{error}; expected a duration such as 30s, 5m or 1h30m"))?;
    positive(duration)
}

/// For what nobody wants to last a month.
pub fn short_duration(text: &str) -> Result<Duration, String> {
    let duration = duration(text)?;
    match parse_length(&text.to_lowercase()) == Ok(duration) {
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
    parse_time(text, Timestamp::now(), &TimeZone::system())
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
