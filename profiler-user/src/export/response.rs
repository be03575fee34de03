//! What a server's answer means for the request that it answers.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;

// These statuses of gRPC say that somebody stopped waiting.
const CANCELLED: u32 = 1;
const DEADLINE_EXCEEDED: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseClass {
    Accepted,
    /// The profile itself is at fault, so a retry would fail too.
    Refused,
    TooLarge,
    /// The failure is not about the profile. Try again, no sooner than this.
    Later(StuckReason, Duration),
    /// A rate limit, on the whole destination or on some series: try again, no sooner than this.
    Throttled(Duration),
    /// The fault may be the server's or the profile's.
    Unclear,
}

/// Why a destination takes no windows for now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum StuckReason {
    Connection,
    Credentials,
    /// Something answers at the URL, but does not serve this call.
    Endpoint,
    RateLimit,
    Server,
    /// We cannot read one of our own files.
    Local,
}

impl ResponseClass {
    pub fn of_http(status: StatusCode, body: &str, retry_after: Duration) -> Self {
        let later = |stuck_reason| Self::Later(stuck_reason, retry_after);
        match status.as_u16() {
            200..=299 => Self::Accepted,
            413 => Self::TooLarge,
            // The OpenTelemetry collector has no other status for a request over its limit.
            400 if body.contains("request body too large") => Self::TooLarge,
            // Go's servers and nginx say this to a URL that lacks the s of https.
            400 if body.contains("HTTPS server") || body.contains("HTTPS port") => {
                later(StuckReason::Endpoint)
            }
            400 | 422 => Self::Refused,
            401..=403 | 407 => later(StuckReason::Credentials),
            408 => later(StuckReason::Connection),
            429 => Self::Throttled(retry_after),
            500 => Self::Unclear,
            502.. => later(StuckReason::Server),
            _ => later(StuckReason::Endpoint),
        }
    }

    /// `retry_delay` is that of the status's `RetryInfo`.
    pub fn of_grpc(status: u32, message: &str, retry_delay: Option<Duration>) -> Self {
        const OK: u32 = 0;
        const INVALID_ARGUMENT: u32 = 3;
        const NOT_FOUND: u32 = 5;
        const ALREADY_EXISTS: u32 = 6;
        const PERMISSION_DENIED: u32 = 7;
        const RESOURCE_EXHAUSTED: u32 = 8;
        const ABORTED: u32 = 10;
        const OUT_OF_RANGE: u32 = 11;
        const UNIMPLEMENTED: u32 = 12;
        const UNAVAILABLE: u32 = 14;
        const UNAUTHENTICATED: u32 = 16;
        // A size limit and a rate limit share a status, so only the words tell them apart.
        const ABOUT_SIZE: [&str; 4] =
            ["larger than max", "too large", "exceeds maximum size", "message size"];
        let is_about_size =
            retry_delay.is_none() && ABOUT_SIZE.iter().any(|words| message.contains(words));
        let delay = retry_delay.unwrap_or_default();
        match status {
            OK => Self::Accepted,
            INVALID_ARGUMENT | ALREADY_EXISTS => Self::Refused,
            RESOURCE_EXHAUSTED | OUT_OF_RANGE if is_about_size => Self::TooLarge,
            RESOURCE_EXHAUSTED => Self::Throttled(delay),
            PERMISSION_DENIED | UNAUTHENTICATED => Self::Later(StuckReason::Credentials, delay),
            NOT_FOUND | UNIMPLEMENTED => Self::Later(StuckReason::Endpoint, delay),
            CANCELLED | DEADLINE_EXCEEDED | ABORTED | UNAVAILABLE => {
                Self::Later(StuckReason::Server, delay)
            }
            _ => Self::Unclear,
        }
    }

    /// What stands in the way, if the request is to be repeated.
    pub fn stuck_reason(self) -> Option<StuckReason> {
        match self {
            Self::Accepted | Self::Refused | Self::TooLarge => None,
            Self::Later(stuck_reason, _) => Some(stuck_reason),
            Self::Throttled(_) => Some(StuckReason::RateLimit),
            Self::Unclear => Some(StuckReason::Server),
        }
    }

    /// The pause that the server asked for, or zero.
    pub fn asked(self) -> Duration {
        match self {
            Self::Later(_, asked) | Self::Throttled(asked) => asked,
            _ => Duration::ZERO,
        }
    }
}

/// Whether the answer comes from something that stopped waiting for the request, which may yet
/// have been carried out.
pub fn was_given_up(status: StatusCode, grpc_status: Option<u32>) -> bool {
    matches!(status.as_u16(), 502 | 504)
        || matches!(grpc_status, Some(CANCELLED | DEADLINE_EXCEEDED))
}

/// Pyroscope refuses an old profile with `... window starts at 2026-12-25 14:00:00.12 +0000 UTC ...`.
pub fn oldest_taken(message: &str) -> Option<SystemTime> {
    let (_, rest) = message.rsplit_once("the ingestion window starts at ")?;
    humantime::parse_rfc3339_weak(rest.split_once(" +0000 UTC")?.0).ok()
}
