//! Sends stored windows to profile servers. The store is the queue, so sampling never waits here.

mod backlog;
mod client;
mod destination;
mod held_series;
mod pause;
mod protocol;
mod reporter;
mod response;
mod route;
mod selection;
mod sender;
mod span;
mod splitter;
mod stats;
#[cfg(test)]
mod tests;
mod unnamed;

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
pub use destination::Destination;
pub use protocol::{OTLP_VERSION, Protocol};
pub use response::StuckReason;
use route::Route;
use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;
use sender::Sender;
pub use stats::{SharedStats, Stats};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::kernel::privileges;
use crate::model::EventKind;
use crate::store::Queue;

/// For secret files and a store that belong to another user.
const FILE_ACCESS: CapabilitySet =
    CapabilitySet::DAC_READ_SEARCH.union(CapabilitySet::DAC_OVERRIDE);

/// For each destination. Pyroscope answers only once it has stored a profile, so hundreds of series
/// cannot take turns; but sampling and the store need descriptors more.
pub fn most_connections() -> usize {
    const MOST: u64 = 64;
    const DESCRIPTORS_FOR_EACH: u64 = 128;
    // A session raises the limit to this.
    let descriptors = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    (descriptors / DESCRIPTORS_FOR_EACH).clamp(1, MOST) as usize
}

/// Destinations that are known to be usable. Nothing has touched the network yet.
pub struct Prepared(Vec<Route>);

/// Sends until it is flushed or dropped.
pub struct Exporters {
    pub stats: Vec<SharedStats>,
    /// Once the agent is stopping, the last moment at which a request may begin.
    closing: watch::Sender<Option<Instant>>,
    /// Disconnects when every sender has ended.
    running: mpsc::Receiver<()>,
}

impl Exporters {
    /// `extra_label_keys` are sent, beside the usual ones, wherever `labels` is not set.
    pub fn prepare(
        destinations: Vec<Destination>,
        extra_label_keys: Vec<String>,
        recorded: &[EventKind],
    ) -> Result<Prepared> {
        let mut routes = Vec::new();
        for (index, destination) in destinations.iter().enumerate() {
            let route = Route::new(destination, &destinations[..index], &extra_label_keys);
            let route = route.with_context(|| {
                format!("cannot use destination {} ({})", index + 1, destination.protocol)
            })?;
            ensure!(
                !destinations[..index].contains(destination),
                "{} is given twice, and would count everything twice",
                destination.name()?
            );
            if !destination.events()?.iter().any(|event| recorded.contains(event)) {
                log::warn!("{}: its `event` names none that is recorded; see --event", route.name);
            }
            routes.push(route);
        }
        Ok(Prepared(routes))
    }

    /// Gives each server one more try at what is waiting. The rest is sent after the next start.
    pub fn flush(self, patience: Duration) {
        // A request that the exit cuts off must be repeated, so the last ones get time to end.
        self.closing.send_replace(Some(Instant::now() + patience * 4 / 5));
        if self.running.recv_timeout(patience) == Err(mpsc::RecvTimeoutError::Timeout) {
            log::warn!("a server is slow: what it has not taken stays in the store");
        }
    }
}

impl Prepared {
    pub fn start(self, queue: Queue) -> Result<Exporters> {
        let stats = self.0.iter().map(|route| route.stats.clone()).collect();
        let (closing, mut close) = watch::channel(None);
        let (alive, running) = mpsc::channel();
        let senders =
            self.0.into_iter().map(|route| Sender::new(route, queue.clone(), close.clone()));
        let senders: Vec<_> = senders.collect();
        if !senders.is_empty() {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            let send_all = async move {
                let tasks: JoinSet<_> = senders.into_iter().map(Sender::run).collect();
                tokio::select! {
                    _ = tasks.join_all() => {}
                    _dropped = close.wait_for(|_| false) => {}
                }
                drop(alive);
            };
            let thread = thread::Builder::new().name("export".into()).spawn(move || {
                privileges::keep_only(FILE_ACCESS);
                runtime.block_on(send_all);
            });
            thread.context("cannot start the exporters' thread")?;
        }
        Ok(Exporters { stats, closing, running })
    }
}
