//! Turns the kernel's running counts into each window's [`crate::profile::vitals::Vitals`].
//!
//! A process is read when a window closes and when it ends, so no sample is needed.

mod ledger;
mod lives;
mod roll;

pub use ledger::Ledger;
pub use roll::Roll;

use super::{Pipeline, Task};
use crate::model::{Census, ProcessReading, Reading};

impl Pipeline {
    /// For the census with which a recording begins. Nothing before it counts.
    pub fn begin_vitals(&mut self, census: &Census) {
        self.ledger.read_all(census, self.now);
        self.ledger.turn_over(self.now);
    }

    /// Comes just before a window closes, with nothing pushed in between.
    pub fn count_living(&mut self, census: &Census) {
        let now = self.now;
        self.ledger.read_all(census, now);
        // The records of a younger one have yet to come.
        for process in census.processes.iter().filter(|it| it.incarnation.started <= now) {
            self.enrol(process);
        }
        let roll = &mut self.window.roll;
        roll.unread += std::mem::take(&mut self.ledger.unread);
        roll.throttling = Some(self.ledger.turn_over(now));
    }

    pub(super) fn take_reading(&mut self, reading: &Reading) {
        match reading {
            // The recording's last census has been taken.
            _ if self.window.roll.throttling.is_some() => {}
            Reading::Quota(quota) => self.ledger.read_quota(quota),
            Reading::ThreadEnded(thread) => self.ledger.end_thread(thread),
            Reading::ProcessEnded(thread, process) => {
                self.ledger.end_thread(thread);
                process.quotas.iter().for_each(|quota| self.ledger.read_quota(quota));
                self.enrol(process);
            }
        }
    }

    fn enrol(&mut self, reading: &ProcessReading) {
        if let Some(waited) = self.ledger.take_afterthought(reading) {
            return self.window.roll.add_wait(reading.pid, waited);
        }
        let sample = reading.as_sample();
        if reading.ending.is_none() {
            self.processes.look_for_launch(reading.pid, self.now);
        }
        let process = self.processes.sampled(&sample);
        if !process.is_launcher
            && let Some(member) =
                self.ledger.member(reading, Task::new(&sample, process, &self.settings))
        {
            self.window.roll.add(member, &self.settings);
        }
    }
}
