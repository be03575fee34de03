//! What the kernel counts anyway of each service's processes.
//!
//! A sum of windows has the same form as one, and gives up detail to stay bounded. It never gives up a total.

mod labels;
#[cfg(test)]
mod tests;
mod wire;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub use labels::ServiceLabels;
use prost::Message;
pub use wire::Coded;
pub(super) use wire::LabelTable;

use super::{Matcher, SERVICE_NAME};

const IN_A_WINDOW: Room = Room { services: 512, events: 256 };
const IN_A_SUM: Room = Room { services: 1024, events: 1024 };

#[derive(Clone, Copy)]
struct Room {
    services: usize,
    events: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Vitals {
    services: BTreeMap<ServiceLabels, Service>,
    pub omitted: Omitted,
}

/// The processes that have one set of labels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub figures: Figures,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Figures {
    /// Of processes.
    #[prost(uint64, tag = "1")]
    pub starts: u64,
    #[prost(uint64, tag = "2")]
    pub ends: u64,
    /// The ends that a signal caused, and those of them that the OOM killer did.
    #[prost(uint64, tag = "3")]
    pub kills: u64,
    #[prost(uint64, tag = "4")]
    pub oom_kills: u64,
    /// Nanoseconds for which threads waited for a CPU.
    #[prost(uint64, tag = "5")]
    pub waited: u64,
    /// Nanoseconds, as in `cpu.stat`. Each service in a cgroup has all of its time, under one set of labels.
    #[prost(uint64, tag = "6")]
    pub throttled: u64,
    /// That cgroup's quota, the smallest if it changed, or 0 without one.
    #[prost(uint64, tag = "7")]
    pub millicores: u64,
    /// The highest resident size at a window's end.
    #[prost(uint64, tag = "8")]
    pub peak_kib: u64,
    /// Each window's resident size times its length. Unlike a size, it adds up over time and over services.
    #[prost(uint64, tag = "9")]
    pub kib_milliseconds: u64,
}

/// A process's start, or its end.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct Event {
    #[prost(uint32, tag = "1")]
    pub pid: u32,
    /// Milliseconds since 1970.
    #[prost(int64, tag = "2")]
    pub started: i64,
    #[prost(int64, optional, tag = "3")]
    pub ended: Option<i64>,
    /// Whether it is the start or the end of the service itself.
    #[prost(bool, tag = "4")]
    pub is_main: bool,
    /// The rest are of an end.
    #[prost(uint32, tag = "5")]
    pub status: u32,
    #[prost(uint32, tag = "6")]
    pub signal: u32,
    #[prost(bool, tag = "7")]
    pub is_oom_kill: bool,
    #[prost(uint64, tag = "8")]
    pub peak_kib: u64,
}

/// What was past a limit.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
pub struct Omitted {
    /// Of threads, processes and cgroups. The totals lack these.
    #[prost(uint64, tag = "1")]
    pub readings: u64,
    /// How often figures were added to those without labels.
    #[prost(uint64, tag = "2")]
    pub labels: u64,
    #[prost(uint64, tag = "3")]
    pub events: u64,
}

impl Figures {
    pub fn add(&mut self, other: &Self) {
        let sum = |figure: fn(&Self) -> u64| figure(self).saturating_add(figure(other));
        let quotas = [self.millicores, other.millicores].into_iter().filter(|&it| it > 0);
        *self = Self {
            starts: sum(|it| it.starts),
            ends: sum(|it| it.ends),
            kills: sum(|it| it.kills),
            oom_kills: sum(|it| it.oom_kills),
            waited: sum(|it| it.waited),
            throttled: sum(|it| it.throttled),
            millicores: quotas.min().unwrap_or(0),
            peak_kib: self.peak_kib.max(other.peak_kib),
            kib_milliseconds: sum(|it| it.kib_milliseconds),
        };
    }
}

impl Event {
    pub fn time(&self) -> i64 {
        self.ended.unwrap_or(self.started)
    }
}

impl Omitted {
    fn add(&mut self, other: Self) {
        self.readings = self.readings.saturating_add(other.readings);
        self.labels = self.labels.saturating_add(other.labels);
        self.events = self.events.saturating_add(other.events);
    }
}

impl Service {
    fn add(&mut self, other: &Self) {
        self.figures.add(&other.figures);
        self.events.extend(&other.events);
    }
}

impl Vitals {
    pub fn of_window(
        services: impl Iterator<Item = (ServiceLabels, Service)>,
        omitted: Omitted,
    ) -> Self {
        let mut vitals = Self { services: services.collect(), omitted };
        vitals.fit(IN_A_WINDOW);
        vitals
    }

