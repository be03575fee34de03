//! The waits that were seen before their end, so that each part of one is counted once.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;

use super::waiting::LONGEST_WAIT;
use crate::model::{GoLabelBytes, Pid, Sample, Time, UserFrame, Wait, WaitStage, WaitState};

/// A sleep of this long is idle, and so is one of this share of a shorter recording.
const ALWAYS_IDLE: Duration = Duration::from_secs(10);
const IDLE_SHARE: f64 = 0.8;

/// In nanoseconds. It grows while the wait lasts, also for the windows that have its earlier parts.
pub type Length = Rc<Cell<u64>>;

#[derive(Default)]
struct Parked {
    length: Length,
    counted: u64,
    counted_runnable: u64,
    /// When it was first seen to be waiting only for a CPU.
    woken: Option<Time>,
    /// Its frames, and whether they reach their root.
    stack: Option<(Vec<UserFrame>, bool)>,
    go_labels: Option<GoLabelBytes>,
    has_been_read: bool,
    /// The first listing that lacked it. Its last sample may still be on its way.
    missed: Option<Time>,
}

#[derive(Default)]
pub struct Waits {
    /// By thread, and the wait's beginning.
    parked: HashMap<(Pid, Time), Parked>,
    /// When sampling began and stopped.
    start: Time,
    pub end: Option<Time>,
    /// A stack lacked its runtime's frames, and a second reading may have them.
    pub wants_second_look: bool,
}

/// The part of a wait that a sample adds.
pub struct Parts {
    pub weights: [(WaitState, u64); 2],
    /// Absent for a wait that is too short to be idle.
    pub length: Option<Length>,
}

impl Waits {
    pub fn new(start: Time) -> Self {
        Self { start, ..Self::default() }
    }

    /// How many nanoseconds a sleep must have lasted by `now`, to be idle.
    pub fn idle_after(&self, now: Time) -> u64 {
        now.since(self.start).mul_f64(IDLE_SHARE).min(ALWAYS_IDLE).as_nanos() as u64
    }

    /// Takes in a listing of all parked threads. Every sample up to `drained` has arrived.
    pub fn listed(&mut self, waits: impl Iterator<Item = (Pid, Time)>, drained: Time) {
        let is_expected =
            |it: &mut Parked| *it.missed.get_or_insert(drained) + 2 * LONGEST_WAIT > drained;
        self.parked.retain(|_, parked| is_expected(parked));
        waits.for_each(|wait| self.parked.entry(wait).or_default().missed = None);
        let ended = self.parked.values_mut().filter(|parked| parked.missed.is_some());
        ended.for_each(|parked| parked.stack = None);
    }

    /// Whether a sample is of a wait that the recording has no part of.
    pub fn is_past_the_end(&self, sample: &Sample) -> bool {
        self.end.zip(sample.wait).is_some_and(|(end, wait)| {
            end < if wait.stage == WaitStage::Short { sample.time } else { wait.since }
        })
    }

    fn of(&mut self, sample: &Sample) -> Option<&mut Parked> {
        self.parked.get_mut(&(sample.tid, sample.wait?.since))
    }

    pub fn known_stack(&mut self, sample: &Sample) -> Option<&(Vec<UserFrame>, bool)> {
        self.of(sample).filter(|_| sample.is_parked())?.stack.as_ref()
    }

    /// A parked thread's are read once, with its stack.
    pub fn go_labels<'a>(&'a mut self, sample: &'a Sample) -> Option<&'a GoLabelBytes> {
        let Some(parked) = self.of(sample) else { return sample.go_labels.as_ref() };
        parked.go_labels = sample.go_labels.clone().or(parked.go_labels.take());
        parked.go_labels.as_ref()
    }

    /// Takes the stack that a sample has, and says whether to count it now. A runtime is often
    /// attached only because of a first reading.
    pub fn accept(
        &mut self,
        sample: &Sample,
        stack: (&[UserFrame], bool),
        lacks_frames: bool,
    ) -> bool {
        let Some(parked) = self.of(sample).filter(|_| sample.is_parked()) else { return true };
        let is_first = !std::mem::replace(&mut parked.has_been_read, true);
        if is_first && lacks_frames {
            self.wants_second_look = true;
            return false;
        }
        let has_memory = sample.user.iter().all(|user| !user.memory[0].bytes.is_empty());
        if stack.1 || (has_memory && !is_first) {
            parked.stack = Some((stack.0.to_vec(), stack.1));
        }
        true
    }

