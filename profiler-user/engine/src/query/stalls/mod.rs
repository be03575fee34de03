//! Each time that a thread with work to do was held in one place.
//!
//! A thread's CPU samples that [follow](crate::profile::Moment::follows) each other are a run, in
//! which it never rested. [`held`] finds the stalls in a run. Off a CPU, each long wait is one.

mod held;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use held::{Path, Tick};

use super::located::Located;
use super::{Activity, Frames};
use crate::model::EventKind;
use crate::profile::{Covered, Moment, Parsed};

/// Past this many, only longer ones are kept.
const MOST_STALLS: usize = 100_000;
/// Of a run that goes on. Its stalls so far are then taken out of it.
const MOST_TICKS: usize = 4096;
/// Those of them that may be the beginning of a stall.
const RECENT_TICKS: usize = 1024;
/// In nanoseconds, beyond two periods. The sample that one follows may be in a window that is gone.
const LONGEST_GAP: i64 = 2_000_000_000;

type Labels = Rc<BTreeMap<String, String>>;

pub struct Stall {
    /// Nanoseconds since 1970.
    pub start: i64,
    pub nanoseconds: i64,
    pub thread: u32,
    pub labels: Labels,
    /// What most of its samples share, root first.
    pub stack: Vec<u32>,
    /// The program's own frames in that, or else all of them. Innermost first.
    pub place: Vec<u32>,
    pub activity: Activity,
    /// How many it stands for, and their time. Of waits that are alike, only some are sampled or listed.
    pub count: f64,
    pub total: i64,
}

pub struct Stalls {
    /// In nanoseconds. It is more than was asked for if there were too many.
    pub shortest: i64,
    /// In the order of time, once all profiles are in.
    pub all: Vec<Stall>,
    /// The time that has its samples' times, and the longest period of its CPU samples, if any count.
    pub watched: Covered,
    pub period: i64,
    /// By host, process and thread.
    runs: HashMap<(u32, u32), Run>,
    processes: HashMap<[String; 2], u32>,
    /// By the same, each wait that has not ended.
    going_on: HashMap<(u32, u32), Stall>,
    /// By host, process and place: how many pauses are in `all`, and where the last is.
    pauses: HashMap<(u32, Vec<u32>), (usize, usize)>,
}

struct Run {
    labels: Labels,
    period: i64,
    ticks: Vec<Tick>,
}

impl Run {
    fn last(&self) -> i64 {
        self.ticks.last().map_or(0, |tick| tick.time)
    }

    fn goes_on_until(&self) -> i64 {
        self.last().saturating_add(LONGEST_GAP).saturating_add(self.period.saturating_mul(2))
    }

    fn stalls(&self, thread: u32, shortest: i64) -> Vec<Stall> {
        let stall = |it: held::Held| Stall {
            start: it.span.start,
            nanoseconds: it.span.end.saturating_sub(it.span.start),
            thread,
            labels: self.labels.clone(),
            stack: it.stack,
            place: it.place,
            activity: Activity::Active,
            count: 1.0,
            total: it.span.end.saturating_sub(it.span.start),
        };
        held::find(&self.ticks, self.period, shortest).into_iter().map(stall).collect()
    }

    /// Gives up the stalls that are over, and all that no later one can have. A long one is thinned.
    fn shorten(&mut self, thread: u32, shortest: i64) -> Vec<Stall> {
        let recent = self.ticks[self.ticks.len() - RECENT_TICKS].time;
        let mut stalls = self.stalls(thread, shortest);
        let over = stalls.partition_point(|it| it.start.saturating_add(it.nanoseconds) < recent);
        // A stall that is not yet long enough may have begun this early.
        let earliest = self.last().saturating_sub(shortest).min(recent);
        let first = stalls.get(over).map_or(earliest, |it| it.start.min(earliest));
        let ended = stalls[..over].last().map_or(i64::MIN, |it| it.start + it.nanoseconds);
        self.ticks.retain(|tick| tick.time >= first.max(ended));
        if self.ticks.len() > MOST_TICKS / 2 {
            let mut is_kept = [true, false].into_iter().cycle();
            self.ticks.retain(|tick| is_kept.next() == Some(true) || tick.time > recent);
        }
        stalls.truncate(over);
        stalls
    }
}

