//! Each thread's samples in the order of time.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::Shown;
use super::located::Located;
use crate::model::EventKind;
use crate::profile::{APP, Measure, Parsed, Sample};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Thread {
    pub pid: u32,
    /// The process's id, in a profile that has no thread's.
    pub tid: u32,
    pub process: String,
    pub name: String,
}

pub struct Stretch {
    pub stack: usize,
    /// Nanoseconds since 1970.
    pub end: i64,
    pub value: i64,
    pub is_wait: bool,
}

#[derive(Default)]
pub struct Tracks {
    pub threads: IndexMap<Thread, Vec<Stretch>, RandomState>,
    /// Frames, root first.
    pub stacks: IndexSet<Box<[u32]>, RandomState>,
    /// The CPU's, in nanoseconds.
    pub period: Option<i64>,
}

impl Tracks {
    /// A track of time has both what its thread ran and what it waited.
    pub fn is_of_time(measure: &Measure) -> bool {
        [EventKind::Cpu.into(), EventKind::Wait.into(), Measure::wall()].contains(measure)
    }

    /// Without moments, a thread's stacks follow each other from the profile's start.
    pub(super) fn add(
        &mut self,
        profile: &Parsed,
        located: &Located,
        shown: &[Shown],
        measure: &Measure,
    ) {
        let is_of_time = Self::is_of_time(measure);
        if profile.period_measure == EventKind::Cpu.into() {
            self.period = self.period.or(Some(profile.period).filter(|&period| period > 0));
        }
        let (mut tracks, mut reached) = (vec![None; profile.label_sets.len()], HashMap::default());
        let mut add = |sample: &Sample, end: Option<i64>, value: i64, is_wait| {
            let set = sample.label_set as usize;
            let track = *tracks[set].get_or_insert_with(|| self.track(profile, set));
            let stack =
                self.stacks.insert_full(located.shown(profile.stack(sample)).rev().collect()).0;
            let reached = reached.entry(track).or_insert(profile.start);
            *reached = reached.saturating_add(if is_of_time { value } else { 0 });
            self.threads[track].push(Stretch {
                stack,
                end: end.unwrap_or(*reached),
                value,
                is_wait,
            });
        };
        for moment in &profile.moments {
            if is_of_time != (moment.event == EventKind::Memory) {
                let (weight, is_wait) = (moment.weight as i64, moment.event == EventKind::Wait);
                add(&profile.samples[moment.sample], Some(moment.time), weight, is_wait);
            }
        }
        if !profile.moments.is_empty() {
            return;
        }
        if !is_of_time {
            return shown.iter().for_each(|it| add(it.sample, None, it.value, false));
        }
        for event in [EventKind::Cpu, EventKind::Wait] {
            let Some(column) = profile.column(&event.into()) else { continue };
            for sample in profile.samples.iter().filter(|it| profile.values(it)[column] > 0) {
                add(sample, None, profile.values(sample)[column], event == EventKind::Wait);
            }
        }
    }

    fn track(&mut self, profile: &Parsed, set: usize) -> usize {
        let label = |key| profile.label(&profile.label_sets[set], key);
        let pid = label("pid").parse().unwrap_or(0);
        let process = format!("{} {}", label("comm"), label(APP)).trim().to_owned();
        let thread = Thread {
            pid,
            tid: label("tid").parse().unwrap_or(pid),
            process,
            name: label("thread"),
        };
        let entry = self.threads.entry(thread);
        let index = entry.index();
        entry.or_default();
        index
    }
}
