//! The sum of many windows, slice by slice of time, in which each name and each stack stands once.
//!
//! A store's summaries and the web page's data are both made of it, each in the [`Detail`] that it needs.

mod coarsen;
mod read;
mod write;

pub use read::{Sum, read_any_sum};
use serde::{Deserialize, Serialize};
pub use write::Summer;

use super::{APP, Covered, Facts, GO_PREFIX, STATE};

/// The labels that come and go. One that ends in a dot stands for all that begin so.
pub const FLEETING_LABELS: [&str; 5] = ["pid", "ns_pid", "tid", "thread", GO_PREFIX];

pub fn is_fleeting(key: &str) -> bool {
    FLEETING_LABELS.iter().any(|&it| key == it || (it.ends_with('.') && key.starts_with(it)))
}

#[derive(Clone)]
pub struct Detail {
    pub labels: LabelsKept,
    pub code: CodeKept,
    /// With more windows than this, those of about one time share a slice.
    pub most_slices: usize,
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
    /// A stack is empty, or just `[lost]` or `[truncated]`. Such a sum has no facts either.
    Markers,
    Functions,
    /// With addresses.
    Lines,
}

impl LabelsKept {
    /// Those by which places are told apart.
    pub fn of_places() -> Self {
        Self::Only([STATE, APP, "comm"].map(String::from).into())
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
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summed {
    pub profiles: usize,
    pub time: Covered,
}

impl Summed {
    fn add(&mut self, other: &Self) {
        self.profiles = self.profiles.saturating_add(other.profiles);
        self.time.add(&other.time);
    }
}

/// Windows that have the same events and frequency.
#[derive(Serialize, Deserialize)]
pub struct Part {
    /// A pprof profile with the locations, and an empty sample for each set of labels.
    tables: bytes::Bytes,
    /// For each distinct sample: its labels, its [`super::Sample::judged`], how many outer locations it
    /// shares with the one before, how many follow, and then those, outermost first.
    rows: Vec<u32>,
    slices: Vec<Slice>,
}

#[derive(Serialize, Deserialize)]
pub struct Slice {
    pub summed: Summed,
    facts: Facts,
    /// The rows that have values, each as its distance from the one before.
    steps: Vec<u32>,
    /// Column by column, one for each step.
    values: Vec<i64>,
}
