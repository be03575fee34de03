//! Watches the main process's memory. It is measured, not added up from estimates, so that nothing
//! which grows can be overlooked.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use crate::kernel::sys;
use crate::model::{Budget, Time};

const CHECK_EVERY: Duration = Duration::from_millis(20);
/// What has been dropped needs a moment to be freed, and asking the allocator for it takes time.
const SHED_EVERY: Duration = Duration::from_millis(100);

pub struct Pressure {
    budget: Budget,
    next_check: Time,
    /// Opening it each time would take longer than the rest of a quiet tick.
    statm: Option<File>,
}

impl Pressure {
    pub fn new(budget: Budget) -> Self {
        Self { budget, next_check: Time(0), statm: File::open("/proc/self/statm").ok() }
    }

    /// How many bytes should be freed, if any.
    pub fn excess(&mut self, now: Time) -> Option<usize> {
        if !self.budget.is_limited() || now < self.next_check {
            return None;
        }
        self.next_check = now + CHECK_EVERY;
        let over = || private_bytes(self.statm.as_ref()?)?.checked_sub(self.budget.caches);
        over()?;
        self.next_check = now + SHED_EVERY;
        sys::return_free_memory();
        // A tenth more, so that the next growth does not at once bring us back here.
        usize::try_from(over()? + self.budget.caches / 10).ok()
    }
}

fn private_bytes(statm: &File) -> Option<u64> {
    let mut text = [0; 160];
    let length = statm.read_at(&mut text, 0).ok()?;
    let pages = <procfs::process::StatM as procfs::FromRead>::from_read(&text[..length]).ok()?;
    Some(pages.resident.saturating_sub(pages.shared) * procfs::page_size())
}
