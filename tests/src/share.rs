//! Judging how much of a workload's CPU time is in the right place.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use crate::steal;

/// In the message of the one kind of failure that `cargo xtask test` repeats.
pub const TOTAL_IS_OFF: &str = "the total of the samples disagrees with the CPU time";
/// The usual bounds of a share.
pub const ALL_OF_IT: RangeInclusive<f64> = 0.95..=1.10;

/// A share can be wrong in two ways. The timer and the CPU clock can disagree, as when a hypervisor
/// pauses the machine, and that spoils only one measurement. Or the samples are there and lack the
/// right stack or label, which is nsprof's fault however rarely it happens.
pub struct Share {
    /// The time of the samples that are in the right place.
    pub found: Duration,
    /// The time of all that were taken of the same work, right or wrong.
    pub sampled: Duration,
    /// By the workload's own CPU clock.
    pub burned: Duration,
}

impl Share {
    /// The message has [`TOTAL_IS_OFF`] only if the share is within bounds among the samples that
    /// were taken, so that nothing but their total can be to blame.
    #[track_caller]
    pub fn assert_within(&self, bounds: RangeInclusive<f64>, what: &str, evidence: impl Display) {
        let Self { found, sampled, burned } = self;
        let share = found.div_duration_f64(*burned);
        let only_the_total_is_off = bounds.contains(&found.div_duration_f64(*sampled));
        // Short pauses add samples. Long ones swallow ticks, and the CPU clock leaves out only most of them.
        let allowance = if only_the_total_is_off { steal::allowance() } else { 0.0 };
        let (low, high) = bounds.into_inner();
        if (low * (1.0 - allowance / 2.0)..=high * (1.0 + allowance)).contains(&share) {
            return;
        }
        let cause = if only_the_total_is_off { TOTAL_IS_OFF } else { "samples are misplaced" };
        panic!(
            "{cause}: {what} has {found:.1?}, {:.1}% of the {burned:.1?} burned, \
             and {sampled:.1?} was sampled, in\n{evidence}",
            100.0 * share
        );
    }
}
