//! The sums that a store wants made. Another process writes each into a draft.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::NamedTempFile;

use super::coarsening::Coarsening;
use super::{BLOCK, Store, Uptime};
use crate::profile::Grade;

/// Each further try at one job waits four times as long.
const FIRST_PAUSE: Duration = Duration::from_secs(1);

pub struct Job {
    pub folder: PathBuf,
    /// The names of the files that add up to it.
    pub parts: Vec<String>,
    pub draft: NamedTempFile,
    goal: Goal,
}

pub(super) enum Goal {
    /// With its name.
    Summary(String),
    History(Coarsening),
}

/// When a job was last begun, and how often it has been.
#[derive(Clone, Copy)]
pub(super) struct Attempts {
    last: Uptime,
    pub count: u32,
}

impl Attempts {
    pub fn after(earlier: Option<&Self>, now: Uptime) -> Self {
        Self { last: now, count: earlier.map_or(0, |it| it.count).saturating_add(1) }
    }

    pub fn allow(&self, now: Uptime) -> bool {
        now.since(self.last) > FIRST_PAUSE.saturating_mul(4u32.saturating_pow(self.count))
    }
}

impl Job {
    /// Absent for a summary.
    pub fn grade(&self) -> Option<Grade> {
        match &self.goal {
            Goal::Summary(_) => None,
            Goal::History(coarsening) => Some(coarsening.grade),
        }
    }
}

impl Store {
    pub(super) fn job(&self, parts: Vec<String>, goal: Goal) -> io::Result<Job> {
        let folder = &self.shared.folder;
        Ok(Job { folder: folder.file(""), parts, draft: folder.draft()?, goal })
    }

    /// Takes one whose draft has been written.
    pub fn keep(&mut self, Job { draft, goal, .. }: Job) -> io::Result<()> {
        let bytes = draft.as_file().metadata()?.len().next_multiple_of(BLOCK);
        match goal {
            Goal::History(coarsening) => self.keep_history(&coarsening, draft, bytes),
            Goal::Summary(name) => {
                self.shared.folder.keep(draft, &name)?;
                self.summaries.files.insert(name, bytes);
                Ok(())
            }
        }
    }

    pub fn count_failure(&mut self) {
        self.upkeep.failures += 1;
    }
}
