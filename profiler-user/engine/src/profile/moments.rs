//! When each part of a sample's value was taken, and on which thread.

use super::proto;
use crate::model::{EVENTS, EventKind};

const MILLISECOND: i64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Moment {
    /// A [`super::Sample::row`].
    pub sample: usize,
    pub event: EventKind,
    /// Nanoseconds since 1970. For a wait it is the end.
    pub time: i64,
    pub weight: u64,
}

impl proto::Times {
    /// Their times count from `start`.
    pub fn of(mut moments: Vec<Moment>, start: i64) -> Self {
        moments.sort_unstable_by_key(|it| (it.sample, it.time));
        let (mut times, mut sample) = (Self::default(), 0);
        for moment in moments {
            times
                .steps
                .push((moment.sample - std::mem::replace(&mut sample, moment.sample)) as u32);
            times.milliseconds.push(moment.time.saturating_sub(start) / MILLISECOND);
            times.events.push(moment.event as u32);
            times.weights.push(moment.weight);
        }
        times
    }

    /// They end at the first that is not of one of this many samples.
    pub fn moments(&self, start: i64, samples: usize) -> impl Iterator<Item = Moment> {
        self.steps.iter().enumerate().scan(0usize, move |sample, (at, &step)| {
            *sample = sample.checked_add(step as usize).filter(|&it| it < samples)?;
            Some(Moment {
                sample: *sample,
                event: EVENTS.get(*self.events.get(at)? as usize)?.kind,
                time: start.saturating_add(self.milliseconds.get(at)?.saturating_mul(MILLISECOND)),
                weight: *self.weights.get(at)?,
            })
        })
    }
}
