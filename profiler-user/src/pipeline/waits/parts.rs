//! The waits that were seen before their end, so that each part of one is counted once.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;

use crate::model::{GoLabelBytes, Sample, Time, UserFrame, Wait, WaitId, WaitStage, WaitState};
use crate::pipeline::waiting::LONGEST_WAIT;

/// A sleep of this long is idle, and so is one of this share of a shorter recording.
const ALWAYS_IDLE: Duration = Duration::from_secs(10);
const IDLE_SHARE: f64 = 0.8;

/// In nanoseconds. It grows while the wait lasts, also for the windows that have its earlier parts.
pub type Length = Rc<Cell<u64>>;

#[derive(Default)]
struct Parked {
    length: Length,
    /// Of its sleep, and of the rest.
    counted: [u64; 2],
    /// Its frames, and whether they reach their root.
    stack: Option<(Vec<UserFrame>, bool)>,
    go_labels: Option<GoLabelBytes>,
    is_in_transaction: bool,
    has_been_read: bool,
    /// The first listing that lacked it. Its last sample may still be on its way.
    missed: Option<Time>,
}

#[derive(Default)]
pub struct Waits {
    parked: HashMap<WaitId, Parked>,
    /// When sampling began and stopped.
    start: Time,
    pub end: Option<Time>,
    /// A stack lacked its runtime's frames, and a second reading may have them.
    pub wants_second_look: bool,
}

/// What a sample adds to a wait's sleep, or to its wait for a CPU.
pub struct Part {
    pub state: WaitState,
    pub weight: u64,
    /// Where it ends for now, how long it has been by then, and whether it goes on.
    pub end: Time,
    pub length: u64,
    pub goes_on: bool,
    /// Of the whole wait. Absent unless it is a sleep that may turn out to be idle.
    pub sleep: Option<Length>,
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
    pub fn listed(&mut self, waits: impl Iterator<Item = WaitId>, drained: Time) {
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
            end < if matches!(wait.stage, WaitStage::Short { .. }) {
                sample.time
            } else {
                wait.since
            }
        })
    }

    fn of(&mut self, sample: &Sample) -> Option<&mut Parked> {
        self.parked.get_mut(&(sample.tid, sample.wait?.since))
    }

    /// The sample of a wait's end has the same stack, and may come when its process can no longer be read.
    pub fn known_stack(&mut self, sample: &Sample) -> Option<&(Vec<UserFrame>, bool)> {
        self.of(sample)?.stack.as_ref().filter(|(_, is_whole)| *is_whole || sample.is_parked())
    }

    /// A parked thread's are read once, with its stack.
    pub fn go_labels<'a>(&'a mut self, sample: &'a Sample) -> Option<&'a GoLabelBytes> {
        let Some(parked) = self.of(sample) else { return sample.go_labels.as_ref() };
        parked.go_labels = sample.go_labels.clone().or(parked.go_labels.take());
        parked.go_labels.as_ref()
    }

    /// So is its title.
    pub fn is_in_transaction(&mut self, sample: &Sample) -> bool {
        self.of(sample).is_some_and(|parked| {
            parked.is_in_transaction |= sample.is_in_transaction;
            parked.is_in_transaction
        })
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
    pub fn count(&mut self, sample: &Sample, wait: Wait) -> [Part; 2] {
        let until = self.end.map_or(sample.time, |end| end.min(sample.time));
        let (length, is_cut) = (until.since(wait.since).as_nanos() as u64, until < sample.time);
        let runnable = match wait.state {
            WaitState::Runnable => length,
            _ => {
                wait.runnable.saturating_sub(sample.time.since(until).as_nanos() as u64).min(length)
            }
        };
        let (lengths, may_be_idle) =
            ([length - runnable, runnable], length >= self.idle_after(until));
        let (weights, sleep) = match (wait.stage, self.of(sample)) {
            (WaitStage::Short { weights, .. }, _) => (weights, None),
            (_, None) => (lengths, may_be_idle.then(|| Rc::new(length.into()))),
            (_, Some(parked)) => {
                parked.length.update(|known| known.max(length));
                let left = length.saturating_sub(parked.counted.iter().sum());
                let slept = lengths[0].saturating_sub(parked.counted[0]).min(left);
                let added = [slept, left - slept];
                parked.counted = [0, 1].map(|part| parked.counted[part] + added[part]);
                (added, Some(parked.length.clone()))
            }
        };
        let (is_unended, first) = (sample.is_parked() || is_cut, usize::from(lengths[0] == 0));
        [(0, wait.state, Time(until.0 - runnable)), (1, WaitState::Runnable, until)].map(
            |(part, state, end)| Part {
                state,
                weight: weights[part],
                end,
                length: lengths[part].saturating_add(if part == first { wait.earlier } else { 0 }),
                goes_on: is_unended && end == until,
                sleep: sleep.clone().filter(|_| state == WaitState::Sleeping),
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use WaitStage::{Parked, Short, Whole};

    use super::*;
    use crate::model::Pid;

    const SINCE: Time = Time(100);

    /// Of a sleep which began at [`SINCE`].
    fn parts(waits: &mut Waits, stage: WaitStage, time: u64, runnable: u64) -> [Part; 2] {
        let wait = Wait {
            since: SINCE,
            runnable,
            is_throttled: false,
            earlier: 0,
            state: WaitState::Sleeping,
            stage,
            creators_stack: None,
        };
        waits.count(&Sample { time: Time(time), wait: Some(wait), ..Sample::default() }, wait)
    }

    /// The sleeping and the runnable time that a sample adds.
    fn count(waits: &mut Waits, stage: WaitStage, time: u64, runnable: u64) -> [u64; 2] {
        parts(waits, stage, time, runnable).map(|part| part.weight)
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
        assert_eq!(count(&mut waits, Parked, 570, 20), [250, 20]);
        assert_eq!(count(&mut waits, Whole, 600, 50), [0, 30]);
        assert_eq!(count(&mut waits, Parked, 400, 0), [0, 0]);
    }

    #[test]
    fn a_length_is_the_waits_own_whatever_it_weighs() {
        let short = Short { weights: [1000, 3], is_coarse: false };
        let [sleep, _] = parts(&mut Waits::default(), short, 110, 3);
        assert_eq!((sleep.weight, sleep.length, sleep.end), (1000, 7, Time(107)));
        let mut waits = listed();
        assert!(parts(&mut waits, Parked, 300, 0)[0].goes_on);
        let [sleep, _] = parts(&mut waits, Whole, 600, 50);
        assert_eq!((sleep.weight, sleep.length, sleep.goes_on), (250, 450, false));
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
