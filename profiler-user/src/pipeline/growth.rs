//! Follows the resident size of each process that has grown, for as long as it lives, and takes
//! back the samples that turn out not to be growth.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashMap;

use super::{Pipeline, Task};
use crate::model::{Pid, Sample, Time, text};
use crate::process::Request;
use crate::profile::Resident;

/// Between two readings, if the process has grown since the first and if not.
const WHILE_GROWING: Duration = Duration::from_millis(50);
const AT_REST: Duration = Duration::from_secs(1);

/// A sample is taken back within milliseconds, in which all CPUs together take far fewer than this.
const RECENT_SAMPLES: usize = 4096;

/// A window's last samples of memory: each one's thread, time, weight and index of its stack.
#[derive(Default)]
pub struct RecentGrowth(VecDeque<(Pid, Time, u64, usize)>);

impl RecentGrowth {
    pub fn add(&mut self, sample: &Sample, stack: usize) {
        if self.0.len() == RECENT_SAMPLES {
            self.0.pop_front();
        }
        self.0.push_back((sample.tid, sample.time, sample.weight, stack));
    }

    /// Returns the sample's stack and weight.
    fn remove(&mut self, tid: Pid, time: Time) -> Option<(usize, u64)> {
        let position = self.0.iter().rposition(|it| (it.0, it.1) == (tid, time))?;
        self.0.remove(position).map(|(.., weight, stack)| (stack, weight))
    }
}

struct Grown {
    /// Of its latest sample.
    task: Task,
    started: Time,
    read: Time,
    has_grown: bool,
}

#[derive(Default)]
pub struct Growth(HashMap<Pid, Grown>);

impl Growth {
    pub fn sampled(&mut self, sample: &Sample, task: &Task) {
        let read = self.0.get(&sample.pid).map_or(Time(0), |grown| grown.read);
        let started = sample.incarnation.started;
        self.0.insert(sample.pid, Grown { task: task.clone(), started, read, has_grown: true });
    }

    pub fn due_requests(&mut self, now: Time) -> impl Iterator<Item = Request> {
        self.0.iter_mut().filter_map(move |(&pid, grown)| {
            (now.since(grown.read) >= if grown.has_grown { WHILE_GROWING } else { AT_REST }).then(
                || {
                    (grown.read, grown.has_grown) = (now, false);
                    Request::Resident(pid)
                },
            )
        })
    }
}

impl Pipeline {
    /// A window may have closed since the sample, or the sample may be waiting for a file.
    pub(super) fn take_back(&mut self, tid: Pid, time: Time) {
        for window in [&mut self.window].into_iter().chain(self.closed.back_mut()) {
            if let Some((stack, weight)) = window.recent_growth.remove(tid, time) {
                return window.take_back(stack, time, weight);
            }
        }
        self.waiting.remove_growth(tid, time);
    }

    /// `bytes` is absent for a process that has ended.
    pub(super) fn resident_read(&mut self, pid: Pid, bytes: Option<u64>) {
        let grown =
            self.growth.0.get(&pid).filter(|it| self.processes.started(pid) == Some(it.started));
        let Some((Grown { task, started, read, .. }, bytes)) = grown.zip(bytes) else {
            self.growth.0.remove(&pid);
            return;
        };
        let window = &mut self.window;
        let time = (window.wall_clock + read.since(window.start).as_nanos() as i64) / 1_000_000;
        let (latest, resident) = window.resident.entry((pid, *started)).or_insert_with(|| {
            (task.clone(), Resident { pid: pid.0, started: started.0, ..Resident::default() })
        });
        (*latest, resident.name) = (task.clone(), text::from_bytes(text::until_nul(&task.comm)));
        match &mut resident.readings[..] {
            [.., (_, before), (last, same)] if [*before, *same] == [bytes; 2] => *last = time,
            _ => resident.readings.push((time, bytes)),
        }
        resident.thin();
    }
}
