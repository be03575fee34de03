//! Why a worker gave no reply, and whether the job's input is to blame.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use crate::model::Unnamed;

/// The pause before each further try. Memory that was short needs a moment to come back.
const PAUSES: [Duration; 2] = [Duration::from_millis(50), Duration::from_millis(500)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// The job is past a limit, or waits for something that is not coming.
    Refused(Unnamed),
    /// The worker ended, with this status if it could be had in time.
    Died(Option<ExitStatus>),
    /// Somebody stopped the worker, and has not let it go on.
    Stopped,
}

impl Failure {
    /// Whether the worker ended as it does when it is refused memory.
    pub fn is_abort(self) -> bool {
        matches!(self, Self::Died(Some(status)) if status.signal() == Some(libc::SIGABRT))
    }

    /// Whether the worker ended at a deadline that it had set itself.
    fn is_overdue(self) -> bool {
        matches!(self, Self::Died(Some(status)) if status.signal() == Some(libc::SIGALRM))
    }

    /// Whether the worker ended as a bad file can make it end. No file can send it SIGKILL.
    fn is_crash(self) -> bool {
        use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
        const PANICKED: i32 = 101;
        let Self::Died(Some(status)) = self else { return false };
        matches!(status.signal(), Some(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV))
            || status.code() == Some(PANICKED)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Refused(reason) => write!(formatter, "was given up on ({})", reason.code()),
            Self::Died(Some(status)) if status.signal() == Some(libc::SIGKILL) => {
                write!(formatter, "died (killed by SIGKILL, as when memory runs out)")
            }
            Self::Died(Some(status)) => write!(formatter, "died ({status})"),
            Self::Died(None) => write!(formatter, "died"),
            Self::Stopped => write!(formatter, "was stopped"),
        }
    }
}

/// The failures of one job so far.
#[derive(Default)]
pub struct Tries {
    failed: usize,
    has_crashed: bool,
    was_overdue: bool,
}

impl Tries {
    /// How long to pause before the next try, or why there is none. A file is blamed only once
    /// it has ended two workers in the same way: a hypervisor's pause counts as CPU time, and can
    /// make one overdue.
    pub fn after(&mut self, failure: Failure) -> Result<Duration, Unnamed> {
        match failure {
            Failure::Refused(reason) => return Err(reason),
            _ if failure.is_crash() && self.has_crashed => return Err(Unnamed::Corrupt),
            _ if failure.is_overdue() && self.was_overdue => return Err(Unnamed::TooLarge),
            _ => {}
        }
        self.has_crashed |= failure.is_crash();
        self.was_overdue |= failure.is_overdue();
        self.failed += 1;
        PAUSES.get(self.failed - 1).copied().ok_or(match failure {
            // A worker exits by itself when it has no room for a job's descriptors.
            Failure::Died(Some(status)) if status.code().is_some() => Unnamed::Overloaded,
            _ => Unnamed::WorkerKilled,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What becomes of a job whose workers end by these signals, if it is not tried again.
    fn verdict(signals: &[i32]) -> Option<Unnamed> {
        let mut tries = Tries::default();
        let died = |&signal: &i32| Failure::Died(Some(ExitStatus::from_raw(signal)));
        signals.iter().find_map(|signal| tries.after(died(signal)).err())
    }

    /// Only a second crash blames the file. Kills never do, and leave a reason that may pass.
    #[test]
    fn a_file_is_blamed_only_for_crashing_twice() {
        use libc::{SIGABRT, SIGALRM, SIGBUS, SIGKILL, SIGTERM};
        assert_eq!(verdict(&[SIGKILL, SIGKILL]), None);
        assert_eq!(verdict(&[SIGKILL, SIGBUS]), None);
        assert_eq!(verdict(&[SIGABRT, SIGBUS]), Some(Unnamed::Corrupt));
        assert_eq!(verdict(&[SIGKILL, SIGALRM]), None);
        assert_eq!(verdict(&[SIGALRM, SIGBUS]), None);
        assert_eq!(verdict(&[SIGALRM, SIGALRM]), Some(Unnamed::TooLarge));
        assert_eq!(verdict(&[SIGKILL, SIGABRT, SIGTERM]), Some(Unnamed::WorkerKilled));
        assert!(Unnamed::WorkerKilled.may_pass());
    }
}
