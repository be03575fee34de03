//! When each of a window's samples was taken, and on which thread.

use crate::model::{Pid, Time};
use crate::profile::MOST_MOMENTS;

pub struct Taken {
    /// An index into the window's stacks.
    pub stack: u32,
    pub thread: Pid,
    /// The sample's, by which generated code is named.
    pub time: Time,
    /// For a wait, the end of this part of it.
    pub end: Time,
    pub weight: u64,
    pub follows: bool,
}

/// A window that has too many keeps none, and all of its samples.
#[derive(Default)]
pub struct Moments {
    all: Vec<Taken>,
    has_given_up: bool,
}

impl Moments {
    /// Returns its index.
    pub fn push(&mut self, taken: Taken) -> usize {
        if self.all.len() == MOST_MOMENTS {
            *self = Self { all: Vec::new(), has_given_up: true };
        }
        self.all.extend((!self.has_given_up).then_some(taken));
        self.all.len().wrapping_sub(1)
    }

    pub fn add_weight(&mut self, index: usize, nanoseconds: i64) {
        if let Some(taken) = self.all.get_mut(index) {
            taken.weight = taken.weight.saturating_add_signed(nanoseconds);
        }
    }

    pub fn take_back(&mut self, stack: usize, time: Time) {
        let is_it =
            |it: &&mut Taken| (it.stack as usize, it.time) == (stack, time) && it.weight > 0;
        self.all.iter_mut().rfind(is_it).into_iter().for_each(|taken| taken.weight = 0);
    }

    /// A measure of their memory, in frames.
    pub fn words(&self) -> usize {
        size_of_val(&*self.all) / size_of::<u32>()
    }

    pub fn all(&self) -> Option<impl Iterator<Item = &Taken>> {
        (!self.has_given_up).then(|| self.all.iter().filter(|taken| taken.weight > 0))
    }
}
