//! When each of a window's samples was taken, and on which thread.

use crate::model::{Pid, Sample, Time};
use crate::profile::MOST_MOMENTS;

/// Of microseconds: a wait of up to 16 ms is too brief for a weight in milliseconds to give its length.
const BRIEF_BITS: u32 = 14;

pub struct Taken {
    /// An index into the window's stacks.
    pub stack: u32,
    pub thread: Pid,
    /// The sample's, by which generated code is named.
    pub time: Time,
    /// For a wait, the end of this part of it.
    pub end: Time,
    pub weight: u64,
    /// With its thread, this tells one wait from another.
    pub since: Time,
    /// These two are as in a [`crate::profile::Moment`].
    pub length: u64,
    pub follows: bool,
}

impl Taken {
    /// Of a sample that has no length.
    pub fn of(&Sample { tid: thread, time, weight, .. }: &Sample, stack: usize) -> Self {
        Self {
            stack: stack as u32,
            thread,
            time,
            end: time,
            weight,
            since: time,
            length: 0,
            follows: false,
        }
    }

    /// Of the part of a wait that it is of.
    pub fn start(&self) -> Time {
        Time(self.end.0.saturating_sub(self.length.min(self.weight)))
    }

    /// Each bit of it takes room in a file. That of a wait for a lock keeps its milliseconds, which say who
    /// blocked first, and that of a brief one only has to give a count.
    pub fn stored_length(&self, is_of_lock: bool) -> u64 {
        let microseconds = self.length / 1000;
        let bits = u64::BITS - microseconds.leading_zeros();
        let spare_bits = match bits {
            ..=BRIEF_BITS => bits.saturating_sub(4),
            _ if self.length == self.weight => return 0,
            _ if is_of_lock => (bits - 7).min(10),
            _ => bits - 7,
        };
        let step = 1 << spare_bits;
        ((microseconds + step / 2) / step * step * 1000).max(self.length.min(1))
    }

    /// How many waits like it.
    pub fn stands_for(&self) -> f64 {
        (self.weight as f64 / self.length.max(1) as f64).max(1.0)
    }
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

    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }

    /// One that has been taken back weighs nothing.
    pub fn as_slice(&self) -> &[Taken] {
        &self.all
    }
}
