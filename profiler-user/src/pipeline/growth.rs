//! Follows the resident size of each process that has grown, for as long as it lives.

use std::time::Duration;

use foldhash::HashMap;

use super::{Pipeline, Task};
use crate::model::{Pid, Sample, Time, text};
use crate::process::Request;
use crate::profile::Resident;

/// Between two readings, if the process has grown since the first and if not.
const WHILE_GROWING: Duration = Duration::from_millis(50);
const AT_REST: Duration = Duration::from_secs(1);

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