impl Stalls {
    pub(super) fn new(shortest: i64) -> Self {
        let (all, watched, period, runs, processes, going_on, pauses) = Default::default();
        Self { shortest, all, watched, period, runs, processes, going_on, pauses }
    }

    pub(super) fn add(
        &mut self,
        profile: &Parsed,
        code: (&Located, &Frames),
        [on_cpu, off_cpu]: [bool; 2],
    ) {
        let Some(moments) = &profile.moments else { return };
        self.watched.add(&profile.covered());
        if on_cpu && profile.column(&EventKind::Cpu.into()).is_some() {
            self.add_runs(profile, moments, code);
        }
        if off_cpu {
            self.add_waits(profile, moments, code);
        }
    }

    fn add_runs(
        &mut self,
        profile: &Parsed,
        moments: &[Moment],
        (located, frames): (&Located, &Frames),
    ) {
        self.period = self.period.max(profile.period);
        // Another host's profiles may begin again at an earlier time.
        let is_over =
            |run: &Run| run.goes_on_until() < profile.start || run.last() > profile.span().end;
        let over = Vec::from_iter(self.runs.extract_if(|_, run| is_over(run)));
        over.into_iter().for_each(|((_, thread), run)| self.end(thread, &run));

        let mut samples = vec![None; profile.rows()];
        profile.samples.iter().for_each(|sample| samples[sample.row as usize] = Some(sample));
        let (mut paths, mut owners) =
            (vec![None; profile.rows()], vec![None; profile.label_sets.len()]);
        // The thread whose last sample a filter took out.
        let mut interrupted = None;
        // Thread 0 is each CPU's idle task.
        for moment in moments.iter().filter(|it| it.event == EventKind::Cpu && it.thread != 0) {
            let (thread, time) = (moment.thread, moment.time);
            let Some(sample) = samples[moment.sample as usize] else {
                interrupted = Some(thread);
                continue;
            };
            let follows = interrupted.take() != Some(thread) && moment.follows;
            let set = sample.label_set as usize;
            let (process, labels) =
                owners[set].get_or_insert_with(|| self.owner(profile, set)).clone();
            let path = paths[moment.sample as usize].get_or_insert_with(|| {
                Rc::new(Path::of(located.shown(profile.stack(sample)).rev().collect(), frames))
            });
            let (tick, period) = (Tick { time, path: path.clone() }, moment.weight as i64);
            match self.runs.get_mut(&(process, thread)) {
                // A sample that had to wait for its program's tables can come a window late.
                Some(run) if time < run.last() => {}
                Some(run) if follows && time <= run.goes_on_until() => {
                    run.ticks.push(tick);
                    if run.ticks.len() >= MOST_TICKS {
                        let stalls = run.shorten(thread, self.shortest);
                        self.keep(stalls);
                    }
                }
                _ => {
                    let run = Run { labels, period, ticks: vec![tick] };
                    self.runs
                        .insert((process, thread), run)
                        .inspect(|ended| self.end(thread, ended));
                }
            }
        }
    }

    fn owner(&mut self, profile: &Parsed, set: usize) -> (u32, Labels) {
        let (set, next) = (&profile.label_sets[set], self.processes.len() as u32);
        let process = self.processes.entry(["node", "pid"].map(|key| profile.label(set, key)));
        let keys = set.iter().map(|label| profile.string(label.key));
        let labels = keys.map(|key| (key.to_owned(), profile.label(set, key)));
        (*process.or_insert(next), Rc::new(labels.collect()))
    }

    fn end(&mut self, thread: u32, run: &Run) {
        self.keep(run.stalls(thread, self.shortest));
    }

    fn keep(&mut self, stalls: Vec<Stall>) {
        self.all.extend(stalls);
        while self.all.len() > MOST_STALLS {
            self.shortest = self.shortest.saturating_mul(2);
            self.all.retain(|stall| stall.nanoseconds > self.shortest);
            self.pauses.clear();
        }
    }

    pub(super) fn finish(&mut self) {
        std::mem::take(&mut self.runs).iter().for_each(|(&(_, thread), run)| self.end(thread, run));
        self.end_waits();
        self.all.sort_by(|one, other| {
            (one.start, one.thread, &one.labels).cmp(&(other.start, other.thread, &other.labels))
        });
    }
}
