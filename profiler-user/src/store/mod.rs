//! The agent's folder of profiles. `docs/agent.md` gives the layout.

mod ages;
mod blocks;
mod coarsening;
mod folder;
mod jobs;
mod listing;
mod name;
mod parts;
mod queue;
mod retention;
mod summaries;
#[cfg(test)]
mod tests;
mod unpacking;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
pub use blocks::{Block, SUMMARY_PREFIX, Summarised};
use folder::Folder;
use jobs::Attempts;
pub use jobs::Job;
pub use listing::Listing;
pub use name::Name;
use parking_lot::Mutex;
use queue::Needs;
pub use queue::Queue;
use retention::DeletionLog;
pub use retention::Reach;
use rustix::time::{ClockId, clock_gettime};
use summaries::Summaries;
use tokio::sync::watch;

use crate::profile::{Grade, Profile};

/// Files' sizes are rounded up to this, as the disk rounds them.
const BLOCK: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Limits {
    pub age: Duration,
    pub bytes: u64,
}

/// Milliseconds on a clock that cannot be set. Files age by it, so that no step of the wall clock
/// empties the store.
#[derive(Clone, Copy)]
pub struct Uptime(i64);

impl Uptime {
    pub fn now() -> Self {
        let time = clock_gettime(ClockId::Boottime);
        Self(time.tv_sec * 1000 + time.tv_nsec / 1_000_000)
    }

    fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0) as u64)
    }
}

#[derive(Clone, Copy)]
struct Stored {
    name: Name,
    bytes: u64,
    closed: Uptime,
}

struct Shared {
    folder: Folder,
    /// In the order of their numbers, which files that were copied in may share. Never locked
    /// during I/O.
    index: Mutex<BTreeMap<Name, Stored>>,
    newest: watch::Sender<u64>,
    /// It is locked while history takes its parts' place, and before `index`.
    needs: Mutex<Needs>,
}

/// What has been done to stay within the limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Upkeep {
    pub deleted_for_age: u64,
    pub deleted_for_size: u64,
    pub deleted_for_space: u64,
    /// Parts of a file of history.
    pub deleted_as_parts: u64,
    /// The pprof files among those.
    pub merged: u64,
    /// By grade, the files of history that were made.
    pub coarsened: [u64; Grade::ALL.len()],
    pub failures: u64,
}

pub struct Store {
    shared: Arc<Shared>,
    limits: Limits,
    /// Files whose samples another file also has.
    superseded: Vec<Name>,
    /// At coarsening, by the first of the parts.
    attempts: BTreeMap<Name, Attempts>,
    /// The least by which the store has been over its limit since it was opened.
    lowest_excess: u64,
    /// How far the wall clock was ahead of the boot clock when its steps were last noted.
    noted_lead: Option<i64>,
    summaries: Summaries,
    upkeep: Upkeep,
    deletion_log: DeletionLog,
}

impl Store {
    /// Makes the folder if need be, and locks it.
    pub fn open(path: &Path, limits: Limits) -> Result<Self> {
        Self::open_at(path, limits, SystemTime::now(), Uptime::now())
            .with_context(|| format!("cannot keep profiles in {}", path.display()))
    }

