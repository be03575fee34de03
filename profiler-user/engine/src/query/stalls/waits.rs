//! The waits that are stalls: those of a thread with work to do, by their own lengths.

use super::held::Path;
use super::{Stall, Stalls};
use crate::model::EventKind;
use crate::profile::{Moment, Parsed};
use crate::query::located::Located;
use crate::query::{Activity, Frames};

/// At one place. A poller's further pauses are only counted, so that they crowd out no other stall.
const MOST_PAUSES: usize = 1000;
/// Two parts of one wait agree on its start within this many nanoseconds, and a fiftieth of its length.
const ROUNDING: u64 = 3_000_000;

impl Stalls {
    pub(super) fn add_waits(
        &mut self,
        profile: &Parsed,
        moments: &[Moment],
        (located, frames): (&Located, &Frames),
    ) {
        let mut samples = vec![None; profile.rows()];
        profile.samples.iter().for_each(|sample| samples[sample.row as usize] = Some(sample));
        let mut owners = vec![None; profile.label_sets.len()];
        for moment in moments.iter().filter(|it| it.event == EventKind::Wait) {
            let (thread, nanoseconds) = (moment.thread, moment.length.cast_signed());
            let sample = samples[moment.sample as usize].filter(|_| nanoseconds >= self.shortest);
            let Some(sample) = sample else { continue };
            let set = sample.label_set as usize;
            let (activity, (process, labels)) = owners[set]
                .get_or_insert_with(|| {
                    (Activity::of(profile, &profile.label_sets[set]), self.owner(profile, set))
                })
                .clone();
            if activity > Activity::Paused {
                continue;
            }
            let path = Path::of(located.shown(profile.stack(sample)).rev().collect(), frames);
            let ((stack, place), count) = (path.whole(frames), moment.ended_waits().max(1.0));
            let (start, total) =
                (moment.time.saturating_sub(nanoseconds), (count * nanoseconds as f64) as i64);
            let stall =
                Stall { start, nanoseconds, thread, labels, stack, place, activity, count, total };
            let is_another = |it: &Stall| it.start.abs_diff(start) > ROUNDING + moment.length / 50;
            if let Some(earlier) = self.going_on.remove(&(process, thread)).filter(is_another) {
                self.keep_wait(process, earlier);
            }
            match moment.follows {
                true => _ = self.going_on.insert((process, thread), stall),
                false => self.keep_wait(process, stall),
            }
        }
    }

    fn keep_wait(&mut self, process: u32, mut stall: Stall) {
        if stall.activity == Activity::Paused {
            let (listed, last) = self.pauses.entry((process, stall.place.clone())).or_default();
            if *listed >= MOST_PAUSES {
                let last = &mut self.all[*last];
                if stall.nanoseconds > last.nanoseconds {
                    std::mem::swap(last, &mut stall);
                }
                last.count += stall.count;
                last.total = last.total.saturating_add(stall.total);
                return;
            }
            (*listed, *last) = (*listed + 1, self.all.len());
        }
        self.keep(vec![stall]);
    }

    /// A pause that never ends is a thread that is not used.
    pub(super) fn end_waits(&mut self) {
        let unended = std::mem::take(&mut self.going_on).into_values();
        self.keep(unended.filter(|it| it.activity == Activity::Active).collect());
    }
}
