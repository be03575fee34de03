//! What the agent has done since it started.

use std::collections::BTreeMap;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use crate::profile::{Counts, add_to};
use crate::session::Session;
use crate::store::{Reach, Upkeep};

/// How late a window may close before the agent counts as stuck.
const OVERDUE: Duration = Duration::from_secs(30);

/// Why a window did not reach the store.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum Unstored {
    DiskFull,
    ReadOnly,
    DiskSlow,
    WriteFailed,
}

#[derive(Clone, Default)]
pub struct Totals {
    pub windows: u64,
    /// Without `unnamed`, whose modules would pile up for ever.
    pub counts: Counts,
    pub unnamed: BTreeMap<&'static str, u64>,
    pub uninterpreted: BTreeMap<&'static str, u64>,
    pub processes: usize,
    pub held_files: usize,
    pub worker_deaths: u64,
    pub most_memory: u64,
    /// The BPF programs' descriptors.
    pub programs: Vec<RawFd>,
    pub stored_windows: u64,
    pub stored_samples: u64,
    pub unstored_windows: BTreeMap<Unstored, u64>,
    pub unstored_samples: BTreeMap<Unstored, u64>,
    /// Why the latest window was not stored, if it was not.
    pub store_failure: Option<Unstored>,
    pub store_files: usize,
    pub store_bytes: u64,
    pub upkeep: Upkeep,
    pub reach: Reach,
    pub is_stopping: bool,
    next_window_by: Option<Instant>,
}

/// Never locked during I/O.
pub type Status = parking_lot::Mutex<Totals>;

impl Totals {
    pub fn count_window(&mut self, window: &Counts) {
        self.windows += 1;
        let (unnamed, uninterpreted, remedies) = Default::default();
        self.counts.add(Counts { unnamed, uninterpreted, remedies, ..window.clone() });
        add_to(&mut self.unnamed, window.unnamed_by_reason());
        add_to(&mut self.uninterpreted, window.uninterpreted_by_reason());
    }

    pub fn count_unstored(&mut self, reason: Unstored, samples: u64) {
        *self.unstored_windows.entry(reason).or_default() += 1;
        *self.unstored_samples.entry(reason).or_default() += samples;
        self.store_failure = Some(reason);
    }

    pub fn note_progress(&mut self, session: &Session, interval: Duration) {
        let progress = session.progress();
        self.worker_deaths = session.worker_deaths();
        (self.processes, self.held_files) = (progress.processes, progress.held_files);
        self.next_window_by = Some(Instant::now() + interval + OVERDUE);
    }

    pub fn store_trouble(&self) -> Option<String> {
        self.store_failure
            .map(|reason| format!("the last window was not stored: {}", <&str>::from(reason)))
    }

    pub fn is_stuck(&self) -> bool {
        self.next_window_by.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// A sample whose window is not in the store counts as lost.
    pub fn summary(&self) -> String {
        format!(
            "{} samples taken, {} lost; {} of {} windows stored",
            self.counts.taken,
            self.counts.total_lost() + self.counts.taken.saturating_sub(self.stored_samples),
            self.stored_windows,
            self.windows
        )
    }
}
