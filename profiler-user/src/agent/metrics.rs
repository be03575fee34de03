//! The routes of `--listen`: Prometheus metrics and health.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use strum::IntoEnumIterator;

use super::status::{Status, Totals};
use super::usage::{Usage, bpf_seconds};
use crate::export::{SharedStats, Stats, StuckReason};
use crate::model::Shed;
use crate::profile::Grade;
use crate::store::Reach;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(status: Arc<Status>, exports: Vec<SharedStats>) -> Router {
    let mut registry = Registry::with_prefix("nsprof");
    let sources = Sources { status: status.clone(), exports, cpu_milliseconds: AtomicU64::new(0) };
    registry.register_collector(Box::new(sources));
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut body = String::new();
        let encoded = text::encode(&mut body, &registry);
        encoded
            .map(|()| ([(header::CONTENT_TYPE, OPEN_METRICS)], body))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    let check = |find_problem: fn(&Totals) -> Option<String>| {
        let status = status.clone();
        get(move || async move {
            match find_problem(&status.lock()) {
                Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
                None => (StatusCode::OK, "ok\n".to_owned()),
            }
        })
    };
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", check(why_unhealthy))
        .route("/readyz", check(why_unready))
}

/// Health fails only for a fault that a restart could cure.
fn why_unhealthy(totals: &Totals) -> Option<String> {
    totals.is_stuck().then(|| "sampling is stuck: a window is overdue".into())
}

fn why_unready(totals: &Totals) -> Option<String> {
    why_unhealthy(totals)
        .or_else(|| totals.is_stopping.then(|| "stopping".into()))
        .or_else(|| totals.store_trouble())
}

struct Sources {
    status: Arc<Status>,
    exports: Vec<SharedStats>,
    /// The highest reading so far: to Prometheus, a counter that dips has been reset.
    cpu_milliseconds: AtomicU64,
}

impl fmt::Debug for Sources {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the agent's metrics")
    }
}

impl Collector for Sources {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let totals = self.status.lock().clone();
        let mut page = Page(encoder);
        page.sampling(&totals)?;
        page.store(&totals)?;
        page.exports(&self.exports.iter().map(|stats| stats.lock().clone()).collect::<Vec<_>>())?;
        if let Some(seconds) = bpf_seconds(&totals.programs) {
            let help = "Time in the BPF programs, while the kernel has kept their statistics";
            page.single("bpf_seconds", help, ConstCounter::new(seconds))?;
        }
        let Ok(mut usage) = Usage::measure() else { return Ok(()) };
        let reading = (usage.cpu_seconds * 1e3) as u64;
        let highest = self.cpu_milliseconds.fetch_max(reading, Ordering::Relaxed).max(reading);
        usage.cpu_seconds = highest as f64 / 1e3;
        page.usage(&usage)
    }
}

struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    fn sampling(&mut self, totals: &Totals) -> fmt::Result {
        let counts = &totals.counts;
        for (name, help, count) in [
            ("windows", "Windows finished", totals.windows),
            ("samples", "Samples in finished windows", counts.taken),
            ("samples_filtered", "Samples that --where left out", counts.filtered),
            ("stacks_truncated", "Stacks not followed to their root", counts.truncated),
            ("frames", "Frames in all samples", counts.frames),
            ("ticks_skipped", "Clock ticks that the kernel did not deliver", counts.skipped_ticks),
            ("waits_unfollowed", "Waits left out because of too many threads", counts.unfollowed),
            ("throttles", "Times that the kernel throttled sampling", counts.throttles),
            ("record_gaps", "Times that the kernel dropped process records", counts.record_gaps),
            ("worker_deaths", "Workers that crashed or were killed", totals.worker_deaths),
            ("cache_evictions", "Files and unwind tables dropped for room", counts.evictions),
        ] {
            self.single(name, help, ConstCounter::new(count))?;
        }
        let lost = every_reason(&counts.lost).chain(every_reason(&totals.unstored_samples));
        self.by_reason("samples_lost", "Samples lost", lost)?;
        self.by_reason("frames_unnamed", "Frames without a name", totals.unnamed.clone())?;
        let help = "Samples with only native frames where an interpreter's belong";
        self.by_reason("samples_uninterpreted", help, totals.uninterpreted.clone())?;
        let shed =
            Shed::ALL.map(|what| (what.code(), counts.shed.get(&what).copied().unwrap_or(0)));
        self.by_reason("memory_shed", "Detail given up to stay within --max-memory", shed)?;
        self.single("memory_limit_bytes", "The --max-memory in force", gauge(totals.most_memory))?;
        let caches = [("processes", totals.processes), ("held_files", totals.held_files)];
        let caches = caches.map(|(cache, size)| ([("cache", cache)], gauge(size)));
        self.family("cache_entries", "Entries in each cache when the last window closed", caches)
    }

    fn store(&mut self, totals: &Totals) -> fmt::Result {
        let upkeep = &totals.upkeep;
        for (name, help, count) in [
            ("windows_stored", "Windows written to the store", totals.stored_windows),
            ("store_merged_windows", "pprof files that have become history", upkeep.merged),
            ("store_upkeep_failures", "Sums and deletions that failed", upkeep.failures),
        ] {
            self.single(name, help, ConstCounter::new(count))?;
        }
        let unstored = every_reason(&totals.unstored_windows);
        self.by_reason("windows_lost", "Windows that did not reach the store", unstored)?;
        let deleted = [
            ("age", upkeep.deleted_for_age),
            ("size", upkeep.deleted_for_size),
            ("disk_full", upkeep.deleted_for_space),
            ("merged", upkeep.deleted_as_parts),
        ];
        self.by_reason("store_deleted_files", "Profiles deleted from the store", deleted)?;
        let made = Grade::ALL.into_iter().zip(upkeep.coarsened);
        let made = made.map(|(grade, count)| ([("grade", grade.into())], ConstCounter::new(count)));
        self.family("store_history_files", "Files of history that were made", made)?;
        let Reach { kept, whole, is_cut_short } = totals.reach;
        self.single("store_kept_seconds", "How far back the store goes", gauge(kept.as_secs()))?;
        self.single("store_whole_seconds", "How far with every detail", gauge(whole.as_secs()))?;
        let help = "1 while room, and not --retain, decides how far back it goes";
        self.single("store_cut_short", help, gauge(is_cut_short))?;
        self.single("store_files", "Profiles in the store", gauge(totals.store_files))?;
        self.single("store_bytes", "Their size", gauge(totals.store_bytes))
    }

    fn exports(&mut self, exports: &[Stats]) -> fmt::Result {
        // The encoder leaves escaping to its caller.
        let names: Vec<_> = exports
            .iter()
            .map(|stats| stats.destination.replace('\\', r"\\").replace('"', "\\\""))
            .collect();
        let named = || names.iter().map(|name| ("destination", name.as_str())).zip(exports);
        let outcomes = named().flat_map(|(name, stats)| {
            [("sent", stats.sent), ("refused", stats.refused), ("expired", stats.expired)]
                .map(|(outcome, count)| ([name, ("outcome", outcome)], ConstCounter::new(count)))
        });
        self.family("export_windows", "What became of the windows for each server", outcomes)?;
        let retries = named().map(|(name, stats)| ([name], ConstCounter::new(stats.retried)));
        self.family("export_retries", "Tries that failed and are to be repeated", retries)?;
        let repeats = named().map(|(name, stats)| ([name], ConstCounter::new(stats.repeated)));
        self.family("export_repeats", "Profiles that a server may have got twice", repeats)?;
        let stuck = named().flat_map(|(name, stats)| {
            StuckReason::iter().map(move |stuck_reason| {
                ([name, ("reason", stuck_reason.into())], gauge(stats.stuck == Some(stuck_reason)))
            })
        });
        self.family("export_stuck", "1 while this keeps windows from a server", stuck)?;
        let held = named().map(|(name, stats)| ([name], gauge(stats.held_series)));
        let help = "Series that failed alone, and wait by themselves";
        self.family("export_held_series", help, held)?;
        let lags =
            named().map(|(name, stats)| ([name], ConstGauge::new(stats.lag().as_secs_f64())));
        self.family("export_lag_seconds", "How long ago the oldest unsent window ended", lags)
    }

    fn usage(&mut self, usage: &Usage) -> fmt::Result {
        let (cpu, resident) = (ConstCounter::new(usage.cpu_seconds), gauge(usage.resident_bytes));
        self.single("cpu_seconds", "CPU time of the agent and its workers", cpu)?;
        self.single("resident_bytes", "The sum of their resident sets", resident)?;
        self.single("open_descriptors", "The agent's file descriptors", gauge(usage.descriptors))?;
        self.single("workers", "Worker processes", gauge(usage.workers))
    }

    fn single(&mut self, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
        metric.encode(self.0.encode_descriptor(name, help, None, metric.metric_type())?)
    }

    fn by_reason<'a>(
        &mut self,
        name: &str,
        help: &str,
        counts: impl IntoIterator<Item = (&'a str, u64)>,
    ) -> fmt::Result {
        let series = counts
            .into_iter()
            .map(|(reason, count)| ([("reason", reason)], ConstCounter::new(count)));
        self.family(name, help, series)
    }

    fn family<'a, const LABELS: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = ([(&'a str, &'a str); LABELS], impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut series = series.into_iter().peekable();
        let Some((_, first)) = series.peek() else { return Ok(()) };
        let mut family = self.0.encode_descriptor(name, help, None, first.metric_type())?;
        series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }
}

/// A counter is there from the start, at zero, so that its first rise shows.
fn every_reason<Reason: IntoEnumIterator + Into<&'static str> + Ord + Copy>(
    counts: &BTreeMap<Reason, u64>,
) -> impl Iterator<Item = (&'static str, u64)> {
    Reason::iter().map(|reason| (reason.into(), counts.get(&reason).copied().unwrap_or(0)))
}

fn gauge(value: impl TryInto<i64>) -> ConstGauge<i64> {
    ConstGauge::new(value.try_into().unwrap_or(i64::MAX))
}
