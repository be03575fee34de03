//! When a name that was read from memory is proven for a sample.
//!
//! Memory is read after the sample, and by then code may have been freed and other code put in its
//! place. So the sample has to lie between two sightings of that code, or to have stamped it.

use std::cell::Cell;

use crate::model::Time;

/// The times at which one compilation has been seen at its address.
#[derive(Clone)]
pub struct Sightings {
    /// When the first reading that saw it ended, and when the last one began.
    first: Time,
    last: Cell<Time>,
    pub is_gone: Cell<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Proven,
    /// The sample stamped other code.
    Refuted,
    /// The code has not been seen since the sample.
    NotYet,
    /// It was first seen after the sample, so only the runtime's own evidence can speak for it.
    TooLate,
}

impl Sightings {
    pub fn new(began: Time, ended: Time) -> Self {
        Self { first: ended, last: began.into(), is_gone: false.into() }
    }

    /// A reading that began at this time has seen the code again.
    pub fn extend_to(&self, began: Time) {
        self.last.set(began);
    }

    /// `stamp` says whether the sample's stamp is of this code, if it has one.
    #[inline]
    pub fn prove(&self, time: Time, stamp: impl FnOnce() -> Option<bool>) -> Proof {
        if (self.first..=self.last.get()).contains(&time) {
            return Proof::Proven;
        }
        match stamp() {
            Some(true) => Proof::Proven,
            Some(false) => Proof::Refuted,
            None if self.last.get() < time => Proof::NotYet,
            None => Proof::TooLate,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One sighting proves nothing by itself, not even for a sample that was taken during it.
    #[test]
    fn a_sample_needs_a_stamp_or_a_sighting_on_each_side() {
        let sightings = Sightings::new(Time(10), Time(20));
        let unstamped = || [5, 15, 25, 35].map(|time| sightings.prove(Time(time), || None));
        assert_eq!(unstamped(), [Proof::TooLate, Proof::NotYet, Proof::NotYet, Proof::NotYet]);
        sightings.extend_to(Time(30));
        assert_eq!(unstamped(), [Proof::TooLate, Proof::TooLate, Proof::Proven, Proof::NotYet]);
        assert_eq!(sightings.prove(Time(5), || Some(true)), Proof::Proven);
        assert_eq!(sightings.prove(Time(35), || Some(false)), Proof::Refuted);
    }
}
