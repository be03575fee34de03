//! What a sample stands for, and how much of it.

use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EventKind {
    #[default]
    Cpu,
    Wait,
    Memory,
}

/// All that profiles and views know about an event.
pub struct EventInfo {
    pub kind: EventKind,
    /// What users type after `-e`.
    pub flag: &'static str,
    /// As in "3.20s of CPU".
    pub name: &'static str,
    /// pprof's sample type for the event's weights, and their unit.
    pub sample_type: &'static str,
    pub unit: &'static str,
    /// For a weight that is a time: what one second of it in each second is called.
    pub rate_unit: Option<&'static str>,
}

/// In the order of [`EventKind`].
pub const EVENTS: [EventInfo; 3] = [
    EventInfo {
        kind: EventKind::Cpu,
        flag: "cpu",
        name: "CPU",
        sample_type: "cpu",
        unit: "nanoseconds",
        rate_unit: Some("cores"),
    },
    EventInfo {
        kind: EventKind::Wait,
        flag: "wait",
        name: "waiting",
        sample_type: "wait",
        unit: "nanoseconds",
        rate_unit: Some("threads"),
    },
    EventInfo {
        kind: EventKind::Memory,
        flag: "memory",
        name: "memory growth",
        sample_type: "growth",
        unit: "bytes",
        rate_unit: None,
    },
];

/// Why a thread was off its CPU: the label `state`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum WaitState {
    Runnable,
    Sleeping,
    Uninterruptible,
}

/// What a thread waited for: the label `wait_kind`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum WaitKind {
    Cpu,
    /// Its cgroup was throttled.
    Quota,
    Lock,
    Disk,
    Peer,
    Child,
    Timer,
    Other,
    /// With these two it had nothing to do.
    Client,
    Work,
}

impl EventKind {
    pub fn info(self) -> &'static EventInfo {
        &EVENTS[self as usize]
    }
}

/// A number of samples, and the sum of their weights in their event's unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tally {
    pub samples: u64,
    pub weight: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight = self.weight.saturating_add(other.weight);
    }
}
