//! What a destination has yet to get, series by series, and how that outlasts a restart.
//!
//! The store's cursor names the last window that is wholly done with. While some series are ahead
//! of others, a note beside the cursor says where each of those behind stands.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::selection::{Keys, SeriesLabels};
use crate::store::Queue;

/// Where a series' unsent samples begin and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub window: u64,
    /// How many of the series' samples in that window are done with.
    pub done: usize,
    last_window: u64,
}

pub struct Backlog {
    queue: Queue,
    id: String,
    /// Windows up to this one are done with, but for `owed`.
    front: u64,
    owed: BTreeMap<SeriesLabels, Pending>,
    /// The label keys in force from each window on. A window that is partly sent must fall into
    /// the same series as before, even if `labels` has changed since.
    keys: BTreeMap<u64, Keys>,
    saved_cursor: Option<u64>,
    has_note: bool,
    is_saved: bool,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    owed: Vec<(SeriesLabels, Pending)>,
    keys: BTreeMap<u64, Keys>,
}

impl Backlog {
    pub fn load(queue: Queue, id: String, current_keys: Keys) -> Self {
        let saved_cursor = queue.load_cursor(&id);
        let cursor = saved_cursor.unwrap_or(0);
        let saved_note = queue.load_note(&id);
        let has_note = saved_note.is_some();
        let note = saved_note.and_then(|(front, text)| {
            let damaged =
                |_: &_| log::warn!("{id}: a damaged note; some series will be sent again");
            Some((front, serde_json::from_str(&text).inspect_err(damaged).ok()?))
        });
        let (front, Note { owed, mut keys }) = note.unwrap_or_default();
        let is_possible =
            |owed: &Pending| owed.window <= owed.last_window && owed.last_window <= front;
        let owed = owed.into_iter().filter(|(_, owed)| is_possible(owed)).collect();
        let front = front.max(cursor);
        keys.insert(front.saturating_add(1), current_keys);
        let mut backlog =
            Self { queue, id, front, owed, keys, saved_cursor, has_note, is_saved: true };
        // An nsprof that knows no notes may have moved the cursor since.
        backlog.pass(0..=cursor, |_| true);
        backlog
    }

    /// Writes the note and the cursor in an order that a crash at any point leaves consistent.
    pub fn save(&mut self) -> io::Result<()> {
        if self.is_saved {
            return Ok(());
        }
        let cursor = self.cursor();
        if let Some((&oldest_needed, _)) = self.keys.range(..=cursor.saturating_add(1)).last() {
            self.keys = self.keys.split_off(&oldest_needed);
        }
        if !self.owed.is_empty() {
            let note =
                Note { owed: self.owed.clone().into_iter().collect(), keys: self.keys.clone() };
            self.queue.save_note(&self.id, self.front, &serde_json::to_string(&note)?)?;
            self.has_note = true;
        }
        if self.saved_cursor != Some(cursor) || self.owed.is_empty() {
            self.queue.save_cursor(&self.id, cursor)?;
            self.saved_cursor = Some(cursor);
        }
        if self.owed.is_empty() && self.has_note {
            self.queue.remove_note(&self.id)?;
            self.has_note = false;
        }
        self.is_saved = true;
        Ok(())
    }

    /// The last window that is wholly done with.
    pub fn cursor(&self) -> u64 {
        self.owed.values().map(|owed| owed.window.saturating_sub(1)).min().unwrap_or(self.front)
    }

    /// The last window that was begun, or 0 for a destination that is new to this store.
    pub fn front(&self) -> u64 {
        self.front
    }

    pub fn owed(&self) -> &BTreeMap<SeriesLabels, Pending> {
        &self.owed
    }

    pub fn keys_of(&self, window: u64) -> Keys {
        self.keys.range(..=window).last().map(|(_, keys)| keys.clone()).unwrap_or_default()
    }

    /// Begins the window after the front, which has these series.
    pub fn begin<'a>(&mut self, window: u64, series: impl IntoIterator<Item = &'a SeriesLabels>) {
        for labels in series {
            let first = Pending { window, done: 0, last_window: window };
            self.owed.entry(labels.clone()).or_insert(first).last_window = window;
        }
        (self.front, self.is_saved) = (window, false);
    }

    /// Notes that `done` of a series' `samples` in its oldest window are done with.
    pub fn advance(&mut self, labels: &SeriesLabels, done: usize, samples: usize) {
        let Some(owed) = self.owed.get_mut(labels) else { return };
        owed.done = done;
        if done >= samples && !owed.move_past(owed.window) {
            self.owed.remove(labels);
        }
        self.is_saved = false;
    }

    /// Moves the chosen series that stand at one of these windows past them all.
    pub fn pass(
        &mut self,
        windows: RangeInclusive<u64>,
        is_chosen: impl Fn(&SeriesLabels) -> bool,
    ) {
        self.owed.retain(|labels, owed| {
            let stays = !windows.contains(&owed.window) || !is_chosen(labels);
            self.is_saved &= stays;
            stays || owed.move_past(*windows.end())
        });
    }
}

impl Pending {
    /// Says whether anything is left.
    fn move_past(&mut self, window: u64) -> bool {
        (self.window, self.done) = (window.saturating_add(1), 0);
        window < self.last_window
    }
}
