//! What the kernel counts anyway of each service's processes, over time.
//!
//! A window has one [`Stretch`] for each set of labels. A sum of windows has the same form, and gives up
//! detail to stay bounded. It never gives up a total.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use serde::{Deserialize, Serialize};

use super::{Matcher, SERVICE_NAME, is_fleeting, proto};

const IN_A_WINDOW: Room = Room { services: 256, events: 256 };
const IN_A_SUM: Room = Room { services: 1024, events: 2048 };
/// For one set of labels.
const MOST_STRETCHES: usize = 128;
/// None of ours is as long, and decoding it can take fifty times as much.
const LONGEST_MESSAGE: usize = 256 << 10;

#[derive(Clone, Copy)]
struct Room {
    services: usize,
    events: usize,
}

/// The labels that last. The processes whose labels found no room have none.
pub type ServiceLabels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Vitals {
    services: BTreeMap<ServiceLabels, History>,
    pub omitted: Omitted,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct History {
    /// By their starts.
    pub stretches: Vec<Stretch>,
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, PartialEq, Message, Serialize, Deserialize)]
pub struct Stretch {
    /// Milliseconds since 1970.
    #[prost(int64, tag = "1")]
    pub start: i64,
    #[prost(int64, tag = "2")]
    pub end: i64,
    /// Of processes.
    #[prost(uint64, tag = "3")]
    pub starts: u64,
    #[prost(uint64, tag = "4")]
    pub ends: u64,
    /// The ends that a signal caused, and those of them that the OOM killer did.
    #[prost(uint64, tag = "5")]
    pub kills: u64,
    #[prost(uint64, tag = "6")]
    pub oom_kills: u64,
    /// Nanoseconds for which threads waited for a CPU.
    #[prost(uint64, tag = "7")]
    pub waited: u64,
    /// Nanoseconds, as in `cpu.stat`. Sets of labels that share a cgroup each have all of its time.
    #[prost(uint64, tag = "8")]
    pub throttled: u64,
    /// That cgroup's quota, the smallest if it changed, or 0 without one.
    #[prost(uint64, tag = "9")]
    pub millicores: u64,
    /// The highest resident size at a window's end.
    #[prost(uint64, tag = "10")]
    pub peak_kib: u64,
    /// Each window's resident size times its length. Unlike a size, it adds up over time and over services.
    #[prost(uint64, tag = "11")]
    pub kib_milliseconds: u64,
}

/// A process's start, or its end.
#[derive(Clone, Copy, PartialEq, Message, Serialize, Deserialize)]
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
#[derive(Clone, Copy, PartialEq, Eq, Hash, Message, Serialize, Deserialize)]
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

/// An entry of [`proto::Own::services`].
#[derive(Message)]
struct Service {
    #[prost(btree_map = "string, string", tag = "1")]
    labels: ServiceLabels,
    #[prost(message, repeated, tag = "2")]
    stretches: Vec<Stretch>,
    #[prost(message, repeated, tag = "3")]
    events: Vec<Event>,
}

