//! Numbers that look alike and must never be mixed.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use engine::number;

number! {
    /// A process or thread id in the profiler's PID namespace.
    Pid(u32)
}
number! {
    /// A process id as that process itself sees it.
    NsPid(u32)
}
number! {
    /// Nanoseconds on the kernel's monotonic clock.
    Time(u64)
}
number! {
    /// Ties a reply to its request.
    Ticket(u64)
}

impl fmt::Display for Pid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Pid {
    pub fn own() -> Self {
        Self(std::process::id())
    }

    pub fn to_rustix(self) -> Option<rustix::process::Pid> {
        rustix::process::Pid::from_raw(self.0.try_into().ok()?)
    }
}

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}
