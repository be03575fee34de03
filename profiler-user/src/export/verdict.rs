//! What a server's answer means for the request that it answers.

use std::time::Duration;

use reqwest::StatusCode;

use super::Protocol;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted,
    Refused,
    TooLarge,
    /// The server's trouble: try again, no sooner than this.
    Later(Duration),
    /// Either the server's trouble or the profile's, so worth only a few more tries.
    Unclear,
}

impl Verdict {
    pub fn of_http(protocol: Protocol, status: StatusCode, retry_after: Duration) -> Self {
        match status.as_u16() {
            200..=299 => Self::Accepted,
            413 => Self::TooLarge,
            429 | 502..=504 => Self::Later(retry_after),
            // OTLP forbids retrying anything else.
            408 | 500 if protocol != Protocol::Otlp => Self::Unclear,
            _ => Self::Refused,
        }
    }

    pub fn of_grpc(status: u32) -> Self {
        const OK: u32 = 0;
        const CANCELLED: u32 = 1;
        const UNKNOWN: u32 = 2;
        const DEADLINE_EXCEEDED: u32 = 4;
        const RESOURCE_EXHAUSTED: u32 = 8;
        const ABORTED: u32 = 10;
        const INTERNAL: u32 = 13;
        const UNAVAILABLE: u32 = 14;
        match status {
            OK => Self::Accepted,
            RESOURCE_EXHAUSTED => Self::TooLarge,
            DEADLINE_EXCEEDED | UNAVAILABLE => Self::Later(Duration::ZERO),
            CANCELLED | UNKNOWN | ABORTED | INTERNAL => Self::Unclear,
            _ => Self::Refused,
        }
    }
}
