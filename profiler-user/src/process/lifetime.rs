//! When a program began and ended in its process.

use std::cell::Cell;
use std::ops::Range;

use crate::model::Time;

/// A program's samples share it, so they learn of an end that comes after them.
#[derive(Default)]
pub struct Lifetime {
    began: Cell<Time>,
    /// The latest exit record. It is a hint, until the process is known to have ended.
    last_exit: Cell<Option<Time>>,
    ended: Cell<Option<Time>>,
}

impl Lifetime {
    pub(super) fn began_no_sooner_than(&self, time: Time) {
        self.began.update(|began| began.max(time));
    }

    /// For the leader's exit, and for that of each thread that outlives it.
    pub(super) fn thread_exited(&self, time: Time) {
        self.last_exit.update(|last| last.max(Some(time)));
    }

    pub(super) fn replaced_at(&self, time: Time) {
        self.ended.set(self.ended.get().or(Some(time)));
    }

    /// The news of an end comes late, so the last exit record has the better time.
    pub(super) fn gone_by(&self, time: Time) {
        self.replaced_at(self.last_exit.get().unwrap_or(time));
    }

    /// The part of `window` in which the program ran. It is empty if there is none.
    pub fn within(&self, window: &Range<Time>) -> Range<Time> {
        let start = self.began.get().max(window.start).min(window.end);
        start..self.ended.get().unwrap_or(window.end).min(window.end).max(start)
    }
}
