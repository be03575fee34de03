//! Samples that wait for a scan, a file or its unwind tables.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::Task;
use crate::model::{EventKind, Pid, Sample, Time};
use crate::process::{AddressSpace, Allowance, Process};
use crate::runtimes::Runtimes;
use crate::runtimes::perf_map::Jit;
use crate::unwind::Site;

/// Longer than a worker may stall, so that the failure is known by then.
pub const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Who was sampled, and its address space at that moment.
pub struct ProcessView {
    pub task: Task,
    pub space: AddressSpace,
    pub jit: Rc<OnceCell<Rc<Jit>>>,
    pub runtimes: Runtimes,
    pub allowance: Rc<Allowance>,
    /// See [`crate::profile::Moment::follows`].
    pub follows: bool,
}

impl ProcessView {
    pub fn of(task: Task, process: &Process) -> Self {
        Self {
            task,
            space: process.space.clone(),
            jit: process.jit.clone(),
            runtimes: process.runtimes.clone(),
            allowance: process.allowance.clone(),
            follows: false,
        }
    }
}

/// A sample, its process, and the frame that it waits for.
type Entry = (Sample<'static>, ProcessView, Site);

#[derive(Default)]
pub struct Waiting {
    samples: VecDeque<Entry>,
    bytes: usize,
}

fn size(sample: &Sample) -> usize {
    let copies = sample.user.iter().flat_map(|user| {
        user.memory.iter().map(|copy| &copy.bytes).chain(user.walked.iter().map(|it| &it.bytes))
    });
    size_of::<Entry>() + copies.map(|bytes| bytes.len()).sum::<usize>()
}

impl Waiting {
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample<'static>> {
        self.samples.iter().map(|(sample, ..)| sample)
    }

    pub fn push(&mut self, entry: Entry) {
        self.bytes += size(&entry.0);
        self.samples.push_back(entry);
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.samples.pop_front().inspect(|(sample, ..)| self.bytes -= size(sample))
    }

    /// Removes the thread's sample of memory with this time, if it is here.
    pub fn remove_growth(&mut self, tid: Pid, time: Time) {
        let is_it = |it: &Sample| (it.event, it.tid, it.time) == (EventKind::Memory, tid, time);
        let position = self.samples.iter().rposition(|(sample, ..)| is_it(sample));
        if let Some((sample, ..)) = position.and_then(|position| self.samples.remove(position)) {
            self.bytes -= size(&sample);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn oldest_is_overdue(&self, now: Time) -> bool {
        self.samples.front().is_some_and(|(sample, ..)| now.since(sample.time) > LONGEST_WAIT)
    }
}
