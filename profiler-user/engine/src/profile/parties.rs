//! The other threads that have a part in a wait: whoever ended it, and whoever held its lock.
//!
//! A party is labels and a stack, as a sample is, with no value. It stands in a field of our own, so
//! other tools see the waits alone.

use std::ops::Range;

use super::{Parsed, proto};

/// The label of a holder in a deadlock: the id of the thread that it waits for in turn.
pub const DEADLOCKED_WITH: &str = "deadlocked_with";
/// The label, always `true`, of a holder that nothing has proven to be one.
pub const SUSPECTED: &str = "suspected";

/// Numbers in a profile's list of parties, from 1. Where there is none, it is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Parties {
    pub waker: u32,
    /// With what it was doing meanwhile.
    pub holder: u32,
}

#[derive(Clone)]
pub struct Party {
    pub labels: Vec<proto::Label>,
    pub(super) stack: Range<u32>,
}

impl Parsed {
    /// Its labels, and the positions of its locations from the leaf.
    pub fn party(&self, number: u32) -> Option<(&[proto::Label], &[u32])> {
        let Party { labels, stack } = self.parties.get((number as usize).checked_sub(1)?)?;
        Some((labels, &self.stacks[stack.start as usize..stack.end as usize]))
    }
}