    /// What the sample adds to what has been counted of its wait. It is counted from now on.
    pub fn count(
        &mut self,
        sample: &Sample,
        Wait { since, runnable, state, stage, .. }: Wait,
    ) -> Parts {
        let until = self.end.map_or(sample.time, |end| end.min(sample.time));
        let mut length = until.since(since).as_nanos() as u64;
        let mut runnable = match state {
            WaitState::Runnable => length,
            _ => runnable.saturating_sub(sample.time.since(until).as_nanos() as u64).min(length),
        };
        let split = |all: u64, runnable| [(state, all - runnable), (WaitState::Runnable, runnable)];
        if stage == WaitStage::Short {
            let scaled =
                u128::from(runnable) * u128::from(sample.weight) / u128::from(length.max(1));
            return Parts { weights: split(sample.weight, scaled as u64), length: None };
        }
        let may_be_idle = length >= self.idle_after(until);
        let Some(parked) = self.of(sample) else {
            let weights = split(length, runnable);
            return Parts { weights, length: may_be_idle.then(|| Rc::new(length.into())) };
        };
        parked.length.update(|known| known.max(length));
        // When it was woken is known only once it runs, so the time before that is left until then.
        if stage == WaitStage::Woken && state != WaitState::Runnable {
            runnable = until.since(*parked.woken.get_or_insert(until)).as_nanos() as u64;
            length = parked.counted - parked.counted_runnable + runnable;
        }
        let added = length.saturating_sub(parked.counted);
        let runnable = runnable.saturating_sub(parked.counted_runnable).min(added);
        parked.counted += added;
        parked.counted_runnable += runnable;
        Parts { weights: split(added, runnable), length: Some(parked.length.clone()) }
    }
}

#[cfg(test)]
mod tests {
    use WaitStage::{Parked, Short, Whole, Woken};

    use super::*;

    const SINCE: Time = Time(100);

    /// The sleeping and the runnable time that a sample adds to a sleep which began at [`SINCE`].
    fn count(waits: &mut Waits, stage: WaitStage, time: u64, runnable: u64) -> [u64; 2] {
        let wait = Wait {
            since: SINCE,
            runnable,
            state: WaitState::Sleeping,
            stage,
            creators_stack: None,
        };
        let sample =
            Sample { time: Time(time), weight: 1000, wait: Some(wait), ..Sample::default() };
        waits.count(&sample, wait).weights.map(|(_, weight)| weight)
    }

    fn listed() -> Waits {
        let mut waits = Waits::default();
        waits.listed([(Pid(0), SINCE)].into_iter(), SINCE);
        waits
    }

    /// A worker's reading of a thread can come after the sample of its waking.
    #[test]
    fn each_part_counts_once_in_any_order() {
        let mut waits = listed();
        assert_eq!(count(&mut waits, Parked, 300, 0), [200, 0]);
        assert_eq!(count(&mut waits, Whole, 600, 50), [250, 50]);
        assert_eq!(count(&mut waits, Parked, 400, 0), [0, 0]);
    }

    /// Between two listings, a thread that has been woken may have slept or waited for a CPU.
    #[test]
    fn time_of_an_unknown_state_is_left_until_the_end() {
        let mut waits = listed();
        assert_eq!(count(&mut waits, Parked, 300, 0), [200, 0]);
        assert_eq!(count(&mut waits, Woken, 400, 0), [0, 0]);
        assert_eq!(count(&mut waits, Woken, 500, 0), [0, 100]);
        assert_eq!(count(&mut waits, Whole, 600, 230), [70, 130]);
    }

    #[test]
    fn a_short_wait_shares_its_weight_between_its_states() {
        assert_eq!(count(&mut Waits::default(), Short, 110, 3), [700, 300]);
    }

    #[test]
    fn nothing_counts_past_the_end() {
        let mut waits = Waits { end: Some(Time(500)), ..listed() };
        assert_eq!(count(&mut waits, Whole, 600, 130), [370, 30]);
    }

    /// The sample of a thread that a listing lacks may still be waiting for a file.
    #[test]
    fn an_ended_wait_is_forgotten_only_later() {
        let mut waits = listed();
        let later = |seconds| SINCE + Duration::from_secs(seconds);
        for (seconds, remembered) in [(60, 1), (65, 1), (71, 0)] {
            waits.listed([].into_iter(), later(seconds));
            assert_eq!(waits.parked.len(), remembered);
        }
    }
}
