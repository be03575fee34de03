//! The labels of processes that have just ended.
//!
//! A process counts as ended once its parent is told, and the parent often takes its CPU. So its
//! last steps in the kernel can be sampled later.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use super::{Executable, Lifetime, Process, ProcessLabels};
use crate::model::{Pid, Sample, Time};

const LAST_STEPS: Duration = Duration::from_secs(2);
/// Without a bound, a storm of forks would decide how much memory we keep.
const MOST_PROCESSES: usize = 4096;

struct Departure {
    pid: Pid,
    ended: Time,
    executable: Rc<Executable>,
    process_labels: Rc<ProcessLabels>,
    lifetime: Rc<Lifetime>,
    role: Option<&'static str>,
    is_launcher: bool,
}

#[derive(Default)]
pub struct Departed {
    /// Oldest first.
    departures: VecDeque<Departure>,
}

impl Departed {
    pub fn add(&mut self, pid: Pid, ended: Time, process: Process) {
        if self.departures.len() == MOST_PROCESSES {
            self.departures.pop_front();
        }
        let Process { executable, process_labels, lifetime, role, is_launcher, .. } = process;
        let departure =
            Departure { pid, ended, executable, process_labels, lifetime, role, is_launcher };
        self.departures.push_back(departure);
    }

    pub fn forget_old(&mut self, now: Time) {
        while self.departures.pop_front_if(|it| now.since(it.ended) >= LAST_STEPS).is_some() {}
    }

    /// The process of a sample, with only what is needed when there is no user stack.
    pub fn recall(&self, sample: &Sample) -> Option<Process> {
        let latest = self.departures.iter().rfind(|it| it.pid == sample.pid);
        let departure = latest.filter(|it| sample.incarnation.started < it.ended)?;
        let mut process = Process::default();
        process.executable = departure.executable.clone();
        process.process_labels = departure.process_labels.clone();
        process.lifetime = departure.lifetime.clone();
        (process.role, process.is_launcher) = (departure.role, departure.is_launcher);
        Some(process)
    }
}
