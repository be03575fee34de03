//! The sum of many windows, with only the detail that a table, a flame graph or a timeline shows.
//!
//! It has no source lines, no addresses, and none of the labels that come and go. Without those most
//! stacks repeat, so a summary of a day is hardly larger than that of an hour.

mod coarsen;
mod file;
mod read;
mod write;

use std::ops::Range;

pub use read::Summary;
use serde::{Deserialize, Serialize};
pub use write::Summariser;

use super::GO_PREFIX;

/// A summary has none of these labels. One that ends in a dot stands for all that begin so.
pub const FLEETING_LABELS: [&str; 5] = ["pid", "ns_pid", "tid", "thread", GO_PREFIX];

pub fn is_fleeting(key: &str) -> bool {
    FLEETING_LABELS.iter().any(|&it| key == it || (it.ends_with('.') && key.starts_with(it)))
}

/// A file has both, packed apart, or only the timeline.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// Many slices of time. A stack is empty, or just `[lost]` or `[truncated]`.
    Timeline,
    /// One slice, with whole stacks.
    Stacks,
}

/// The windows that some samples are the sum of.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Summed {
    pub profiles: usize,
    /// Nanoseconds since 1970, in order and apart.
    pub spans: Vec<Range<i64>>,
}

/// Windows that have the same events and frequency, as many as fit in memory. A section has several.
#[derive(Serialize, Deserialize)]
struct Part {
    /// A pprof profile with the locations and comments, and an empty sample for each set of labels.
    tables: Vec<u8>,
    slices: Vec<Slice>,
}

#[derive(Serialize, Deserialize)]
struct Slice {
    summed: Summed,
    /// For each sample: its labels, its [`super::Sample::judged`], how many outer locations it shares
    /// with the one before, how many follow, and then those, outermost first.
    rows: Vec<u32>,
    /// For each sample, one for each column.
    values: Vec<i64>,
}

#[cfg(feature = "fuzzing")]
pub use read::read_any_summary;
