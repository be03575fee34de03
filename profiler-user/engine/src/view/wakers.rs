//! Who ended a place's waits, who held its lock, and which service waits for which.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Serialize;

use super::places::{self, Row, Section, callers, doing, sum};
use super::units;
use crate::model::{WaitKind, text};
use crate::query::{Activity, Aggregate, Group, Place, Role, Thread};

/// The threads of one program that had one role in a place's waits, at one place of their own.
pub struct Culprit<'a> {
    pub role: Role,
    pub place: &'a Place,
    /// The part of those waits.
    pub value: i64,
    is_suspected: bool,
    /// The one with the largest part first.
    threads: Vec<(&'a Thread, i64)>,
}

impl Culprit<'_> {
    /// A device has a name for a stack, and no labels.
    fn is_device(&self) -> bool {
        self.place.setting.owner[0].is_empty()
    }

    /// As in "inventory, PID 12, thread worker-3 and 7 more". Safe for a terminal.
    fn who(&self, aggregate: &Aggregate) -> String {
        let Some((first, _)) = self.threads.first().filter(|_| !self.is_device()) else {
            return callers(aggregate, self.place);
        };
        let owner = &self.place.setting.owner;
        let has_own_name = !owner.iter().any(|it| it.starts_with(&first.name));
        let parts = [
            Some(places::owner(self.place)),
            (!first.pid.is_empty()).then(|| format!("PID {}", first.pid)),
            has_own_name.then(|| format!("thread {}", first.name)),
        ];
        let who = text::printable(&Vec::from_iter(parts.into_iter().flatten()).join(", "));
        match self.threads.len() - 1 {
            0 => who,
            others => format!("{who} and {others} more"),
        }
    }

    /// Who it was and what it was doing, and then from what callers. Safe for a terminal.
    pub fn lines(&self, aggregate: &Aggregate) -> [String; 2] {
        let (who, doing) = (self.who(aggregate), doing(aggregate, self.place));
        let first = match self.role {
            _ if self.is_device() => return [format!("woken by {who}"), String::new()],
            Role::Waker if doing.is_empty() => format!("woken by {who}"),
            Role::Waker => format!("woken by {who}: {doing}"),
            Role::Holder if self.is_suspected => {
                format!("probably held by {who}, idle in its transaction: {doing}")
            }
            Role::Holder => format!("held by {who}; meanwhile: {doing}"),
        };
        [first, callers(aggregate, self.place)]
    }
}

/// Holders, and then wakers. Within each, the largest part comes first.
pub fn culprits<'a>(aggregate: &'a Aggregate, row: &Row) -> Vec<Culprit<'a>> {
    let mut alike = HashMap::<_, Vec<_>>::default();
    for (&(role, party), &value) in row.waits.iter().flat_map(|it| &it.parties) {
        let party = &aggregate.hold_ups.parties[party as usize];
        alike
            .entry((role, &party.place, party.is_suspected))
            .or_default()
            .push((&party.thread, value));
    }
    let all = alike.into_iter().map(|((role, place, is_suspected), mut threads)| {
        threads.sort_by_key(|&(thread, value)| (Reverse(value), thread));
        Culprit { role, place, value: sum(threads.iter().map(|it| it.1)), is_suspected, threads }
    });
    let mut all: Vec<_> = all.collect();
    all.sort_by_cached_key(|it| {
        (it.role, Reverse(it.value), it.is_suspected, places::words(aggregate, it.place))
    });
    all
}

/// Those that stand under a row: up to this many of each role if wakers were asked for, and else
/// the one that most held its lock, or failing that most released it.
pub fn shown<'a>(aggregate: &'a Aggregate, row: &Row, most: usize) -> Vec<Culprit<'a>> {
    let mut all = culprits(aggregate, row);
    if !aggregate.options.has_wakers {
        let is_holder = |it: &Culprit| it.role == Role::Holder || it.value > row.value / 2;
        return all.into_iter().find(|it| !it.is_device() && is_holder(it)).into_iter().collect();
    }
    let wakers = all.split_off(all.partition_point(|it| it.role == Role::Holder));
    all.into_iter().take(most).chain(wakers.into_iter().take(most)).collect()
}

