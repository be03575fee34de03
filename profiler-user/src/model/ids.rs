//! Numbers that look alike and must never be mixed.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $inner);
    };
}

number! {
    /// A process or thread id in the profiler's PID namespace.
    Pid(u32)
}
number! {
    /// A process id as that process itself sees it.
    NsPid(u32)
}
number! {
    /// A virtual address, in a process or in the kernel.
    Address(u64)
}
number! {
    /// A position in a file.
    FileOffset(u64)
}
number! {
    /// An address as an ELF file's own symbols and tables give it.
    ElfAddress(u64)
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
