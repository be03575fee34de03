//! What a destination has yet to get, series by series, and how that outlasts a restart.
//!
//! The store's cursor names the last window that is wholly done with. While some series are ahead
//! of others, a note beside the cursor says where each of those behind stands.

use std::collections::BTreeMap;
use std::io;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::selection::{Keys, SeriesLabels};
use crate::store::{Name, Queue};

/// An outage can halve a series down to single samples. Once one is taken, the rest goes in about
/// this many pieces at most, unless those fail too.
const MOST_PIECES: usize = 16;

/// Where a series' unsent samples begin and end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pending {
    pub window: u64,
    /// How many of the series' samples in that window are done with.
    pub done: usize,
    last_window: u64,
    /// The length of a piece that the server did not take. Those that follow are shorter.
    #[serde(default)]
    pub too_long: Option<usize>,
    /// Whether the server may have the next piece already.
    #[serde(default)]
    pub is_in_doubt: bool,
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
        // A crash can leave a note behind after the cursor has passed all that it lists.
        let is_owed = |it: &Pending| {
            it.window <= it.last_window && cursor < it.last_window && it.last_window <= front
        };
        let owed = owed.into_iter().filter(|(_, pending)| is_owed(pending)).collect();
        let front = front.max(cursor);
        keys.insert(front.saturating_add(1), current_keys);
        queue.set_due(&id, cursor);
        Self { queue, id, front, owed, keys, saved_cursor, has_note, is_saved: true }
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
        let begun = self.owed.values().map(|owed| owed.window);
        let firsts = begun.clone().chain(self.keys.keys().copied());
        let cuts = firsts.map(|first| first.saturating_sub(1)).chain(begun).chain([self.front]);
        self.queue.set_cuts(&self.id, cuts);
        self.queue.set_due(&self.id, cursor);
        Ok(())
    }

    /// The first file from this window on. It is not merged while any series stands at it.
    pub fn hold_next(&self, window: u64) -> Option<Name> {
        self.queue.hold_next(&self.id, window)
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

    /// Begins the file after the front, which has these windows and series.
    pub fn begin<'a>(
        &mut self,
        windows: RangeInclusive<u64>,
        series: impl IntoIterator<Item = &'a SeriesLabels>,
    ) {
        let (window, last) = windows.into_inner();
        for labels in series {
            let first = Pending { window, ..Pending::default() };
            self.owed.entry(labels.clone()).or_insert(first).last_window = last;
        }
        (self.front, self.is_saved) = (last, false);
    }

    /// Notes that `done` of a series' `samples` are done with, in its oldest file, whose last
    /// window is `last`.
    pub fn advance(&mut self, labels: &SeriesLabels, done: usize, samples: usize, last: u64) {
        let Some(owed) = self.owed.get_mut(labels) else { return };
        (owed.done, owed.is_in_doubt) = (done, false);
        owed.too_long = owed.too_long.map(|length| length.max(samples / MOST_PIECES));
        if done >= samples && !owed.move_past(last) {
            self.owed.remove(labels);
        }
        self.is_saved = false;
    }

    pub fn shorten(&mut self, labels: &SeriesLabels, too_long: usize) {
        if let Some(owed) = self.owed.get_mut(labels) {
            (owed.too_long, self.is_saved) = (Some(too_long), false);
        }
    }

    /// Returns whether the series was in doubt before.
    pub fn set_doubt(&mut self, labels: &SeriesLabels, is_in_doubt: bool) -> bool {
        let Some(owed) = self.owed.get_mut(labels) else { return false };
        self.is_saved &= owed.is_in_doubt == is_in_doubt;
        std::mem::replace(&mut owed.is_in_doubt, is_in_doubt)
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
        (self.window, self.done, self.is_in_doubt) = (window.saturating_add(1), 0, false);
        // The server's limit may have passed, so each window tries pieces twice as long.
        self.too_long = self.too_long.and_then(|length| length.checked_mul(2));
        window < self.last_window
    }
}
