//! Tries again, ever less often.

use std::time::Duration;

use crate::model::Time;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    due: Time,
    pause: Duration,
}

impl Backoff {
    /// Says whether a try is due, and if so counts it.
    pub fn take_turn(&mut self, now: Time) -> bool {
        let due = now >= self.due;
        if due {
            self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
            self.due = now + self.pause;
        }
        due
    }
}