/// Each service that is held up, the other that it waits for, and for how long. The longest come first.
pub fn between_services(aggregate: &Aggregate, sections: &[Section]) -> Vec<([String; 2], i64)> {
    let mut sums = BTreeMap::<_, i64>::new();
    let held_up = sections.iter().filter(|section| section.activity <= Activity::Paused);
    for row in held_up.flat_map(|section| &section.rows) {
        let (service, peer) = (&row.place.setting.owner[0], &row.place.setting.peer);
        let mut add = |other: &str, value| {
            let sum = sums.entry([service, other].map(text::printable)).or_default();
            *sum = sum.saturating_add(value);
        };
        if !peer.is_empty() {
            add(peer, row.value);
            continue;
        }
        for waker in culprits(aggregate, row).iter().filter(|it| it.role == Role::Waker) {
            let other = &waker.place.setting.owner[0];
            if !waker.is_device() && (other != service || row.place.is_for(WaitKind::Lock)) {
                add(other, waker.value);
            }
        }
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, value)| Reverse(value));
    sums
}

/// As in "shop waits for pricing".
pub fn dependency([service, other]: &[String; 2]) -> String {
    let other = if other == service { "its own locks" } else { other };
    format!("{} waits for {other}", units::label_value(service))
}

#[derive(Serialize)]
pub(super) struct PlaceData<'a> {
    #[serde(flatten)]
    place: Described<'a>,
    count: Option<u64>,
    longest_nanoseconds: Option<i64>,
    wakers: Vec<Described<'a>>,
    holders: Vec<Described<'a>>,
}

#[derive(Serialize)]
struct Described<'a> {
    service_name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    wait_kind: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    peer: &'a str,
    call: String,
    functions: Vec<&'a str>,
    nanoseconds: i64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    threads: Vec<ThreadData<'a>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    suspected: bool,
}

#[derive(Serialize)]
struct ThreadData<'a> {
    pid: &'a str,
    thread: &'a str,
    nanoseconds: i64,
}

pub(super) fn data<'a>(aggregate: &'a Aggregate, group: &'a Group) -> Option<Vec<PlaceData<'a>>> {
    let described = |place: &'a Place, nanoseconds| Described {
        service_name: &place.setting.owner[0],
        wait_kind: place.setting.state.name(),
        peer: &place.setting.peer,
        call: place.call(&aggregate.frames),
        functions: place.frames.iter().map(|&frame| aggregate.frames.name(frame)).collect(),
        nanoseconds,
        threads: Vec::new(),
        suspected: false,
    };
    let culprit = |it: Culprit<'a>| {
        let threads = it.threads.iter().filter(|_| !it.is_device());
        let threads = threads.map(|&(it, nanoseconds)| ThreadData {
            pid: &it.pid,
            thread: &it.name,
            nanoseconds,
        });
        Described {
            threads: threads.collect(),
            suspected: it.is_suspected,
            ..described(it.place, it.value)
        }
    };
    let row = |row: Row<'a>| {
        let (holders, wakers): (Vec<_>, _) =
            culprits(aggregate, &row).into_iter().partition(|it| it.role == Role::Holder);
        let [holders, wakers] = [holders, wakers].map(|all| all.into_iter().map(culprit).collect());
        let (count, longest_nanoseconds) = row.count(aggregate).unzip();
        PlaceData {
            place: described(row.place, row.value),
            count,
            longest_nanoseconds,
            wakers,
            holders,
        }
    };
    let rows = || places::sections(aggregate, group).into_iter().flat_map(|section| section.rows);
    aggregate.options.has_wakers.then(|| rows().map(row).collect())
}
