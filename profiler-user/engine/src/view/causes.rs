//! What a table of waits says in words: a deadlock, a starved host, a quota, a held event loop.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::heading::{clock, length, typed_length};
use super::places::{self, Row, Section, by_kind, callers, sum, threads};
use super::{units, wakers};
use crate::model::{WaitKind, text};
use crate::query::{Activity, Aggregate, LONG_HOLD, Party, State};

/// Unless what was recorded took about a whole core, something else had the CPU that threads waited for.
const LEAST_CORES_OF_TAKERS: f64 = 0.75;
const MOST_TAKERS: usize = 3;
const MOST_DEADLOCKED: usize = 8;
const MOST_HOLDS: usize = 4;

/// The lines that stand above the table. Safe for a terminal.
pub fn headlines(aggregate: &Aggregate, sections: &[Section]) -> Vec<String> {
    let Some(active) = sections.first().filter(|it| it.activity == Activity::Active) else {
        return Vec::new();
    };
    deadlocks(aggregate, active).into_iter().chain(starvation(aggregate, active)).collect()
}

/// Each thread of a cycle is the holder of another's lock.
fn deadlocks(aggregate: &Aggregate, active: &Section) -> Vec<String> {
    let parties = active.rows.iter().flat_map(|row| row.waits).flat_map(|it| it.parties.keys());
    let parties = parties.map(|&(_, party)| &aggregate.hold_ups.parties[party as usize]);
    let mut members = Vec::from_iter(parties.filter(|it| !it.thread.deadlocked_with.is_empty()));
    members.sort_by_cached_key(|it| (it.thread.clone(), places::words(aggregate, &it.place)));
    let mut processes = BTreeMap::<_, Vec<&Party>>::new();
    for member in members.into_iter().take(MOST_DEADLOCKED) {
        let owner = places::owner(&member.place);
        processes.entry((owner, &member.thread.pid)).or_default().push(member);
    }
    let mut lines = Vec::new();
    for ((owner, pid), members) in processes {
        let pid = if pid.is_empty() { String::new() } else { format!(", PID {pid}") };
        lines.push(format!("Deadlock in {owner}{pid}:"));
        lines.extend(members.into_iter().map(|Party { place, thread, .. }| {
            let who = format!("thread {} {}", thread.tid, thread.name);
            let (other, callers) = (&thread.deadlocked_with, callers(aggregate, place));
            format!("  {} waits for thread {other} in {callers}", who.trim_end())
        }));
    }
    lines.iter().map(|line| text::printable(line)).collect()
}

/// It is one when a CPU is what threads most waited for, and one of them did so at any time.
fn starvation(aggregate: &Aggregate, active: &Section) -> Option<String> {
    let waits = by_kind(active).into_iter().find(|it| it.0 != State::Running);
    let (covered, (_, waited)) =
        (aggregate.current.covered(), waits.filter(|it| it.0 == State::Waiting(WaitKind::Cpu))?);
    (covered > 0 && waited >= covered).then_some(())?;
    let mut takers = Vec::from_iter(&aggregate.hold_ups.cpu);
    takers.sort_by_key(|&(_, time)| Reverse(time));
    let taken = sum(takers.iter().map(|it| *it.1)) as f64;
    let takers = takers.iter().take(MOST_TAKERS).map(|&(service, &time)| {
        format!("{} {}", units::label_value(service), threads(aggregate, time))
    });
    let takers = match taken >= LEAST_CORES_OF_TAKERS * covered as f64 {
        true => format!("The cores went to {}.", Vec::from_iter(takers).join(", ")),
        false => "The event cpu, for the whole host, shows what ran.".into(),
    };
    Some(format!("Starved: {} threads waited for a CPU. {takers}", threads(aggregate, waited)))
}

/// What stands under a row in the place of its callers, or after them. Safe for a terminal.
pub fn remark(aggregate: &Aggregate, row: &Row, zone: &TimeZone) -> Option<String> {
    if row.place.is_for(WaitKind::Quota) {
        let quota = aggregate.hold_ups.quotas.get(&row.place.setting.owner[0]);
        let cores = quota.map(|&it| format!(" of {} cores", units::decimal(it as f64 / 1000.0)));
        return Some(format!("throttled by its cgroup's CPU quota{}", cores.unwrap_or_default()));
    }
    let is_blocked = row.place.is_for(WaitKind::Lock) || row.place.is_for(WaitKind::Peer);
    if let Some(since) = row.stuck_since(aggregate).filter(|_| is_blocked) {
        let age = aggregate.current.span()?.end.saturating_sub(since);
        let is_explained = !wakers::culprits(aggregate, row).is_empty();
        return (!is_explained)
            .then(|| format!("none has ended; the first began {} before the end", length(age)));
    }
    let waits = row.waits.filter(|it| !it.holds.is_empty())?;
    let (last, count) =
        (&waits.holds[waits.holds.len().saturating_sub(MOST_HOLDS)..], waits.long_holds.round());
    let times = Vec::from_iter(last.iter().copied().map(clock(aggregate, 1, zone))).join(", ");
    let which = if count > last.len() as f64 { "last at" } else { "at" };
    Some(format!("{count} of {} or more, {which} {times}", typed_length(LONG_HOLD)))
}
