//! Whether the kernel's records may wake us.
//!
//! A file has to be opened soon after it is mapped, so each record does. But the same rings tell of every
//! thread's start and end, and no flag leaves those out. Waking for them would be most of an agent's cost.

use std::time::Duration;

use crate::model::{Record, Time};

/// Wake-ups in a row that brought nothing urgent, after which records wait for the next tick.
const MOST_IN_VAIN: u32 = 8;
/// A program maps its libraries within this time of its exec, and of each other.
const LOADING: Duration = Duration::from_millis(100);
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
        } else if by_rings && now.since(self.last_urgent) > LOADING {
            self.in_vain = self.in_vain.saturating_add(1);
        }
        self.in_vain < MOST_IN_VAIN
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
        assert!(chatter(&mut attention, start + LOADING));
        assert!(!chatter(&mut attention, start + 2 * LOADING));
    }
}
