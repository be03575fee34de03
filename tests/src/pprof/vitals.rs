//! The kernel's own counts in a profile's field 1000, as `docs/profiles.md` lays them out.

use std::collections::BTreeMap;

use prost::Message;

#[derive(Message)]
pub struct Own {
    #[prost(message, repeated, tag = 10)]
    pub services: Vec<Service>,
}

#[derive(Clone, Message)]
pub struct Service {
    #[prost(btree_map = "string, string", tag = 1)]
    pub labels: BTreeMap<String, String>,
    #[prost(message, repeated, tag = 2)]
    pub stretches: Vec<Stretch>,
    #[prost(message, repeated, tag = 3)]
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Message)]
pub struct Stretch {
    #[prost(uint64, tag = 3)]
    pub starts: u64,
    #[prost(uint64, tag = 4)]
    pub ends: u64,
    #[prost(uint64, tag = 5)]
    pub kills: u64,
    #[prost(uint64, tag = 6)]
    pub oom_kills: u64,
    #[prost(uint64, tag = 7)]
    pub waited: u64,
    #[prost(uint64, tag = 8)]
    pub throttled: u64,
    #[prost(uint64, tag = 9)]
    pub millicores: u64,
    #[prost(uint64, tag = 10)]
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

impl Service {
    pub fn sum(&self, figure: fn(&Stretch) -> u64) -> u64 {
        self.stretches.iter().map(figure).sum()
    }

    pub fn most(&self, figure: fn(&Stretch) -> u64) -> u64 {
        self.stretches.iter().map(figure).max().unwrap_or(0)
    }
}

impl crate::Profile {
    /// All that is counted under this `service_name`, whatever its other labels.
    pub fn vitals(&self, name: &str) -> Service {
        let is_its = |it: &&Service| it.labels.get("service_name").is_some_and(|it| it == name);
        let mut all = Service::default();
        for Service { labels, stretches, events } in self.services.iter().filter(is_its).cloned() {
            all.labels.extend(labels);
            all.stretches.extend(stretches);
            all.events.extend(events);
        }
        all
    }
}
