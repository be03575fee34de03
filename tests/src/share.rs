//! Judging how much of a workload's CPU time is in the right place.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

/// In the message of the one kind of failure that `cargo xtask test` repeats.
pub const TOTAL_IS_OFF: &str = "the total of the samples disagrees with the CPU time";
/// The usual bounds of a share.
pub const ALL_OF_IT: RangeInclusive<f64> = 0.95..=1.10;

/// A share can be wrong in three ways. The timer can meet a thread too often or too seldom, or skip ticks that the
/// profile counts, and that spoils only one measurement. Samples can be missing with nothing said, or
/// lack the right stack or label, and those are nsprof's faults however rarely they happen.
pub struct Share {
    /// The time of the samples that are in the right place.
    pub found: Duration,
    /// The time of all that were taken of the same work, right or wrong.
    pub sampled: Duration,
    /// By the workload's own CPU clock.
    pub burned: Duration,
}

impl Share {
    #[track_caller]
    pub fn assert_within(&self, bounds: RangeInclusive<f64>, what: &str, evidence: impl Display) {
        self.assert_within_given((Duration::from_millis(1), 0), bounds, what, evidence);
    }

    /// The message has [`TOTAL_IS_OFF`] only if the share is within bounds among the samples that
    /// were taken, and any shortfall is made up by chance and `skipped`: the ticks that the profile
    /// says never came. The bounds are the same either way.
    #[track_caller]
    pub fn assert_within_given(
        &self,
        (period, skipped): (Duration, u32),
        bounds: RangeInclusive<f64>,
        what: &str,
        evidence: impl Display,
    ) {
        let Self { found, sampled, burned } = self;
        let share = found.div_duration_f64(*burned);
        if bounds.contains(&share) {
            return;
        }
        // A thread that shares its CPU meets the timer by chance. Alone it meets every tick.
        let chance = period.mul_f64(burned.div_duration_f64(period).sqrt());
        let cause = if !bounds.contains(&found.div_duration_f64(*sampled)) {
            "samples are misplaced"
        } else if (*found + period * skipped + chance).div_duration_f64(*burned) < *bounds.start() {
            "samples are missing, and nothing counts them"
        } else {
            TOTAL_IS_OFF
        };
        panic!(
            "{cause}: {what} has {found:.1?}, {:.1}% of the {burned:.1?} burned, \
             and {sampled:.1?} was sampled, in\n{evidence}",
            100.0 * share
        );
    }
}
