//! The session's timer. tokio's own wakes its thread twice for each expiry, since a deadline moves
//! down the levels of a wheel, and wake-ups are most of what a quiet profiler costs.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};
use tokio::io::unix::AsyncFd;

use crate::kernel;
use crate::model::Time;

pub struct Alarm(AsyncFd<OwnedFd>);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?;
        kernel::sys::awaitable(timer).map(Self)
    }

    /// Safe to cancel.
    pub async fn sleep_until(&mut self, due: Time) {
        // A sleep that was cancelled may have left an expiry behind.
        while let left = due.since(kernel::now())
            && !left.is_zero()
        {
            self.ring_after(left).await.expect("a timer of our own can be set and awaited");
        }
    }

    async fn ring_after(&self, time: Duration) -> anyhow::Result<()> {
        let once = Itimerspec { it_interval: Timespec::default(), it_value: time.try_into()? };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once)?;
        self.0.readable().await?.clear_ready();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_cancelled_sleep_does_not_end_the_next() {
        const NAP: Duration = Duration::from_millis(5);
        let mut alarm = Alarm::new().unwrap();
        tokio::time::timeout(Duration::ZERO, alarm.sleep_until(kernel::now() + NAP)).await.ok();
        tokio::time::sleep(2 * NAP).await;
        let due = kernel::now() + 4 * NAP;
        alarm.sleep_until(due).await;
        assert!(kernel::now() >= due);
    }
}
