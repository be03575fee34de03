//! Has the store's history and summaries made, one at a time.
//!
//! Each is made by a process, as a query is: it gives way to everything else, it cannot hold up a
//! window, and its memory goes back when it ends.

use std::io;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::errands::{Errands, Loan};
use crate::store::{Job, Store, Uptime};

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// While a query has the memory.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
/// Finding a summary to make goes through the whole index. A block ends with one of these windows.
const WINDOWS_BETWEEN_SEARCHES: u64 = 6;

pub struct Summing {
    errands: Arc<Errands>,
    /// One that waits for memory.
    next: Option<Job>,
    running: Option<(Child, Job, Loan)>,
    /// The newest window at the last search for one that found nothing, in those steps.
    searched: Option<u64>,
}

impl Summing {
    pub fn new(errands: Arc<Errands>) -> Self {
        Self { errands, next: None, running: None, searched: None }
    }

    /// How long [`Self::go_on`] may be left uncalled, if no window comes.
    pub fn patience(&self) -> Duration {
        match self.searched {
            _ if self.next.is_some() => BETWEEN_REQUESTS,
            Some(_) if self.running.is_none() => Duration::MAX,
            _ => BETWEEN_LOOKS,
        }
    }

    /// Says whether the store has gained a file.
    pub fn go_on(&mut self, store: &mut Store) -> bool {
        self.try_to_go_on(store).unwrap_or_else(|error| {
            log::debug!("cannot sum up windows: {error}");
            store.count_failure();
            self.searched = Some(store.newest() / WINDOWS_BETWEEN_SEARCHES);
            false
        })
    }

    fn try_to_go_on(&mut self, store: &mut Store) -> io::Result<bool> {
        if let Some((mut child, job, mut loan)) = self.running.take() {
            let Some(status) = child.try_wait()? else {
                if loan.is_called_in() {
                    child.kill().ok();
                }
                self.running = Some((child, job, loan));
                return Ok(false);
            };
            match status.success() {
                true => store.keep(job)?,
                false => store.count_failure(),
            }
            self.searched = None;
            return Ok(status.success());
        }
        let step = Some(store.newest() / WINDOWS_BETWEEN_SEARCHES);
        if self.next.is_none() {
            self.next = store.next_history(Uptime::now())?;
        }
        if self.next.is_none() && self.searched != step {
            self.next = store.next_summary(Uptime::now())?;
            self.searched = step.filter(|_| self.next.is_none());
        }
        let heap = self.errands.sum_heap();
        if self.next.is_some()
            && let Some(loan) = self.errands.lend(heap, heap)
            && let Some(job) = self.next.take()
        {
            self.running = Some((start(&job, &loan)?, job, loan));
        }
        Ok(false)
    }
}

fn start(job: &Job, loan: &Loan) -> io::Result<Child> {
    let mut process = loan.command("sum");
    process.args(job.grade().map(|grade| format!("--grade={grade}")));
    process.arg("--").arg(&job.folder).args(&job.parts);
    let is_verbose = log::log_enabled!(log::Level::Debug);
    process.stdin(Stdio::null()).stdout(job.draft.as_file().try_clone()?);
    process.stderr(if is_verbose { Stdio::inherit() } else { Stdio::null() }).spawn()
}

impl Drop for Summing {
    fn drop(&mut self) {
        if let Some((mut child, ..)) = self.running.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
