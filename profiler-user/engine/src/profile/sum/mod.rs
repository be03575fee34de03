//! The sum of many windows, slice by slice of time, in which each name and each stack stands once.
//!
//! A store's history, its summaries and the web page's data are all made of it, each in the
//! [`Detail`] that it needs.

mod coarsen;
mod grade;
mod read;
mod slice;
mod wire;
mod write;

use std::time::Duration;

pub use grade::Grade;
pub use read::{Sum, read_any_sum};
use serde::{Deserialize, Serialize};
pub use slice::Slice;
pub use write::Summer;

use super::{APP, Covered, GO_PREFIX, SERVICE_NAME, WAIT_LABELS};

/// The labels that come and go. One that ends in a dot stands for all that begin so.
pub const FLEETING_LABELS: [&str; 5] = ["pid", "ns_pid", "tid", "thread", GO_PREFIX];

pub fn is_fleeting(key: &str) -> bool {
    FLEETING_LABELS.iter().any(|&it| key == it || (it.ends_with('.') && key.starts_with(it)))
}

#[derive(Clone)]
pub struct Detail {
    pub labels: LabelsKept,
    pub code: CodeKept,
    pub slicing: Slicing,
    /// Whether samples keep their [`super::Moment`]s.
    pub keeps_times: bool,
}

/// Which windows share a slice.
#[derive(Clone, Copy, PartialEq)]
pub enum Slicing {
    /// None do.
    Each,
    /// Those that begin in the same step of the clock, counted from 1970.
    Steps(Duration),
    /// With more windows than this, those of about one time.
    AtMost(usize),
}

impl Detail {
    pub fn in_slices(labels: LabelsKept, code: CodeKept, most_slices: usize) -> Self {
        Self { labels, code, slicing: Slicing::AtMost(most_slices), keeps_times: false }
    }
}

#[derive(Clone)]
pub enum LabelsKept {
    All,
    /// Those that are not fleeting.
    Lasting,
    Only(Vec<String>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum CodeKept {
    /// A stack is empty, or just `[lost]` or `[truncated]`. Of the facts, such a sum has only the vitals.
    Markers,
    Functions,
    /// With addresses.
    Lines,
}

impl LabelsKept {
    /// Those by which places are told apart.
    pub fn of_places() -> Self {
        Self::Only(
            [SERVICE_NAME, APP, "comm"].iter().chain(&WAIT_LABELS).map(|&it| it.into()).collect(),
        )
    }

    /// A party has few labels, and they are all that says who it was.
    pub fn has_for_parties(&self, key: &str) -> bool {
        !matches!(self, Self::Lasting) || !is_fleeting(key)
    }

    pub fn has(&self, key: &str) -> bool {
        match self {
            Self::All => true,
            Self::Lasting => !is_fleeting(key),
            Self::Only(keys) => keys.iter().any(|it| it == key),
        }
    }
}

/// The windows that some samples are the sum of.
#[derive(Clone, Default)]
pub struct Summed {
    pub profiles: usize,
    pub time: Covered,
    /// The coarsest that the store had of them. What a sum leaves out for itself does not count.
    pub grade: Grade,
}

impl Summed {
    fn add(&mut self, other: &Self) {
        self.profiles = self.profiles.saturating_add(other.profiles);
        self.time.add(&other.time);
        self.grade = self.grade.max(other.grade);
    }
}

/// Windows that have the same events and frequency, as an encoded [`wire::Part`].
#[derive(Serialize, Deserialize)]
pub struct Part(pub bytes::Bytes);
