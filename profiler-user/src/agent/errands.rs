//! Memory for the processes that answer the page's queries and sum up windows.
//!
//! These errands have no share of the budget. They borrow what sampling is not using, and are
//! ended if it needs that back.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;

use super::usage::private_bytes;
use crate::launch::OWN_NAME;
use crate::model::Budget;

const MIB: u64 = 1 << 20;
/// With less, no errand would get far.
const LEAST_HEAP: u64 = 16 * MIB;

pub struct Errands {
    pub budget: Budget,
    lent: Mutex<u64>,
}

/// The heap of one errand, which goes back when this is dropped.
pub struct Loan {
    errands: Arc<Errands>,
    heap: u64,
    was_over: bool,
}

impl Errands {
    pub fn within(budget: Budget) -> Arc<Self> {
        Arc::new(Self { budget, lent: Mutex::new(0) })
    }

    /// Gives up to `most` bytes. If another errand leaves less than `enough`, it is better to wait.
    pub fn lend(self: &Arc<Self>, enough: u64, most: u64) -> Option<Loan> {
        let mut lent = self.lent.lock();
        // A fifth is left for sampling to grow into.
        let free = (self.budget.processes / 5 * 4).checked_sub(private_bytes().ok()? + *lent)?;
        let heap = free.min(most);
        if heap < LEAST_HEAP || (*lent > 0 && heap < enough) {
            return None;
        }
        *lent += heap;
        Some(Loan { errands: self.clone(), heap, was_over: false })
    }

    /// What summing up may take.
    pub fn sum_heap(&self) -> u64 {
        (self.budget.processes / 5 * 2).min(192 * MIB)
    }
}

impl Loan {
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new("/proc/self/exe");
        command.arg0(OWN_NAME).arg(subcommand).arg(format!("--most-heap={}", self.heap));
        command
    }

    /// Whether the errand must end. It takes two looks in a row, since a child that has yet to exec
    /// shows its parent's memory as its own.
    pub fn is_called_in(&mut self) -> bool {
        let Budget { processes, copies, unpacked, .. } = self.errands.budget;
        let is_over = private_bytes().is_ok_and(|used| used + copies + unpacked as u64 > processes);
        std::mem::replace(&mut self.was_over, is_over) && is_over
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        *self.errands.lent.lock() -= self.heap;
    }
}