impl Stretch {
    pub fn add(&mut self, other: &Self) {
        let sum = |figure: fn(&Self) -> u64| figure(self).saturating_add(figure(other));
        let quotas = [self.millicores, other.millicores].into_iter().filter(|&it| it > 0);
        *self = Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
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

impl History {
    pub fn total(&self) -> Stretch {
        let sum = |mut sum: Stretch, it: Stretch| {
            sum.add(&it);
            sum
        };
        self.stretches.iter().copied().reduce(sum).unwrap_or_default()
    }

    fn add(&mut self, other: &Self) {
        self.events.extend(&other.events);
        self.stretches.extend(&other.stretches);
        self.stretches.sort_by_key(|it| it.start);
        // Steps are powers of two, so that a later joining never cuts across an earlier one.
        let step = match &self.stretches[..] {
            all @ [first, .., last] if all.len() > MOST_STRETCHES => {
                (last.start.abs_diff(first.start) / (MOST_STRETCHES as u64 - 2) + 1).next_power_of_two()
            }
            _ => 1,
        };
        self.stretches.dedup_by(|later, earlier| {
            let is_joined = later.start.div_euclid(step as i64) == earlier.start.div_euclid(step as i64);
            is_joined.then(|| earlier.add(later)).is_some()
        });
    }
}

impl Vitals {
    pub fn of_window(services: impl Iterator<Item = (ServiceLabels, History)>, omitted: Omitted) -> Self {
        let mut vitals = Self { services: services.collect(), omitted };
        vitals.fit(IN_A_WINDOW);
        vitals
    }

    pub fn services(&self) -> impl Iterator<Item = (&ServiceLabels, &History)> {
        self.services.iter()
    }

    /// Makes these the vitals of both. They may be of any times and hosts, and come in any order.
    pub fn add(&mut self, other: &Self) {
        other.services.iter().for_each(|(labels, history)| self.add_service(labels, history));
        self.omitted.add(other.omitted);
        self.fit(IN_A_SUM);
    }

    fn add_service(&mut self, labels: &ServiceLabels, history: &History) {
        match self.services.get_mut(labels) {
            Some(known) => known.add(history),
            None => self.services.entry(labels.clone()).or_default().add(history),
        }
    }

    /// Keeps the services that `conditions` select, and `rival` does not.
    pub fn select(&mut self, conditions: &[Matcher], rival: Option<&[Matcher]>) {
        self.services.retain(|labels, _| {
            let is_free = rival.is_none_or(|rival| matches(labels, rival) == Some(false));
            is_free && matches(labels, conditions) == Some(true)
        });
    }

    fn fit(&mut self, room: Room) {
        if self.services.len() > room.services {
            self.join_smallest(room.services - room.services / 8);
        }
        let events: usize = self.services.values().map(|it| it.events.len()).sum();
        if let Some(excess @ 1..) = events.checked_sub(room.events) {
            self.drop_events(excess);
        }
    }

    /// Those that the OOM killer struck keep their labels first, and then the largest.
    fn join_smallest(&mut self, kept: usize) {
        let mut all = Vec::from_iter(std::mem::take(&mut self.services));
        all.sort_by_cached_key(|(_, history)| {
            let total = history.total();
            Reverse((total.oom_kills > 0, total.kib_milliseconds, total.waited))
        });
        let smallest = all.split_off(kept);
        self.services.extend(all);
        for (labels, history) in smallest {
            self.omitted.add(Omitted { labels: (!labels.is_empty()).into(), ..Omitted::default() });
            self.add_service(&ServiceLabels::new(), &history);
        }
    }

    /// OOM kills go last, before them what may be a restart, and before that other signals. Of a kind,
    /// the oldest go first.
    fn drop_events(&mut self, excess: usize) {
        let has_stopped = |it: &History| it.events.iter().any(|it| it.is_main && it.ended.is_some());
        let stopped = self.services.iter().filter(|(_, history)| has_stopped(history));
        let stopped: BTreeSet<_> = stopped.map(|(labels, _)| labels.get(SERVICE_NAME)).collect();
        let mut ranks = Vec::new();
        for (labels, history) in &self.services {
            let may_restart = stopped.contains(&labels.get(SERVICE_NAME));
            for event in &history.events {
                let kind = [event.is_oom_kill, event.is_main && may_restart, event.signal != 0];
                ranks.push((kind.iter().position(|&it| it).map(Reverse), event.time(), ranks.len()));
            }
        }
        let mut is_kept = vec![true; ranks.len()];
        ranks.select_nth_unstable(excess).0.iter().for_each(|it| is_kept[it.2] = false);
        let mut is_kept = is_kept.into_iter();
        for history in self.services.values_mut() {
            history.events.retain(|_| is_kept.next() == Some(true));
        }
        self.omitted.add(Omitted { events: excess as u64, ..Omitted::default() });
    }

    /// An entry that cannot be ours counts as a reading that is lacking.
    pub(super) fn read(own: &proto::Own) -> Self {
        let mut vitals = Self { omitted: own.omitted.unwrap_or_default(), ..Self::default() };
        let mut events_since_fit = 0;
        for bytes in &own.services {
            let service = (bytes.len() <= LONGEST_MESSAGE).then(|| Service::decode(&**bytes).ok());
            let Some(Service { labels, stretches, events }) = service.flatten() else {
                vitals.omitted.add(Omitted { readings: 1, ..Omitted::default() });
                continue;
            };
            events_since_fit += events.len();
            vitals.services.entry(labels).or_default().add(&History { stretches, events });
            if vitals.services.len() > IN_A_SUM.services || events_since_fit > IN_A_SUM.events {
                vitals.fit(IN_A_SUM);
                events_since_fit = 0;
            }
        }
        vitals.fit(IN_A_SUM);
        vitals
    }

    pub(super) fn write(&self, own: &mut Option<proto::Own>) {
        for (labels, history) in &self.services {
            let History { stretches, events } = history.clone();
            let service = Service { labels: labels.clone(), stretches, events };
            own.get_or_insert_default().services.push(service.encode_to_vec());
        }
        if self.omitted != Omitted::default() {
            own.get_or_insert_default().omitted.get_or_insert_default().add(self.omitted);
        }
    }
}

/// `None` where the labels cannot tell: a service's figures are not kept by PID or by thread.
pub fn matches(labels: &ServiceLabels, conditions: &[Matcher]) -> Option<bool> {
    let is_unknown = |it: &Matcher| labels.is_empty() || is_fleeting(&it.key);
    let holds = |it: &Matcher| it.accepts(labels.get(&it.key).map_or("", String::as_str));
    (!conditions.iter().any(is_unknown)).then(|| conditions.iter().all(holds))
}

#[cfg(test)]
mod tests;
