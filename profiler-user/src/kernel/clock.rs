//! The clock of samples and records.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_getres, clock_gettime};

use crate::arch::cycles;
use crate::model::Time;

/// A time namespace shifts our monotonic clock, but not the kernel's.
static NAMESPACE_OFFSET: LazyLock<i64> = LazyLock::new(|| clock_offset_of("self"));

/// How far a task's time namespace puts its monotonic clock ahead of the kernel's.
pub fn clock_offset_of(task: impl std::fmt::Display) -> i64 {
    let offsets =
        std::fs::read_to_string(format!("/proc/{task}/timens_offsets")).unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    line.split_whitespace().fold(0, |sum: i64, part| {
        sum.saturating_mul(1_000_000_000).saturating_add(part.parse().unwrap_or(0))
    })
}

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

/// The most by which a file's time lags the clock.
pub fn file_time_tick() -> Duration {
    Duration::try_from(clock_getres(ClockId::RealtimeCoarse)).unwrap_or_default()
}

/// Converts the CPU's time-stamp counter, which some runtimes stamp their jitdumps with.
pub struct CycleClock {
    at: (u64, Time),
    nanoseconds_per_cycle: f64,
}

impl CycleClock {
    /// The rate is measured from this process's first call, so it improves with each.
    pub fn calibrate() -> Self {
        static FIRST: LazyLock<(u64, Time)> = LazyLock::new(|| {
            let first = cycles_and_time();
            std::thread::sleep(Duration::from_millis(10));
            first
        });
        let (first, at) = (*FIRST, cycles_and_time());
        Self {
            at,
            nanoseconds_per_cycle: at.1.since(first.1).as_nanos() as f64
                / at.0.wrapping_sub(first.0) as f64,
        }
    }

    pub fn time_at(&self, cycles: u64) -> Time {
        let nanoseconds =
            cycles.wrapping_sub(self.at.0).cast_signed() as f64 * self.nanoseconds_per_cycle;
        Time(self.at.1.0.saturating_add_signed(nanoseconds as i64))
    }
}

/// The closest of a few readings, since any one may be interrupted.
fn cycles_and_time() -> (u64, Time) {
    let readings = (0..8).map(|_| (cycles(), now(), cycles()));
    readings
        .min_by_key(|(before, _, after)| after.wrapping_sub(*before))
        .map_or((0, Time(0)), |(before, time, after)| (before.midpoint(after), time))
}
