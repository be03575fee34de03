//! Deleting by age and size. The newest file always stays: it carries the sequence number.

use std::collections::BinaryHeap;
use std::time::Duration;

use super::{BLOCK, Name, Store, Stored, Upkeep, Uptime};

/// A full store deletes a file for each window, which is logged only this often.
const BETWEEN_LINES: Duration = Duration::from_secs(3600);
/// So many deletions at once are no routine, and are logged without delay.
const MANY_FILES: u64 = 30;

#[derive(Default)]
pub(super) struct DeletionLog {
    /// The files deleted for each reason, up to the last line and up to the last look.
    logged: [u64; 3],
    seen: [u64; 3],
    last_line: Option<Uptime>,
}

impl DeletionLog {
    pub fn catch_up(&mut self, upkeep: Upkeep, now: Uptime) {
        const REASONS: [&str; 3] =
            ["older than --retain", "to stay within --max-disk", "because the disk is full"];
        let totals = [upkeep.deleted_for_age, upkeep.deleted_for_size, upkeep.deleted_for_space];
        let seen = std::mem::replace(&mut self.seen, totals);
        let is_news = |reason: usize| {
            let count = totals[reason] - seen[reason];
            count >= MANY_FILES || (count > 0 && seen[reason] == 0)
        };
        let is_due = self.last_line.is_none_or(|last| now.since(last) >= BETWEEN_LINES);
        if totals == self.logged || !(is_due || (0..REASONS.len()).any(is_news)) {
            return;
        }
        for ((total, logged), reason) in totals.iter().zip(self.logged).zip(REASONS) {
            if *total > logged {
                log::info!("deleted {} of the stored profiles, {reason}", total - logged);
            }
        }
        (self.logged, self.last_line) = (totals, Some(now));
    }
}

impl Store {
    /// The `count` oldest of the files that `is_wanted` picks, oldest first. They go by when they
    /// closed, since files that were copied in have numbers that say nothing of their age.
    fn oldest(&self, count: u64, is_wanted: impl Fn(&Stored) -> bool) -> Vec<(i64, Name, u64)> {
        let (index, mut oldest) = (self.shared.index.lock(), BinaryHeap::new());
        let highest = index.keys().max_by_key(|name| name.last);
        for file in index.values().filter(|file| is_wanted(file) && Some(&file.name) != highest) {
            let entry = (file.closed.0, file.name, file.bytes);
            if (oldest.len() as u64) < count {
                oldest.push(entry);
            } else if let Some(mut youngest) = oldest.peek_mut().filter(|it| entry < **it) {
                *youngest = entry;
            }
        }
        oldest.into_sorted_vec()
    }

    pub(super) fn delete_expired(&mut self, now: Uptime) {
        let expired = self.oldest(u64::MAX, |file| now.since(file.closed) > self.limits.age);
        let deleted =
            expired.iter().take_while(|&&(_, name, _)| self.delete(name).is_some()).count();
        self.upkeep.deleted_for_age += deleted as u64;
    }

    pub(super) fn delete_excess(&mut self) {
        let mut excess = self.bytes().saturating_sub(self.limits.bytes);
        for (_, name, bytes) in self.oldest(excess.div_ceil(BLOCK), |_| true) {
            let Some(of_summaries) = (excess > 0).then(|| self.delete(name)).flatten() else {
                break;
            };
            excess = excess.saturating_sub(bytes + of_summaries);
            self.upkeep.deleted_for_size += 1;
        }
    }

    pub(super) fn delete_oldest(&mut self) -> bool {
        self.oldest(1, |_| true).first().is_some_and(|&(_, name, _)| self.delete(name).is_some())
    }

    /// The summaries that have its samples go too. Returns their bytes.
    fn delete(&mut self, name: Name) -> Option<u64> {
        if let Err(error) = self.shared.folder.remove(&name.to_string()) {
            log::debug!("cannot delete {name}: {error}");
            self.upkeep.failures += 1;
            return None;
        }
        self.shared.index.lock().remove(&name);
        Some(self.delete_summaries_of(&name))
    }

    pub(super) fn remove_superseded(&mut self) {
        let folder = &self.shared.folder;
        // The merged file's name must be on the disk before its parts go.
        if !self.superseded.is_empty() && folder.sync().is_ok() {
            let removed =
                self.superseded.extract_if(.., |it| folder.remove(&it.to_string()).is_ok());
            self.upkeep.deleted_as_parts += removed.count() as u64;
        }
        self.upkeep.failures += u64::from(!self.superseded.is_empty());
    }
}