    fn open_at(path: &Path, limits: Limits, wall_clock: SystemTime, now: Uptime) -> Result<Self> {
        let folder = Folder::lock(path)?;
        match folder.record_format() {
            // These can pass, and each window tries again.
            Err(error) if is_full(&error) || error.kind() == ErrorKind::ReadOnlyFilesystem => {}
            result => result?,
        }
        let files = folder.names()?;
        let mut names: Vec<_> = files.iter().filter_map(|file| Name::parse(file)).collect();
        let superseded = parts::take_parts(path, &mut names);
        let (mut index, mut newest) = (BTreeMap::new(), 0);
        let size = |name: &str| {
            io::Result::Ok(folder.file(name).metadata()?.len().next_multiple_of(BLOCK))
        };
        let mut summaries = Summaries::default();
        for name in files.iter().filter(|file| file.starts_with(SUMMARY_PREFIX)) {
            summaries.files.insert(name.clone(), size(name)?);
        }
        let ages = ages::at_start(&folder, &names, wall_clock, limits.age);
        for (name, age) in names.into_iter().zip(ages) {
            newest = name.last.max(newest);
            let bytes = size(&name.to_string())?;
            let closed = Uptime(now.0.saturating_sub(age));
            index.insert(name, Stored { name, bytes, closed });
        }
        let (index, needs) = (Mutex::new(index), Mutex::default());
        let shared = Shared { folder, index, newest: watch::Sender::new(0), needs };
        shared.cut_at_cursors(&files);
        // If someone has deleted the profiles, a number that was used again would never be sent.
        let cursors = files.iter().filter_map(|file| shared.cursor_in(file));
        shared.newest.send_replace(cursors.fold(newest, u64::max));
        let shared = Arc::new(shared);
        let (attempts, noted_lead, upkeep, deletion_log) = Default::default();
        let mut store = Self {
            shared,
            limits,
            superseded,
            attempts,
            lowest_excess: u64::MAX,
            noted_lead,
            summaries,
            upkeep,
            deletion_log,
        };
        store.remove_superseded();
        Ok(store)
    }

    pub fn queue(&self) -> Queue {
        Queue(self.shared.clone())
    }

    /// Whether writing needs no capability.
    pub fn owns_folder(&self) -> bool {
        self.shared.folder.is_ours()
    }

    /// Keeps a window that has just closed. If it cannot be written, the next gets its number.
    pub fn add(&mut self, profile: &Profile, now: Uptime) -> io::Result<()> {
        if self.shared.folder.restore()? {
            self.forget_missing();
            self.noted_lead = None;
        }
        let sequence = self.newest().saturating_add(1);
        let name = Name::of(profile, sequence, sequence);
        let write = |store: &mut Self| {
            store.note_steps(&name, now).and_then(|()| store.write(name, profile, now))
        };
        let mut written = write(self);
        if written.as_ref().is_err_and(is_full) && self.make_room() {
            written = write(self);
        }
        let stored = written?;
        self.shared.index.lock().insert(name, stored);
        self.shared.newest.send_replace(sequence);
        Ok(())
    }

    fn forget_missing(&mut self) {
        let known: Vec<_> = self.shared.index.lock().keys().copied().collect();
        let is_missing = |name: &&Name| !self.shared.folder.file(&name.to_string()).exists();
        let missing =
            known.iter().filter(is_missing).filter_map(|it| self.shared.index.lock().remove(it));
        let missing = missing.count();
        if missing > 0 {
            log::warn!(
                "something has removed {missing} stored profiles; the store goes on without them"
            );
        }
    }

    /// Deletes as the limits require, and returns the counts since the store was opened.
    pub fn tidy(&mut self, now: Uptime) -> Upkeep {
        self.remove_superseded();
        self.delete_expired(now);
        self.delete_excess(now);
        self.deletion_log.catch_up(self.upkeep, self.reach(now), now);
        self.upkeep
    }

    pub fn files(&self) -> usize {
        self.shared.index.lock().len()
    }

    /// The latest window's number, or 0.
    pub fn newest(&self) -> u64 {
        *self.shared.newest.borrow()
    }

    /// Of the profiles and their summaries.
    pub fn bytes(&self) -> u64 {
        let profiles: u64 = self.shared.index.lock().values().map(|file| file.bytes).sum();
        profiles + self.summaries.files.values().sum::<u64>()
    }

    fn write(&self, name: Name, profile: &Profile, closed: Uptime) -> io::Result<Stored> {
        let mut contents = Vec::new();
        profile.write_gzipped(&mut contents)?;
        self.shared.folder.write(&name.to_string(), &contents)?;
        Ok(Stored { name, bytes: (contents.len() as u64).next_multiple_of(BLOCK), closed })
    }
}

pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
