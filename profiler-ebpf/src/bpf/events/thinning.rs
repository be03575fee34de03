//! Chooses which of a flood of amounts get a stack, so that the weights add up to the truth.
//!
//! An amount as large as the threshold is always kept, with its own weight. The smaller ones are laid
//! end to end and cut into strata of one threshold each, and a random point in each stratum picks the
//! amount that stands for it. The threshold follows the budget, and never the amount at hand.

use aya_ebpf::helpers::bpf_get_prandom_u32;
use profiler_common::STACKS_IN_A_PERIOD;

use crate::bpf::settings::setting;

/// How many stacks over or under the budget it takes to double or halve the threshold.
const SLACK: u64 = 32;
/// A threshold is a power of two, up to this one: a second, or a GiB.
const HIGHEST: u64 = 30;
const STRATUM_BITS: u64 = 32;

/// One CPU's threshold for one event. The lowest is 2 to the power of `LOWEST`. The budget is at least
/// `FEWEST` stacks a second, whatever the frequency.
#[repr(C)]
pub struct Threshold<const LOWEST: u64, const FEWEST: u64> {
    /// The time up to which the budget has been spent.
    spent_until: u64,
    doublings: u64,
}

impl<const LOWEST: u64, const FEWEST: u64> Threshold<LOWEST, FEWEST> {
    #[inline(always)]
    pub fn exponent(&self) -> u64 {
        LOWEST + self.doublings
    }

    /// Lowers it by the budget that has gone unused.
    #[inline(always)]
    pub fn relax(&mut self, now: u64) {
        let slack = SLACK * Self::cost();
        let unused = now.saturating_sub(self.spent_until);
        if unused > 2 * slack {
            let halvings = unused.checked_div(slack).unwrap_or(0) - 1;
            self.doublings = self.doublings.saturating_sub(halvings);
            self.spent_until = now - slack;
        }
    }

    /// For a stack that is taken.
    #[inline(always)]
    pub fn spend(&mut self, now: u64) {
        self.spent_until += Self::cost();
        if self.spent_until > now {
            self.doublings = (self.doublings + 1).min(HIGHEST - LOWEST);
            self.spent_until = now.saturating_sub(SLACK * Self::cost());
        }
    }

    #[inline(always)]
    fn cost() -> u64 {
        (setting!(period_ns) / STACKS_IN_A_PERIOD).min(1_000_000_000 / FEWEST)
    }
}

/// In fractions of a stratum, so that a change of the threshold biases nothing.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stratum {
    filled: u64,
    point: u64,
}

impl Stratum {
    #[inline(always)]
    pub fn new() -> Self {
        // SAFETY: the helper takes no arguments.
        Self { filled: 0, point: unsafe { bpf_get_prandom_u32() }.into() }
    }

    /// The weight for an amount that is less than the threshold. It is mostly 0.
    #[inline(always)]
    pub fn weigh(&mut self, amount: u64, exponent: u64) -> u64 {
        let mut step = amount << (STRATUM_BITS - exponent);
        let mut points = u64::from(self.point.wrapping_sub(self.filled) < step);
        if (self.filled + step) >> STRATUM_BITS != 0 {
            step -= (1 << STRATUM_BITS) - self.filled;
            *self = Self::new();
            points += u64::from(self.point < step);
        }
        self.filled += step;
        points << exponent
    }
}
