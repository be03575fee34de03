//! The kernel's own counts in a profile's field 1000, as `docs/profiles.md` lays them out.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub struct Vitals {
    #[prost(message, repeated, tag = 1)]
    pub services: Vec<Service>,
}

#[derive(Clone, Message)]
pub struct Service {
    #[prost(message, required, tag = 1)]
    labels: Labels,
    #[prost(message, required, tag = 2)]
    figures: Figures,
    #[prost(message, repeated, tag = 3)]
    events: Vec<Event>,
}

#[derive(Clone, Message)]
struct Labels {
    #[prost(btree_map = "string, string", tag = 1)]
    pairs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Message)]
pub struct Figures {
    #[prost(uint64, tag = 1)]
    pub starts: u64,
    #[prost(uint64, tag = 2)]
    pub ends: u64,
    #[prost(uint64, tag = 3)]
    pub kills: u64,
    #[prost(uint64, tag = 4)]
    pub oom_kills: u64,
    #[prost(uint64, tag = 5)]
    pub waited: u64,
    #[prost(uint64, tag = 6)]
    pub throttled: u64,
    #[prost(uint64, tag = 7)]
    pub millicores: u64,
    #[prost(uint64, tag = 8)]
    pub peak_kib: u64,
}

#[derive(Clone, Copy, Message)]
pub struct Event {
    #[prost(uint32, tag = 1)]
    pub pid: u32,
    #[prost(uint32, tag = 6)]
    pub signal: u32,
    #[prost(bool, tag = 7)]
    pub is_oom_kill: bool,
    #[prost(uint64, tag = 8)]
    pub peak_kib: u64,
}

/// All that is counted under one `service_name`, whatever its other labels.
#[derive(Debug, Default)]
pub struct Counted {
    pub labels: BTreeMap<String, String>,
    /// For each window and set of labels.
    pub figures: Vec<Figures>,
    pub events: Vec<Event>,
}

impl Counted {
    pub fn sum(&self, figure: fn(&Figures) -> u64) -> u64 {
        self.figures.iter().map(figure).sum()
    }

    pub fn most(&self, figure: fn(&Figures) -> u64) -> u64 {
        self.figures.iter().map(figure).max().unwrap_or(0)
    }
}

impl crate::Profile {
    pub fn vitals(&self, name: &str) -> Counted {
        let is_its =
            |it: &&Service| it.labels.pairs.get("service_name").is_some_and(|it| it == name);
        let mut all = Counted::default();
        for Service { labels, figures, events } in self.services.iter().filter(is_its).cloned() {
            all.labels.extend(labels.pairs);
            all.figures.push(figures);
            all.events.extend(events);
        }
        all
    }
}
