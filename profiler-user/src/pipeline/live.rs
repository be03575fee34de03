//! Closed windows for a live view: each is shown at once, and again whenever it gains names.

use std::time::Duration;

use super::naming::describe;
use super::window::{Source, Window};
use super::{Finished, Pipeline};
use crate::runtimes::Instance;
use crate::symbols::KernelNames;

/// Names that come within this time cause no flicker.
const FIRST_SHOWING: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Shown {
    #[default]
    NotYet,
    /// With this many frames unnamed, tasks without all their labels, and bytes of JIT names.
    Lacking([usize; 3]),
    Complete,
}

impl Pipeline {
    /// Drops all but the newest `kept` closed windows, and gives those of them that are new or
    /// have changed, by number. For use in place of [`Self::take_finished`].
    pub fn review(&mut self, kept: usize) -> Vec<(u64, Finished)> {
        while self.closed.len() > kept {
            self.retire_oldest();
        }
        let mut changed = Vec::new();
        for position in 0..self.closed.len() {
            let window = &self.closed[position];
            let is_early = self.now.since(window.end) < FIRST_SHOWING && self.is_awaited(window);
            if window.shown == Shown::Complete || (window.shown == Shown::NotYet && is_early) {
                continue;
            }
            // For names that failed for a reason that may have passed.
            window.want_all();
            let mut shown = lacking(window, &self.kernel);
            if shown != window.shown {
                let finished = self.profile_of(window);
                if finished.counts.unnamed.is_empty() && matches!(shown, Shown::Lacking([_, 0, _]))
                {
                    shown = Shown::Complete;
                }
                changed.push((window.number, finished));
                self.closed[position].shown = shown;
            }
        }
        self.files.name_all();
        changed
    }
}

fn lacking(window: &Window, kernel: &KernelNames) -> Shown {
    let is_unnamed =
        |&&frame: &&_| describe(window.source(frame), frame, window.end, kernel).2.is_err();
    let jit_bytes = |source: &Source| source.jit().map_or(0, Instance::bytes);
    Shown::Lacking([
        window.frames.iter().filter(is_unnamed).count(),
        window.tasks.keys().filter(|task| !task.has_all_labels()).count(),
        window.sources().map(jit_bytes).sum(),
    ])
}
