//! Has the store's summaries made, one at a time.
//!
//! Each is made by a process, as a query is: it gives way to everything else, it cannot hold up a
//! window, and its memory goes back when it ends.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::store::{Store, Uptime, Wanted};

/// A block that needs more is read from the summaries of its parts.
const MOST_HEAP: u64 = 192 << 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
/// Finding what is wanted goes through the whole index. A block ends with one of these windows.
const WINDOWS_BETWEEN_SEARCHES: u64 = 6;

pub struct Summarising {
    heap: u64,
    running: Option<(Child, Wanted)>,
    /// The newest window at the last search that found nothing, in those steps.
    searched: Option<u64>,
}

impl Summarising {
    pub fn new(heap: u64) -> Self {
        Self { heap: heap.min(MOST_HEAP), running: None, searched: None }
    }

    /// How long [`Self::go_on`] may be left uncalled, if no window comes.
    pub fn patience(&self) -> Duration {
        if self.searched.is_none() { BETWEEN_LOOKS } else { Duration::MAX }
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
        if let Some((mut child, wanted)) = self.running.take() {
            let Some(status) = child.try_wait()? else {
                self.running = Some((child, wanted));
                return Ok(false);
            };
            match status.success() {
                true => store.keep_summary(wanted)?,
                false => store.count_failure(),
            }
            return Ok(status.success());
        }
        let step = Some(store.newest() / WINDOWS_BETWEEN_SEARCHES);
        if self.searched != step {
            let wanted = store.wanted_summary(Uptime::now())?;
            self.searched = step.filter(|_| wanted.is_none());
            self.running = wanted.map(|wanted| self.start(wanted)).transpose()?;
        }
        Ok(false)
    }

    fn start(&self, wanted: Wanted) -> io::Result<(Child, Wanted)> {
        let mut process = Command::new("/proc/self/exe");
        process.arg0("nsprof").arg("summarise").arg(format!("--most-heap={}", self.heap));
        process.arg("--").arg(&wanted.folder).args(&wanted.parts);
        let is_verbose = log::log_enabled!(log::Level::Debug);
        process.stdin(Stdio::null()).stdout(wanted.draft.as_file().try_clone()?);
        process.stderr(if is_verbose { Stdio::inherit() } else { Stdio::null() });
        Ok((process.spawn()?, wanted))
    }
}

impl Drop for Summarising {
    fn drop(&mut self) {
        if let Some((mut child, _)) = self.running.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
