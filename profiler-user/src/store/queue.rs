//! The store as exporters see it: windows in order, and how far each destination has come.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use rangemap::RangeInclusiveSet;
use tokio::sync::watch;

use super::{Name, Shared, unpacking};
use crate::profile::Parsed;

const CURSOR_PREFIX: &str = "nsprof-cursor-";
const NOTE_SUFFIX: &str = ".note";
/// The most that a window may unpack to. The pipeline's own limits keep it below this.
const LARGEST_WINDOW: u64 = 256 << 20;

#[derive(Clone)]
pub struct Queue(pub(super) Arc<Shared>);

/// What the servers need of the stored files, each by its cursor's file.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// The windows that may not be merged with the next, because it has more of one than of the other.
    cuts: BTreeMap<String, RangeInclusiveSet<u64>>,
    /// The last window that it is done with. A server that this run does not send to has none.
    cursors: BTreeMap<String, u64>,
}

impl Needs {
    pub fn is_due(&self, file: &Name) -> bool {
        self.cursors.values().any(|&cursor| cursor < file.last)
    }

    pub fn is_cut(&self, windows: RangeInclusive<u64>) -> bool {
        self.cuts.values().any(|cuts| cuts.overlaps(&windows))
    }

    /// Whether a server is partly through these windows, or may be partly through this one.
    pub fn forbids(&self, history: &Name) -> bool {
        self.is_cut(history.first..=history.first.max(history.last - 1))
    }
}

impl Queue {
    /// When the latest window ended, of those that a wrong clock has not put in the future.
    pub fn newest_end(&self) -> Option<SystemTime> {
        let now = SystemTime::now();
        self.0.index.lock().keys().rev().find(|name| name.start <= now).map(|name| name.end)
    }

    /// The first file that begins with this window or a later one. Numbers run from 1, with no gaps
    /// but those that deleting leaves.
    pub fn next(&self, window: u64) -> Option<Name> {
        let index = self.0.index.lock();
        let names = index.range(Name::least(window)..).map(|(name, _)| *name);
        let first = names.clone().next()?.first;
        // A cursor is a number, so of the files that share one only the latest can be sent.
        names.take_while(|name| name.first == first).max_by_key(|name| name.start)
    }

    /// As [`Self::next`], and keeps the file from being merged until [`Self::set_cuts`].
    pub fn hold_next(&self, destination_id: &str, window: u64) -> Option<Name> {
        let cuts = &mut self.0.needs.lock().cuts;
        let name = self.next(window)?;
        cuts.entry(cursor_file(destination_id)).or_default().insert(name.first - 1..=name.last);
        Some(name)
    }

    /// No merge will join one of `windows` with the next. A merged file cannot be taken apart, so a
    /// destination must need all of its windows or none, series by series.
    pub fn set_cuts(&self, destination_id: &str, windows: impl Iterator<Item = u64>) {
        let cuts = windows.map(|window| window..=window).collect();
        self.0.needs.lock().cuts.insert(cursor_file(destination_id), cuts);
    }

    /// Later windows keep their detail for this destination, as long as there is room.
    pub fn set_due(&self, destination_id: &str, cursor: u64) {
        self.0.needs.lock().cursors.insert(cursor_file(destination_id), cursor);
    }

    /// Reads a file as one profile, without its load addresses. `NotFound` means that it was deleted.
    pub fn read(&self, name: &Name) -> io::Result<Parsed> {
        let path = self.0.folder.file(&name.to_string());
        let read = || -> Result<_> {
            match name.grade {
                Some(grade) => unpacking::as_profile(&path, grade),
                None => {
                    Parsed::of(&Parsed::read(&fs::read(path)?, LARGEST_WINDOW)?.into_concealed())
                }
            }
        };
        read().map_err(|error| match error.downcast_ref().and_then(io::Error::raw_os_error) {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(io::ErrorKind::InvalidData, format!("{error:#}")),
        })
    }

    pub fn load_cursor(&self, destination_id: &str) -> Option<u64> {
        self.0.cursor_in(&cursor_file(destination_id))
    }

    pub fn save_cursor(&self, destination_id: &str, sequence: u64) -> io::Result<()> {
        self.0.folder.write(&cursor_file(destination_id), format!("{sequence}\n").as_bytes())
    }

    /// What a destination noted beside its cursor, and the newest window that the note is about.
    pub fn load_note(&self, destination_id: &str) -> Option<(u64, String)> {
        let contents = fs::read_to_string(self.0.folder.file(&note_file(destination_id))).ok()?;
        let (newest, note) = contents.split_once('\n')?;
        Some((newest.parse().ok()?, note.to_owned()))
    }

    /// The file begins as a cursor's does, so that no number up to `newest` is used again.
    pub fn save_note(&self, destination_id: &str, newest: u64, note: &str) -> io::Result<()> {
        self.0.folder.write(&note_file(destination_id), format!("{newest}\n{note}").as_bytes())
    }

    pub fn remove_note(&self, destination_id: &str) -> io::Result<()> {
        self.0.folder.remove(&note_file(destination_id))
    }

    /// The newest sequence number, or 0 before the first window.
    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.0.newest.subscribe()
    }
}

impl Shared {
    /// Keeps merges off the windows that a destination is partly through, since one that this run
    /// does not send to may come back.
    pub(super) fn cut_at_cursors(&self, files: &[String]) {
        for file in files {
            let Some(front) = self.cursor_in(file) else { continue };
            let owner = file.strip_suffix(NOTE_SUFFIX).unwrap_or(file);
            let cursor = self.cursor_in(owner).unwrap_or(0).min(front);
            self.needs.lock().cuts.entry(owner.to_owned()).or_default().insert(cursor..=front);
        }
    }

    /// `None` unless `file` is a cursor's.
    pub(super) fn cursor_in(&self, file: &str) -> Option<u64> {
        file.strip_prefix(CURSOR_PREFIX)?;
        fs::read_to_string(self.folder.file(file)).ok()?.lines().next()?.trim().parse().ok()
    }
}

fn note_file(destination_id: &str) -> String {
    cursor_file(destination_id) + NOTE_SUFFIX
}

fn cursor_file(destination_id: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    if destination_id.len() <= 128 && destination_id.chars().all(is_plain) {
        format!("{CURSOR_PREFIX}{destination_id}")
    } else {
        format!("{CURSOR_PREFIX}{:08x}", crc32fast::hash(destination_id.as_bytes()))
    }
}
