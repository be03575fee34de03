//! Whether the kernel's records may wake us, and how long they can wait if not.
//!
//! A file has to be opened soon after it is mapped, so each record does. But the same rings tell of every
//! thread's start and end, and no flag leaves those out. Waking for them would cost an agent
//! 2.5% of a CPU where 450 threads start in a second, against 0.2%.

use std::time::Duration;

use crate::model::{Record, Time};

/// Wake-ups in a row that brought nothing urgent, after which records wait for the next tick.
const MOST_IN_VAIN: u32 = 8;
/// A program maps its libraries within this time of its exec, and of each other.
const LOADING: Duration = Duration::from_millis(100);
const SHORTEST_WAIT: Duration = Duration::from_millis(2);
/// After this long with no record, the next may wake us again.
const LULL: Duration = Duration::from_millis(100);
/// With this many in one go, a ring could fill before the next tick.
const FLOOD: usize = 1000;

#[derive(Default)]
pub struct Attention {
    in_vain: u32,
    last_urgent: Time,
    last_record: Time,
}

impl Attention {
    pub fn note(&mut self, time: Time, record: &Record) {
        let is_urgent = match record {
            Record::Mmap { region, .. } => region.has_file(),
            record => {
                matches!(record, Record::Exec { .. } | Record::Launch { .. } | Record::Gap { .. })
            }
        };
        self.last_record = time;
        if is_urgent {
            (self.in_vain, self.last_urgent) = (0, time);
        }
    }

    /// Says whether to listen, after a drain that had this many records. An exec wakes us even if we do not.
    pub fn listens(&mut self, now: Time, records: usize, by_rings: bool) -> bool {
        // An empty drain proves no lull: a worker's reply can bring one just after the last.
        let is_lull = now.since(self.last_record) >= LULL;
        if records >= FLOOD || (is_lull && self.in_vain >= MOST_IN_VAIN) {
            self.in_vain = 0;
        } else if by_rings && now.since(self.last_urgent) > SHORTEST_WAIT {
            self.in_vain = self.in_vain.saturating_add(1);
        }
        self.in_vain < MOST_IN_VAIN
    }

    /// While a program may still be loading, records wait no longer than it has been silent.
    pub fn longest_wait(&self, now: Time) -> Duration {
        let silence = now.since(self.last_urgent);
        let is_muted = self.in_vain >= MOST_IN_VAIN;
        if is_muted && silence < LOADING { silence.max(SHORTEST_WAIT) } else { Duration::MAX }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Pid;

    /// Threads that come and go stop waking us, until an exec, a flood or a lull.
    #[test]
    fn only_idle_talk_is_muted() {
        let (mut attention, start) = (Attention::default(), Time(0) + 10 * LOADING);
        let chatter = |attention: &mut Attention, now| {
            attention.note(now, &Record::Exit { pid: Pid(1), tid: Pid(2) });
            (0..MOST_IN_VAIN).fold(true, |_, _| attention.listens(now, 1, true))
        };
        for (now, records) in [(start + LULL, 0), (start, FLOOD)] {
            assert!(!chatter(&mut attention, start) && !attention.listens(start, 30, false));
            assert!(!attention.listens(start + LULL / 10, 0, false));
            assert!(attention.listens(now, records, false));
        }
        assert!(!chatter(&mut attention, start));
        attention.note(start, &Record::Exec { pid: Pid(1) });
        assert!(chatter(&mut attention, start + SHORTEST_WAIT));
        assert!(!chatter(&mut attention, start + 2 * SHORTEST_WAIT));
    }

    #[test]
    fn muted_records_are_read_sooner_after_an_exec() {
        let (mut attention, exec) = (Attention::default(), Time(0) + 10 * LOADING);
        attention.note(exec, &Record::Exec { pid: Pid(1) });
        assert_eq!(attention.longest_wait(exec), Duration::MAX);
        let soon = exec + LOADING / 10;
        while attention.listens(soon, 1, true) {}
        assert_eq!(attention.longest_wait(soon), LOADING / 10);
        assert_eq!(attention.longest_wait(exec + LOADING), Duration::MAX);
    }
}
