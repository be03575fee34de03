//! Gives up detail when memory runs short. Every sample is still counted, with its labels.

use std::time::Duration;

use super::{Pipeline, Window};
use crate::model::{Shed, Time};

/// Tables that no sample has needed for this long are the cheapest thing to lose.
const IDLE: Duration = Duration::from_secs(5);
/// Names that a file keeps between windows while memory is short.
const FEW_NAMES: usize = 1024;

impl Pipeline {
    /// Frees about `excess` bytes. Each cache in turn is cut back as far as an eighth of the budget,
    /// so that the one that has grown is the one that pays.
    pub fn shed(&mut self, excess: usize) {
        let floor = usize::try_from(self.settings.budget.caches / 8).unwrap_or(usize::MAX);
        self.most_names = FEW_NAMES;
        let idle_since = Time(self.now.0.saturating_sub(IDLE.as_nanos() as u64));
        let mut left = excess;
        self.shed_by(Shed::UnwindTables, &mut left, |it, wanted| {
            it.files.drop_tables(idle_since, wanted, 0)
        });
        self.shed_by(Shed::JitNames, &mut left, |it, wanted| {
            it.processes.instances.shed(wanted, floor)
        });
        self.shed_by(Shed::WaitingSamples, &mut left, |it, wanted| {
            let (before, mut samples) = (it.waiting.bytes(), 0);
            while it.waiting.bytes() > before.saturating_sub(wanted).max(floor) {
                it.retry_oldest(true);
                samples += 1;
            }
            (before - it.waiting.bytes(), samples)
        });
        self.shed_by(Shed::UnwindTables, &mut left, |it, wanted| {
            it.files.drop_tables(Time(u64::MAX), wanted, floor)
        });
    }

    /// `free` is given the bytes that are wanted, and returns those that it frees, and a count.
    fn shed_by(
        &mut self,
        what: Shed,
        left: &mut usize,
        free: impl FnOnce(&mut Self, usize) -> (usize, u64),
    ) {
        if *left > 0 {
            let (freed, count) = free(self, *left);
            *left = left.saturating_sub(freed);
            self.count_shed(what, count);
        }
    }

    pub fn count_shed(&mut self, what: Shed, count: u64) {
        if count > 0 {
            *self.window.counts.shed.entry(what).or_default() += count;
        }
    }

    /// Closing a window early costs no detail, so that comes before any stack is cut.
    pub fn is_window_full(&self) -> bool {
        self.window.words() >= self.settings.budget.window_frames / 4
    }

    /// Whether the windows that wait for their names have left no room for more stacks.
    pub(super) fn has_room_for_callers(&self) -> bool {
        let budget = &self.settings.budget;
        let closed: usize = self.closed.iter().map(Window::words).sum();
        !budget.is_limited() || closed + self.window.words() < budget.window_frames
    }
}
