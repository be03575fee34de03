//! Parsers for the values of flags.

use std::time::Duration;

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
        for text in ["0", "0s", "-1", "nan", "inf", "1e18", "soon", ""] {
            assert!(duration_or_seconds(text).is_err(), "{text}");
        }
    }
}
