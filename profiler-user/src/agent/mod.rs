//! The always-on profiler: closes a window at each interval, and hands it on.
//!
//! This thread only samples. Disk, servers and HTTP clients each have a thread of their own behind
//! a bounded queue, so that none of them can hold up the rings.

mod connections;
mod errands;
mod http;
mod live;
mod memory;
mod metrics;
mod page_routes;
mod status;
mod summing;
mod token;
mod usage;
mod web;
mod web_query;
mod writer;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use errands::Errands;
pub use http::Listeners;
use live::Publisher;
pub use memory::most_memory;
use rustix::thread::CapabilitySet;
use status::Status;
use token::Token;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
pub use web_query::{PARAMETERS_VARIABLE, Parameters, QueryConfig, WebQuery};
use writer::Writer;

use crate::export::{Exporters, Prepared};
use crate::pipeline::Finished;
use crate::session::Session;
use crate::store::Store;

/// How long a closed window waits for the names in files.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long each step of stopping may take. Together, they stay within the 30 s that Kubernetes allows.
const LAST_NAMES: Duration = Duration::from_secs(10);
const LAST_WRITES: Duration = Duration::from_secs(10);
const LAST_EXPORTS: Duration = Duration::from_secs(5);

pub struct Agent {
    session: Session,
    exporters: Exporters,
    sinks: Sinks,
}

/// Where a finished window goes.
struct Sinks {
    status: Arc<Status>,
    writer: Writer,
    publisher: Publisher,
}

impl Sinks {
    fn deliver(&mut self, Finished { profile, counts, .. }: Finished) {
        let profile = Arc::new(profile);
        self.status.lock().count_window(&counts);
        self.publisher.publish(&profile);
        self.writer.submit(profile, counts.taken);
    }
}

impl Agent {
    /// The most descriptors that it has open at once, besides its session's.
    pub fn descriptors(listeners: &Listeners, destinations: usize) -> usize {
        /// A window's draft and a summary's, and what starts the summary's process.
        const OF_THE_STORE: usize = 6;
        // Its connections, the next one or a look-up for each, and a file of the store.
        let of_a_destination = 2 * crate::export::most_connections() + 1;
        let exporters = http::RUNTIME_DESCRIPTORS + of_a_destination * destinations;
        OF_THE_STORE + listeners.descriptors() + if destinations > 0 { exporters } else { 0 }
    }

    pub fn start(
        session: Session,
        store: Store,
        exporters: Prepared,
        listeners: Listeners,
        query_config: QueryConfig,
        most_memory: u64,
    ) -> Result<Self> {
        // Capabilities belong to a thread, so they go before any other thread starts.
        let writing =
            if store.owns_folder() { CapabilitySet::empty() } else { CapabilitySet::DAC_OVERRIDE };
        session.reduce_privileges(writing);

        let status = Arc::new(Status::default());
        status.lock().most_memory = most_memory;
        status.lock().programs = session.program_descriptors();
        let exporters = exporters.start(store.queue())?;
        let stored = store.queue();
        let errands = Errands::within(session.budget);
        let token = listeners.has_web().then(|| Token::of_store(&query_config.store));
        let token = token.transpose()?.map(Arc::new);
        let writer = Writer::start(store, errands.clone(), token.clone(), status.clone())?;
        let (publisher, subscriber) = live::channel();
        listeners.serve(metrics::routes(status.clone(), exporters.stats.clone()), token, || {
            web::routes(subscriber, stored, status.clone(), query_config, errands)
        })?;
        Ok(Self { session, exporters, sinks: Sinks { status, writer, publisher } })
    }

    /// Samples until `stop` completes.
    pub async fn run(&mut self, interval: Duration, stop: impl Future) {
        let Self { session, sinks, .. } = self;
        let mut stop = std::pin::pin!(stop);
        let mut due = interval_at(Instant::now() + interval, interval);
        due.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut open_window = 0;
        sinks.status.lock().note_progress(session, interval);
        loop {
            tokio::select! {
                biased;
                _ = &mut stop => return,
                _ = due.tick() => sinks.writer.note_closing(),
                Some(asker) = sinks.publisher.cuts.recv() => {
                    asker.send(open_window + 1).ok();
                    sinks.writer.note_closing();
                    due.reset();
                }
                () = session.step() => {
                    while sinks.writer.is_ready()
                        && let Some(finished) = session.take_finished(PATIENCE)
                    {
                        sinks.deliver(finished);
                    }
                    if !session.is_window_full() {
                        continue;
                    }
                }
            }
            session.close_window().await;
            open_window += 1;
            sinks.status.lock().note_progress(session, interval);
        }
    }

    /// Stores and sends the open window. When `hurry` completes, names are no longer waited for.
    pub async fn stop(self, hurry: impl Future) -> Result<()> {
        let Self { session, exporters, mut sinks } = self;
        sinks.status.lock().is_stopping = true;
        sinks.writer.take_all();
        let lost_before = sinks.status.lock().unstored_windows.clone();
        let hurry = async {
            tokio::select! {
                _ = hurry => {}
                () = sleep(LAST_NAMES) => {}
            }
        };
        let last = session.finish_all(hurry, |earlier| sinks.deliver(earlier)).await;
        sinks.deliver(last);
        let is_drained = sinks.writer.finish(LAST_WRITES).await;
        exporters.flush(LAST_EXPORTS);
        let totals = sinks.status.lock();
        log::info!("stopped: {}", totals.summary());
        ensure!(
            is_drained,
            "the last window may be lost: the disk did not answer in {LAST_WRITES:?}"
        );
        ensure!(totals.unstored_windows == lost_before, "the last window could not be stored");
        Ok(())
    }
}
