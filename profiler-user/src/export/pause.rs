//! How long to leave a failing server alone.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::fmt::rfc2822::DateTimeParser;

const FIRST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(60);
/// A mistaken `Retry-After` must not stop the export for days.
const LONGEST_ASKED: Duration = Duration::from_secs(15 * 60);

/// Doubles with each failure in a row. Jitter keeps a fleet from coming back all at once.
pub fn after(failures: u32, asked: Duration) -> Duration {
    let most = FIRST.saturating_mul(2u32.saturating_pow(failures.saturating_sub(1))).min(LONGEST);
    let half = most / 2;
    half.max(asked.min(LONGEST_ASKED)) + half.mul_f64(fastrand::f64())
}

/// Reads `Retry-After`: seconds, or a date such as `Sun, 06 Nov 1994 08:49:37 GMT`.
pub fn asked_by(header: &str, now: SystemTime) -> Option<Duration> {
    header.trim().parse().ok().map(Duration::from_secs).or_else(|| {
        let date = DateTimeParser::new().relaxed_weekday(true).parse_timestamp(header).ok()?;
        (UNIX_EPOCH + Duration::from_secs(date.as_second().try_into().ok()?))
            .duration_since(now)
            .ok()
    })
}
