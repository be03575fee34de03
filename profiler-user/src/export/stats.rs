//! What became of the windows that each destination was to get.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;

use super::StuckReason;

#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// The protocol and URL. It is unique, and holds no secret.
    pub destination: String,
    /// When the oldest unsent window ended.
    pub waiting_since: Option<SystemTime>,
    /// Windows that the server took whole.
    pub sent: u64,
    /// Windows that it refused in whole or in part, or that could not be read.
    pub refused: u64,
    /// Windows that grew too old for the server, or left the store, before they were sent.
    pub expired: u64,
    /// Tries that failed and are to be repeated.
    pub retried: u64,
    /// Profiles that the server took although it may have had them, since an answer was lost.
    pub repeated: u64,
    /// Why the destination, or some of its series, cannot be sent to.
    pub stuck: Option<StuckReason>,
    /// Series that wait by themselves.
    pub held_series: usize,
}

impl Stats {
    /// How long ago the oldest unsent window ended; zero if there is none.
    pub fn lag(&self) -> Duration {
        self.waiting_since.and_then(|since| since.elapsed().ok()).unwrap_or_default()
    }
}

/// A destination's sender writes these, and the metrics read them.
pub type SharedStats = Arc<Mutex<Stats>>;
