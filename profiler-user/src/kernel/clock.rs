//! The clock of samples and records.

use std::sync::LazyLock;

use rustix::time::{ClockId, clock_gettime};

use crate::model::Time;

/// A time namespace shifts our monotonic clock, but not the kernel's.
static NAMESPACE_OFFSET: LazyLock<i64> = LazyLock::new(|| {
    let offsets = std::fs::read_to_string("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    line.split_whitespace().fold(0, |sum, part| sum * 1_000_000_000 + part.parse().unwrap_or(0))
});

fn read(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

pub fn now() -> Time {
    Time((read(ClockId::Monotonic) - *NAMESPACE_OFFSET).cast_unsigned())
}

/// Nanoseconds since 1970, by the wall clock as it is set now.
pub fn wall_clock(time: Time) -> i64 {
    let present = now();
    read(ClockId::Realtime) - present.0.wrapping_sub(time.0).cast_signed()
}
