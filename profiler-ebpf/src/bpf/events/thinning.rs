//! Chooses which of a flood of amounts get a stack, so that the weights add up to the truth.
//!
//! An amount as large as the threshold is always kept, with its own weight. The smaller ones are laid
//! end to end and cut into strata of one threshold each, and a random point in each stratum picks the
//! amount that stands for it. The threshold follows the budget, and never the amount at hand.

use aya_ebpf::helpers::bpf_get_prandom_u32;
use profiler_common::STACKS_IN_A_PERIOD;

use crate::bpf::settings::setting;

/// How many stacks over or under the budget it takes to double or halve a CPU's threshold.
const SLACK: u64 = 32;
/// No threshold may be higher than 2 to this power.
const STRATUM_BITS: u64 = 40;

/// A budget of stacks.
#[derive(Clone, Copy)]
pub struct Budget {
    /// The nanoseconds that pay for one stack.
    pub cost: u64,
    /// How many stacks over or under it lead to a doubling or a halving.
    pub slack: u64,
    pub most_doublings: u64,
}

/// How often something has had to double, so that a budget holds.
#[repr(C)]
pub struct Pace {
    /// The time up to which the budget has been spent.
    pub spent_until: u64,
    pub doublings: u64,
}

impl Pace {
    /// Halves by the budget that has gone unused.
    #[inline(always)]
    pub fn relax(&mut self, now: u64, budget: Budget) {
        let slack = budget.slack * budget.cost;
        let unused = now.saturating_sub(self.spent_until);
        if unused > 2 * slack {
            let halvings = unused.checked_div(slack).unwrap_or(0) - 1;
            self.doublings = self.doublings.saturating_sub(halvings);
            self.spent_until = now - slack;
        }
    }

    /// For a stack that is taken.
    #[inline(always)]
    pub fn spend(&mut self, now: u64, budget: Budget) {
        self.spent_until += budget.cost;
        if self.spent_until > now {
            self.doublings = (self.doublings + 1).min(budget.most_doublings);
            self.spent_until = now.saturating_sub(budget.slack * budget.cost);
        }
    }
}

/// One CPU's threshold for one event, from 2 to the power of `LOWEST` to that of `HIGHEST`. The budget
/// is at least `FEWEST` stacks a second, whatever the frequency.
#[repr(C)]
pub struct Threshold<const LOWEST: u64, const HIGHEST: u64, const FEWEST: u64>(Pace);

impl<const LOWEST: u64, const HIGHEST: u64, const FEWEST: u64> Threshold<LOWEST, HIGHEST, FEWEST> {
    #[inline(always)]
    pub fn exponent(&self) -> u64 {
        LOWEST + self.0.doublings
    }

    #[inline(always)]
    pub fn relax(&mut self, now: u64) {
        self.0.relax(now, Self::budget());
    }

    #[inline(always)]
    pub fn spend(&mut self, now: u64) {
        self.0.spend(now, Self::budget());
    }

    #[inline(always)]
    fn budget() -> Budget {
        let cost = (setting!(period_ns) / STACKS_IN_A_PERIOD).min(1_000_000_000 / FEWEST);
        Budget { cost, slack: SLACK, most_doublings: HIGHEST - LOWEST }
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
        let random = unsafe { bpf_get_prandom_u32() };
        Self { filled: 0, point: u64::from(random) << (STRATUM_BITS - u64::from(u32::BITS)) }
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
