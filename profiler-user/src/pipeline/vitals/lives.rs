//! Which starts and ends of a window are kept one by one: each fatal signal, and those of a service's
//! main process. Workers and commands come and go by the thousand, and are only counted.

use std::time::Duration;

use foldhash::HashMap;

use crate::model::{Ending, Pid, ProcessReading, Time, limits};
use crate::profile::SERVICE_NAME;
use crate::profile::vitals::{Event, ServiceLabels};

/// A process that lives for less is a command, unless the OOM killer ends it.
const LASTING: Duration = Duration::from_secs(1);
/// One that succeeds sooner was a job.
const SETTLED: Duration = Duration::from_secs(60);
/// Each copy of a service has a main process of its own.
const INSTANCE: [&str; 3] = [SERVICE_NAME, "unit", "container_id"];

#[derive(Clone, Copy)]
pub struct Life {
    pub pid: Pid,
    started: Time,
    /// Whether its start counts in this window.
    pub is_new: bool,
    pub end: Option<(Time, Ending)>,
    pub resident: u64,
}

#[derive(Clone, Default)]
pub struct Lives {
    all: Vec<(ServiceLabels, Life)>,
    /// Fatal signals for which there was no room.
    pub omitted: u64,
}

impl Life {
    pub fn of(reading: &ProcessReading, is_new: bool) -> Self {
        let ProcessReading { pid, resident, time, incarnation, ending, .. } = *reading;
        let end = ending.map(|ending| (time, ending));
        Self { pid, started: incarnation.started, is_new, end, resident }
    }

    fn ending(&self) -> Ending {
        self.end.unwrap_or_default().1
    }

    fn until(&self) -> Time {
        self.end.map_or(Time(u64::MAX), |(time, _)| time)
    }

    fn is_lasting(&self) -> bool {
        self.until().since(self.started) >= LASTING || self.ending().is_for_memory
    }
}

impl Lives {
    pub fn add(&mut self, labels: &ServiceLabels, life: &Life) {
        let is_killed = life.ending().signal != 0;
        let room = match life.end {
            None => usize::MAX,
            Some((_, ending)) if ending.is_for_memory => 3 * limits::ENDED_LIVES,
            Some(_) if life.is_lasting() => 2 * limits::ENDED_LIVES,
            Some(_) if is_killed => limits::ENDED_LIVES,
            Some(_) => 0,
        };
        match self.all.len() < room {
            true => self.all.push((labels.clone(), *life)),
            false => self.omitted += u64::from(is_killed),
        }
    }

    /// A main process is one that began while no other of its instance was running.
    pub fn events(
        mut self,
        milliseconds: impl Fn(Time) -> i64,
    ) -> HashMap<ServiceLabels, Vec<Event>> {
        let mut events = HashMap::<_, Vec<_>>::default();
        if !self.all.iter().any(|(_, life)| life.is_new || life.end.is_some()) {
            return events;
        }
        self.all.sort_unstable_by_key(|(_, life)| (life.started, life.pid));
        let mut busy_until = HashMap::<_, Time>::default();
        for (labels, life) in &self.all {
            let busy = busy_until.entry(INSTANCE.map(|key| labels.get(key))).or_default();
            let is_main = life.is_lasting() && *busy <= life.started && !labels.is_empty();
            if life.is_lasting() {
                *busy = life.until().max(*busy);
            }
            let start =
                Event { pid: life.pid.0, started: milliseconds(life.started), ..Event::default() };
            if is_main && life.is_new {
                events.entry(labels.clone()).or_default().push(Event { is_main, ..start });
            }
            let Some((time, Ending { status, signal, is_for_memory })) = life.end else { continue };
            let is_main = is_main && (status | signal != 0 || time.since(life.started) >= SETTLED);
            if is_main || signal != 0 {
                events.entry(labels.clone()).or_default().push(Event {
                    ended: Some(milliseconds(time)),
                    status: status.into(),
                    signal: signal.into(),
                    is_oom_kill: is_for_memory,
                    peak_kib: life.resident >> 10,
                    is_main,
                    ..start
                });
            }
        }
        events
    }
}
