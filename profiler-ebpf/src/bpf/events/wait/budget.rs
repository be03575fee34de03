//! Which waits get a stack.
//!
//! A CPU's threshold gives each thread the same rate of stacks, which is next to none when thousands
//! poll. So waits that are alike, by their program, place and length, also form a class with a small
//! budget of its own. A wait goes by the lower of the two thresholds, and no class spends another's.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

use super::super::thinning::{Budget, Pace, Stratum, Threshold};
use super::threads::Thread;
use crate::bpf::memory::opaque;
use crate::bpf::settings::setting;

/// Exponents of 2, in nanoseconds. Thresholds run from a quarter of a millisecond to a minute.
const LOWEST: u64 = 18;
const HIGHEST: u64 = 36;
/// A sleep of a millisecond is worth the reading of its place, and from 34 ms each octave is a class.
const PLACED: u64 = 20;
const LONG: u64 = 25;

const CLASS_BITS: u32 = 12;
/// In periods of the clock, what a stack costs a class of long waits and of others, while all can have theirs.
const PERIODS_OF_A_LONG_WAIT: u64 = 2;
const PERIODS_OF_A_SHORT_WAIT: u64 = 8;
const CLASS_SLACK: u64 = 8;
/// Busy classes take hundreds of stacks to find their thresholds, and a quiet one must not pay for those.
const SLACK_OF_ALL: u64 = 512;
pub const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

#[repr(C)]
pub struct CpuBudget {
    threshold: Threshold<LOWEST, HIGHEST, 1>,
    /// It doubles what classes pay for a stack, so that together they take half of the CPU's at most.
    classes: Pace,
}

/// The CPUs share it. A race only costs or saves a stack.
#[repr(C)]
struct Class {
    key: u64,
    pace: Pace,
    stratum: Stratum,
}

#[map]
static CLASSES: Array<Class> = Array::with_max_entries(1 << CLASS_BITS, 0);

/// What a part of a wait stands for.
#[repr(C)]
pub struct Choice {
    /// It is 0 for a part that gets no stack.
    pub weight: u64,
    /// The threshold that it fell short of, or 0.
    pub threshold: u64,
    /// Not 0 if that threshold was the CPU's.
    pub is_coarse: u64,
}

impl CpuBudget {
    /// Leaves its choice in the thread. The place is read only for a sleep that is long enough.
    #[inline(always)]
    pub fn choose(
        &mut self,
        thread: &mut Thread,
        (length, now): (u64, u64),
        place: impl FnOnce(&mut Thread) -> u64,
    ) -> Option<()> {
        self.threshold.relax(now);
        thread.choice.keep_whole(length);
        if length >> opaque(&self.threshold.exponent()) == 0 {
            let place = if length >> PLACED == 0 { 0 } else { place(thread) };
            self.thin(thread, (length, now), opaque(&place))?;
        }
        if opaque(&thread.choice.weight) != 0 {
            self.threshold.spend(now);
        }
        Some(())
    }

    #[inline(always)]
    fn thin(&mut self, thread: &mut Thread, (length, now): (u64, u64), place: u64) -> Option<()> {
        let together =
            Budget { cost: setting!(period_ns) / 2, slack: SLACK_OF_ALL, most_doublings: 10 };
        self.classes.relax(now, together);
        let lowest = opaque(&lowest_exponent(length));
        let periods = if lowest < LONG { PERIODS_OF_A_SHORT_WAIT } else { PERIODS_OF_A_LONG_WAIT };
        let cost = (setting!(period_ns) * opaque(&periods)) << self.classes.doublings;
        let budget = Budget { cost, slack: CLASS_SLACK, most_doublings: HIGHEST - lowest };
        let class = Class::of((thread.program ^ place).wrapping_add(lowest).wrapping_mul(SCATTER))?;
        class.pace.relax(now, budget);

        let (own, coarse) = (lowest + opaque(&class.pace.doublings), self.threshold.exponent());
        let choice = &mut thread.choice;
        if own >= coarse {
            (choice.threshold, choice.is_coarse) = (1 << coarse, 1);
            choice.weight = thread.stratum.weigh(length, coarse);
        } else if length >> own == 0 {
            (choice.threshold, choice.weight) = (1 << own, class.stratum.weigh(length, own));
        }
        if opaque(&choice.weight) != 0 {
            class.pace.spend(now, budget);
            if opaque(&choice.is_coarse) == 0 {
                self.classes.spend(now, together);
            }
        }
        Some(())
    }
}

impl Choice {
    #[inline(always)]
    pub fn keep_whole(&mut self, length: u64) {
        (self.weight, self.threshold, self.is_coarse) = (length, opaque(&0), opaque(&0));
    }
}

/// Of the threshold of a wait's class, at which all of its waits but the shortest are kept.
#[inline(always)]
fn lowest_exponent(length: u64) -> u64 {
    if length >> LONG == 0 {
        return if length >> PLACED == 0 { LOWEST } else { PLACED };
    }
    // It counts without a branch, each of which the verifier would follow.
    let reaches = |exponent: u64| ((1u64 << exponent) - 1).wrapping_sub(opaque(&length)) >> 63;
    (LONG + 1..HIGHEST).fold(LONG, |sum, exponent| opaque(&sum) + reaches(exponent))
}

impl Class {
    /// A new one takes whichever of two slots has gone unused for longer.
    #[inline(always)]
    fn of(key: u64) -> Option<&'static mut Self> {
        let index = (key >> (64 - CLASS_BITS)) as u32;
        let (one, other) = (CLASSES.get_ptr_mut(index)?, CLASSES.get_ptr_mut(index ^ 1)?);
        // SAFETY: the two are different map values, and any words are a valid `Class`.
        let (one, other) = unsafe { (&mut *one, &mut *other) };
        if one.key == key {
            return Some(one);
        }
        if other.key == key {
            return Some(other);
        }
        let class = if one.pace.spent_until <= other.pace.spent_until { one } else { other };
        (class.key, class.pace.doublings, class.stratum) = (key, opaque(&0), Stratum::new());
        class.pace.spent_until = opaque(&0);
        Some(class)
    }
}
