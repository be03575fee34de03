//! Whether a thread has rested between two of its CPU samples.

use std::time::Duration;

use foldhash::HashMap;

use crate::abi::Scheduled;
use crate::model::{Pid, Sample, Time};

/// Sleeps of up to a quarter of the time awake are no rest: a garbage collector's threads meet so.
const AWAKE_FOR_EACH_SLEPT: u64 = 4;
/// In nanoseconds, how much of that can be saved up for one sleep.
const MOST_SAVED: u64 = 4_000_000;
const REMEMBERED: Duration = Duration::from_secs(4);

struct Last {
    time: Time,
    scheduled: Scheduled,
    saved: u64,
}

#[derive(Default)]
pub struct Rests(HashMap<Pid, Last>);

impl Rests {
    /// Whether the thread has had work to do ever since its last CPU sample.
    pub fn follows(&mut self, &Sample { tid, time, scheduled, .. }: &Sample) -> bool {
        let Some(scheduled) = scheduled else { return false };
        let saved = self.0.get(&tid).and_then(|last| {
            let awake = scheduled.awake.checked_sub(last.scheduled.awake)?;
            let slept = match scheduled.sleeps.checked_sub(last.scheduled.sleeps)? {
                0 => 0,
                _ => (time.since(last.time).as_nanos() as u64).saturating_sub(awake),
            };
            (last.saved + awake / AWAKE_FOR_EACH_SLEPT).checked_sub(slept)
        });
        self.0.insert(tid, Last { time, scheduled, saved: saved.unwrap_or(0).min(MOST_SAVED) });
        saved.is_some()
    }

    pub fn forget_old(&mut self, now: Time) {
        self.0.retain(|_, last| now.since(last.time) < REMEMBERED);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is the milliseconds since the last sample, how many of them were awake, and the sleeps.
    fn follow(steps: &[(u64, u64, u64)]) -> Vec<bool> {
        let (mut rests, mut sample) = (Rests::default(), Sample::default());
        let mut scheduled = Scheduled { sleeps: 0, awake: 0 };
        let follows = steps.iter().map(|&(passed, awake, sleeps)| {
            (scheduled.awake, scheduled.sleeps) =
                (scheduled.awake + awake * 1_000_000, scheduled.sleeps + sleeps);
            (sample.time, sample.scheduled) =
                (sample.time + Duration::from_millis(passed), Some(scheduled));
            rests.follows(&sample)
        });
        follows.collect()
    }

    #[test]
    fn only_a_fair_share_of_sleep_is_a_rest() {
        let (first, unslept, collecting, serving) =
            ((0, 0, 0), (150, 20, 0), (52, 46, 9), (52, 30, 9));
        assert_eq!(follow(&[first, unslept, collecting, serving]), [false, true, true, false]);
    }

    /// A sleep counts the same, however often the thread is sampled.
    #[test]
    fn a_brief_sleep_is_no_rest_after_long_work() {
        let (work, pause) = ((1, 1, 0), (4, 1, 1));
        assert_eq!(follow(&[work, work, pause]).last(), Some(&false));
        assert_eq!(follow(&[&[work; 20][..], &[pause, pause]].concat())[20..], [true, false]);
    }
}
