//! Has the store's summaries made, one at a time.
//!
//! Each is made by a process, as a query is: it gives way to everything else, it cannot hold up a
//! window, and its memory goes back when it ends.

use std::io;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::time::Duration;

use super::errands::{Errands, Loan};
use crate::store::{Store, Uptime, Wanted};

const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// While a query has the memory.
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
/// Finding what is wanted goes through the whole index. A block ends with one of these windows.
const WINDOWS_BETWEEN_SEARCHES: u64 = 6;

pub struct Summarising {
    errands: Arc<Errands>,
    /// One that waits for memory.
    next: Option<Wanted>,
    running: Option<(Child, Wanted, Loan)>,
    /// The newest window at the last search that found nothing, in those steps.
    searched: Option<u64>,
}

impl Summarising {
    pub fn new(errands: Arc<Errands>) -> Self {
        Self { errands, next: None, running: None, searched: None }
    }

    /// How long [`Self::go_on`] may be left uncalled, if no window comes.
    pub fn patience(&self) -> Duration {
        match self.searched {
            _ if self.next.is_some() => BETWEEN_REQUESTS,
            None => BETWEEN_LOOKS,
            Some(_) => Duration::MAX,
        }
    }

    /// Says whether the store has grown by a summary.
    pub fn go_on(&mut self, store: &mut Store) -> bool {
        self.try_to_go_on(store).unwrap_or_else(|error| {
            log::debug!("cannot make a summary: {error}");
            store.count_failure();
            self.searched = Some(store.newest() / WINDOWS_BETWEEN_SEARCHES);
            false
        })
    }

    fn try_to_go_on(&mut self, store: &mut Store) -> io::Result<bool> {
        if let Some((mut child, wanted, mut loan)) = self.running.take() {
            let Some(status) = child.try_wait()? else {
                if loan.is_called_in() {
                    child.kill().ok();
                }
                self.running = Some((child, wanted, loan));
                return Ok(false);
            };
            match status.success() {
                true => store.keep_summary(wanted)?,
                false => store.count_failure(),
            }
            return Ok(status.success());
        }
        let step = Some(store.newest() / WINDOWS_BETWEEN_SEARCHES);
        if self.next.is_none() && self.searched != step {
            self.next = store.wanted_summary(Uptime::now())?;
            self.searched = step.filter(|_| self.next.is_none());
        }
        let heap = self.errands.summary_heap();
        if self.next.is_some()
            && let Some(loan) = self.errands.lend(heap, heap)
            && let Some(wanted) = self.next.take()
        {
            self.running = Some((start(&wanted, &loan)?, wanted, loan));
        }
        Ok(false)
    }
}

fn start(wanted: &Wanted, loan: &Loan) -> io::Result<Child> {
    let mut process = loan.command("summarise");
    process.arg("--").arg(&wanted.folder).args(&wanted.parts);
    let is_verbose = log::log_enabled!(log::Level::Debug);
    process.stdin(Stdio::null()).stdout(wanted.draft.as_file().try_clone()?);
    process.stderr(if is_verbose { Stdio::inherit() } else { Stdio::null() }).spawn()
}

impl Drop for Summarising {
    fn drop(&mut self) {
        if let Some((mut child, ..)) = self.running.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