    pub fn is_empty(&self) -> bool {
        self.services.is_empty()
    }

    pub fn services(&self) -> impl Iterator<Item = (&ServiceLabels, &Service)> {
        self.services.iter()
    }

    /// Makes these the vitals of both. They may be of any times and hosts, and come in any order.
    pub fn add(&mut self, other: &Self) {
        for (labels, service) in other.services() {
            self.services.entry(labels.clone()).or_default().add(service);
        }
        self.omitted.add(other.omitted);
        self.fit(IN_A_SUM);
    }

    /// Keeps the services that `conditions` select, and `rival` does not.
    pub fn select(&mut self, conditions: &[Matcher], rival: Option<&[Matcher]>) {
        self.services.retain(|labels, _| {
            let is_free = rival.is_none_or(|rival| labels.meet(rival) == Some(false));
            is_free && labels.meet(conditions) == Some(true)
        });
    }

    /// What has no time of its own is left with its `share`. The range is in nanoseconds since 1970.
    pub(super) fn keep_time(&mut self, range: &Range<i64>, share: impl Fn(u64) -> u64) {
        let is_within = |it: &Event| range.contains(&it.time().saturating_mul(1_000_000));
        for Service { figures, events } in self.services.values_mut() {
            let count = |all: &mut u64, is_it: fn(&&Event) -> bool| {
                let listed = || events.iter().filter(is_it);
                let within = listed().filter(|it| is_within(it)).count() as u64;
                *all = within + share(all.saturating_sub(listed().count() as u64));
            };
            count(&mut figures.starts, |it| it.ended.is_none());
            count(&mut figures.ends, |it| it.ended.is_some());
            count(&mut figures.kills, |it| it.signal != 0);
            count(&mut figures.oom_kills, |it| it.is_oom_kill);
            for sum in [&mut figures.waited, &mut figures.throttled, &mut figures.kib_milliseconds]
            {
                *sum = share(*sum);
            }
            events.retain(is_within);
        }
    }

    /// An estimate.
    pub(super) fn memory(&self) -> usize {
        let entry = 2 * size_of::<(ServiceLabels, Service)>();
        self.services().map(|(labels, it)| entry + labels.bytes() + size_of_val(&*it.events)).sum()
    }

    fn fit(&mut self, room: Room) {
        if self.services.len() > room.services {
            self.join_smallest(room.services - room.services / 8);
        }
        let events: usize = self.services.values().map(|it| it.events.len()).sum();
        if let Some(excess @ 1..) = events.checked_sub(room.events) {
            // Some more go, so that a full sum is not ranked again for each window.
            self.drop_events(excess + room.events / 8);
        }
    }

    /// Those that the OOM killer struck keep their labels first, and then the largest.
    fn join_smallest(&mut self, kept: usize) {
        let mut all = Vec::from_iter(std::mem::take(&mut self.services));
        all.sort_by_key(|(_, Service { figures, .. })| {
            Reverse((figures.oom_kills > 0, figures.kib_milliseconds, figures.waited))
        });
        let smallest = all.split_off(kept);
        self.services.extend(all);
        let others = self.services.entry(ServiceLabels::default()).or_default();
        for (labels, service) in smallest {
            self.omitted.add(Omitted { labels: (!labels.is_empty()).into(), ..Omitted::default() });
            others.add(&service);
        }
    }

    /// OOM kills go last, before them what may be a restart, and before that other signals. Of a kind,
    /// the oldest go first.
    fn drop_events(&mut self, excess: usize) {
        let has_stopped =
            |it: &Service| it.events.iter().any(|it| it.is_main && it.ended.is_some());
        let stopped = self.services.iter().filter(|(_, service)| has_stopped(service));
        let stopped: BTreeSet<_> = stopped.map(|(labels, _)| labels.get(SERVICE_NAME)).collect();
        let mut ranks = Vec::new();
        for (labels, service) in &self.services {
            let may_restart = stopped.contains(&labels.get(SERVICE_NAME));
            for event in &service.events {
                let kind = [event.is_oom_kill, event.is_main && may_restart, event.signal != 0];
                ranks.push((
                    kind.iter().position(|&it| it).map(Reverse),
                    event.time(),
                    ranks.len(),
                ));
            }
        }
        let mut is_kept = vec![true; ranks.len()];
        ranks.select_nth_unstable(excess).0.iter().for_each(|it| is_kept[it.2] = false);
        let mut is_kept = is_kept.into_iter();
        for service in self.services.values_mut() {
            service.events.retain(|_| is_kept.next() == Some(true));
        }
        self.omitted.add(Omitted { events: excess as u64, ..Omitted::default() });
    }
}
