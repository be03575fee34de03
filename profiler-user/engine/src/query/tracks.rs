//! Each thread's samples in the order of time.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::{IndexMap, IndexSet};

use super::Shown;
use super::located::Located;
use crate::model::EventKind;
use crate::profile::{APP, Measure, Moment, Parsed, Sample};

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

    /// A thread's stacks that have no moments follow each other from the profile's start.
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
        let (mut tracks, mut reached) = (HashMap::default(), HashMap::default());
        let mut add = |sample: &Sample, moment: Option<&Moment>, value: i64, is_wait| {
            let (set, tid) = (sample.label_set as usize, moment.map(|it| it.thread));
            let track = *tracks.entry((set, tid)).or_insert_with(|| self.track(profile, set, tid));
            let stack =
                self.stacks.insert_full(located.shown(profile.stack(sample)).rev().collect()).0;
            let end = moment.map(|it| it.time).unwrap_or_else(|| {
                let reached = reached.entry(track).or_insert(profile.start);
                *reached = reached.saturating_add(if is_of_time { value } else { 0 });
                *reached
            });
            self.threads[track].push(Stretch { stack, end, value, is_wait });
        };
        let (mut samples, mut timed) = (vec![None; profile.rows()], HashSet::default());
        profile.samples.iter().for_each(|sample| samples[sample.row as usize] = Some(sample));
        let events = match measure.event() {
            _ if is_of_time => vec![EventKind::Cpu, EventKind::Wait],
            event => Vec::from_iter(event.map(|it| it.kind)),
        };
        for moment in profile.moments.iter().flatten().filter(|it| events.contains(&it.event)) {
            if let Some(sample) = samples[moment.sample as usize] {
                timed.insert((moment.sample, moment.event));
                add(sample, Some(moment), moment.weight as i64, moment.event == EventKind::Wait);
            }
        }
        if events.is_empty() {
            return shown.iter().for_each(|it| add(it.sample, None, it.value, false));
        }
        for event in events {
            let Some(column) = profile.column(&event.into()) else { continue };
            let is_left =
                |it: &&Sample| profile.values(it)[column] > 0 && !timed.contains(&(it.row, event));
            for sample in profile.samples.iter().filter(is_left) {
                add(sample, None, profile.values(sample)[column], event == EventKind::Wait);
            }
        }
    }

    fn track(&mut self, profile: &Parsed, set: usize, tid: Option<u32>) -> usize {
        let label = |key| profile.label(&profile.label_sets[set], key);
        let pid = label("pid").parse().unwrap_or(0);
        let process = format!("{} {}", label("comm"), label(APP)).trim().to_owned();
        let thread = Thread {
            pid,
            tid: tid.or(label("tid").parse().ok()).unwrap_or(pid),
            process,
            name: label("thread"),
        };
        let entry = self.threads.entry(thread);
        let index = entry.index();
        entry.or_default();
        index
    }
}
