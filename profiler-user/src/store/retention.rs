//! Deleting by age, and for room once nothing has detail left to give. The newest file always stays: it carries the sequence number.

use std::collections::BinaryHeap;
use std::time::Duration;

use super::{BLOCK, Name, Store, Stored, Upkeep, Uptime};
use crate::profile::Grade;

/// A full store deletes a file for each window, which is logged only this often.
const BETWEEN_LINES: Duration = Duration::from_secs(3600);
/// So many deletions at once are no routine, and are logged without delay.
const MANY_FILES: u64 = 30;

/// In bytes: the least that may be added while coarsening catches up.
const LEEWAY: u64 = 16 << 20;

/// How far back the store goes.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub kept: Duration,
    /// With every detail.
    pub whole: Duration,
    /// Whether room, and not `--retain`, has decided that.
    pub is_cut_short: bool,
}

impl Reach {
    pub fn shortfall(&self) -> Option<String> {
        let unit = if self.kept < Duration::from_hours(1) { 1 } else { 60 };
        let kept =
            humantime::format_duration(Duration::from_secs(self.kept.as_secs() / unit * unit));
        let cause = "no more fits --max-disk or the disk, even at its coarsest";
        self.is_cut_short.then(|| format!("the store keeps only the last {kept}: {cause}"))
    }
}

#[derive(Default)]
pub(super) struct DeletionLog {
    /// The files deleted for each reason, up to the last line and up to the last look.
    logged: [u64; 3],
    seen: [u64; 3],
    last_line: Option<Uptime>,
}

impl DeletionLog {
    pub fn catch_up(&mut self, upkeep: Upkeep, reach: Reach, now: Uptime) {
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
        reach.shortfall().inspect(|shortfall| log::warn!("{shortfall}"));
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

    /// While coarsening catches up, the store may be larger than its limit, but may not go on growing.
    pub(super) fn delete_excess(&mut self, now: Uptime) {
        let (bytes, limit) = (self.bytes(), self.limits.bytes);
        self.lowest_excess = self.lowest_excess.min(bytes.saturating_sub(limit));
        let allowed = match bytes > limit && self.can_coarsen(now) {
            true => limit.saturating_add(self.lowest_excess).saturating_add(LEEWAY.max(limit / 4)),
            false => limit,
        };
        let mut excess = bytes.saturating_sub(allowed);
        while let Some(freed) = (excess > 0).then(|| self.delete_a_summary()).flatten() {
            excess = excess.saturating_sub(freed);
        }
        for (_, name, bytes) in self.oldest(excess.div_ceil(BLOCK), |_| true) {
            let Some(of_summaries) = (excess > 0).then(|| self.delete(name)).flatten() else {
                break;
            };
            excess = excess.saturating_sub(bytes + of_summaries);
            self.upkeep.deleted_for_size += 1;
        }
    }

    /// For a disk that is full. Says whether anything has gone.
    pub(super) fn make_room(&mut self) -> bool {
        if self.delete_a_summary().is_some() {
            return true;
        }
        let deleted = self.oldest(1, |_| true).first().and_then(|&(_, name, _)| self.delete(name));
        self.upkeep.deleted_for_space += u64::from(deleted.is_some());
        deleted.is_some()
    }

    pub fn reach(&self, now: Uptime) -> Reach {
        let (index, mut reach) = (self.shared.index.lock(), Reach::default());
        let mut coarsened_since = Duration::MAX;
        for file in index.values() {
            let length = file.name.end.duration_since(file.name.start).unwrap_or_default();
            reach.kept = reach.kept.max(now.since(file.closed).saturating_add(length));
            if file.name.grade > Some(Grade::Whole) {
                coarsened_since = coarsened_since.min(now.since(file.closed));
            }
        }
        let has_lost = self.upkeep.deleted_for_size + self.upkeep.deleted_for_space > 0;
        let is_cut_short = has_lost && reach.kept < self.limits.age;
        Reach { whole: reach.kept.min(coarsened_since), is_cut_short, ..reach }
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
        // The new file's name must be on the disk before its parts go.
        if !self.superseded.is_empty() && folder.sync().is_ok() {
            let removed =
                self.superseded.extract_if(.., |it| folder.remove(&it.to_string()).is_ok());
            self.upkeep.deleted_as_parts += removed.count() as u64;
        }
        self.upkeep.failures += u64::from(!self.superseded.is_empty());
    }
}
