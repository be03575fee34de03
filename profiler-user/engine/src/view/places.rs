//! Waiting and memory by place: the rows in their order, and the words for them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::{owners, units};
use crate::model::{WaitKind, text};
use crate::query::{
    Activity, Aggregate, Change, Group, LONG_HOLD, Place, Role, State, Verdict, Waits,
};

/// Less than this share of its section, or than this many threads, is no cause of anything.
const LEAST_SHARE: f64 = 0.02;
const LEAST_THREADS: f64 = 0.01;
const LEAST_QUEUED: f64 = 0.25;
/// A longer name would leave no room for those that called it.
const LONGEST_CALLER: usize = 60;

/// The current side's places of one activity, the most telling first.
pub struct Section<'a> {
    pub activity: Activity,
    pub total: i64,
    pub rows: Vec<Row<'a>>,
    /// How many of the rows are large enough to matter.
    pub notable: usize,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub place: &'a Place,
    pub value: i64,
    pub waits: Option<&'a Waits>,
}

/// What puts a place before those with more time, or after those with less.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Deadlock,
    /// One thread's time, for which all of a service's requests wait.
    HeldEventLoop,
    Usual,
    /// A connection on which nothing ever came is more often a subscription than a peer that hangs.
    SilentPeer,
    Minor,
    /// Every service waits a little for a CPU.
    Queueing,
}

/// A place in a comparison.
pub struct Changed<'a> {
    pub place: &'a Place,
    pub change: Change,
    pub is_notable: bool,
}

impl Section<'_> {
    /// How many of its rows are shown while it is folded.
    pub fn previewed(&self) -> usize {
        match self.activity {
            Activity::Active | Activity::Paused => self.notable.clamp(1, 2),
            Activity::Free | Activity::Nsprof => 0,
        }
    }
}

impl Row<'_> {
    /// Its waits, if all of them have their times.
    pub fn timed(&self) -> Option<&Waits> {
        self.waits.filter(|it| it.timed as f64 >= 0.98 * self.value as f64 && it.timed > 0)
    }

    /// How many waits it had, and the longest.
    pub fn count(&self, aggregate: &Aggregate) -> Option<(u64, i64)> {
        let unended = self.unended(aggregate).map_or(0, |(count, _)| count);
        self.timed()
            .map(|it| ((it.ended.round() as u64).saturating_add(unended.into()).max(1), it.longest))
    }

    fn unended(&self, aggregate: &Aggregate) -> Option<(u32, i64)> {
        self.waits?.unended(aggregate.current.span()?.end)
    }

    /// When the first of its waits began, if none has ended.
    pub fn stuck_since(&self, aggregate: &Aggregate) -> Option<i64> {
        self.unended(aggregate)
            .filter(|_| self.timed().is_some_and(|it| it.ended == 0.0))
            .map(|it| it.1)
    }

    /// Whether its threads are in a deadlock themselves, and not only behind one.
    fn is_deadlocked(&self, aggregate: &Aggregate) -> bool {
        let all = &aggregate.hold_ups.parties;
        let holders = self.waits.iter().flat_map(|it| it.parties.keys());
        let mut holders = holders.filter(|(role, _)| *role == Role::Holder);
        holders.any(|&(_, party)| !all[party as usize].thread.deadlocked_with.is_empty())
    }

    fn urgency(&self, aggregate: &Aggregate, least: f64) -> Urgency {
        let holds_long = || self.timed().map_or(self.value, |it| it.longest) >= LONG_HOLD;
        let covered = aggregate.current.covered() as f64;
        match self.place {
            _ if self.is_deadlocked(aggregate) => Urgency::Deadlock,
            place if place.setting.holds_event_loop && holds_long() => Urgency::HeldEventLoop,
            place
                if place.is_for(WaitKind::Cpu) && (self.value as f64) < LEAST_QUEUED * covered =>
            {
                Urgency::Queueing
            }
            _ if (self.value as f64) < least => Urgency::Minor,
            place if place.is_for(WaitKind::Peer) && self.stuck_since(aggregate).is_some() => {
                Urgency::SilentPeer
            }
            _ => Urgency::Usual,
        }
    }
}

fn least_value(aggregate: &Aggregate) -> f64 {
    if aggregate.has_waits() { LEAST_THREADS * aggregate.current.covered() as f64 } else { 0.0 }
}

/// Breaks ties, whatever order the profiles came in.
pub(super) fn words(aggregate: &Aggregate, place: &Place) -> impl Ord + use<> {
    (
        manner(aggregate, place),
        Vec::from_iter(place.frames.iter().map(|&it| aggregate.frames.rank(it))),
    )
}

/// Those that are not empty.
pub fn sections<'a>(aggregate: &'a Aggregate, group: &'a Group) -> Vec<Section<'a>> {
    let section = |activity| {
        let rows = group.places.iter().map(|(place, &[value, _])| Row {
            place: &aggregate.places.all[*place as usize],
            value,
            waits: group.waits.get(place),
        });
        let mut rows: Vec<_> =
            rows.filter(|row| row.place.setting.activity == activity && row.value != 0).collect();
        let total = sum(rows.iter().map(|row| row.value));
        // A stuck thread is a small share of a thousand that are not.
        let least_share = if activity == Activity::Active { LEAST_SHARE } else { 0.0 };
        let least = least_value(aggregate).max(least_share * total as f64);
        let urgency = |row: &Row| match row.stuck_since(aggregate) {
            Some(_) if row.place.is_for(WaitKind::Lock) => row.urgency(aggregate, 0.0),
            _ => row.urgency(aggregate, least),
        };
        rows.sort_by_cached_key(|row| {
            (urgency(row), Reverse(row.value), words(aggregate, row.place))
        });
        let notable = rows.iter().filter(|row| urgency(row) < Urgency::Minor).count();
        put_first_blocked_first(aggregate, &mut rows);
        Section { activity, total, rows, notable }
    };
    Activity::ALL.into_iter().map(section).filter(|section| !section.rows.is_empty()).collect()
}

/// Among the locks that nobody ever got, those who came later only pile up behind the first.
fn put_first_blocked_first(aggregate: &Aggregate, rows: &mut [Row]) {
    let since = |row: &Row| {
        let is_unexplained = row.place.is_for(WaitKind::Lock) && !row.is_deadlocked(aggregate);
        row.stuck_since(aggregate).filter(|_| is_unexplained)
    };
    let mut stuck = Vec::from_iter(rows.iter().copied().filter(|row| since(row).is_some()));
    stuck.sort_by_key(since);
    rows.iter_mut().filter(|row| since(row).is_some()).zip(stuck).for_each(|(row, it)| *row = it);
}

/// What grew, and then what shrank. Within each, threads with nothing to do come last.
pub fn changes<'a>(aggregate: &'a Aggregate, group: &Group) -> Vec<Changed<'a>> {
    let Some(judge) = aggregate.judge() else { return Vec::new() };
    let rows = group.places.iter().map(|(&place, &values)| Changed {
        place: &aggregate.places.all[place as usize],
        change: judge.change(values),
        is_notable: false,
    });
    let mut rows: Vec<_> = rows.filter(|row| row.change.verdict() != Verdict::Same).collect();
    let is_folded = |place: &Place| place.setting.activity > Activity::Paused;
    let size = |row: &Changed| row.change.growth().saturating_abs();
    let whole = sum(rows.iter().filter(|row| !is_folded(row.place)).map(size));
    let least = least_value(aggregate).max(LEAST_SHARE * whole as f64);
    rows.iter_mut().for_each(|row| row.is_notable = size(row) as f64 >= least);
    rows.sort_by_cached_key(|row| {
        (
            row.change.verdict(),
            !row.is_notable,
            is_folded(row.place),
            Reverse(size(row)),
            words(aggregate, row.place),
        )
    });
    rows
}

pub(super) fn sum(values: impl Iterator<Item = i64>) -> i64 {
    values.fold(0, i64::saturating_add)
}

/// The one that is shown unless another is asked for.
pub fn leading(aggregate: &Aggregate, sections: &[Section]) -> Activity {
    let is_queueing = |row: &&Row| row.place.is_for(WaitKind::Cpu);
    let held =
        |it: &Section| sum(it.rows.iter().filter(|row| !is_queueing(row)).map(|row| row.value));
    let notable =
        sections.iter().find(|it| it.notable > 0 || held(it) as f64 > least_value(aggregate));
    notable.or(sections.first()).map(|section| section.activity).unwrap_or_default()
}

pub fn explanation(activity: Activity) -> &'static str {
    match activity {
        Activity::Active => "at work, or held up in it",
        Activity::Paused => "for a timer, a child or something unknown",
        Activity::Free => "waiting for a client or for work",
        Activity::Nsprof => "the profiler's own threads",
    }
}

/// The time of each kind of wait, the most first.
pub(super) fn by_kind(section: &Section) -> Vec<(State, i64)> {
    let mut sums = BTreeMap::<_, i64>::new();
    for Row { place, value, .. } in &section.rows {
        let sum = sums.entry(place.setting.state).or_default();
        *sum = sum.saturating_add(*value);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, value)| Reverse(value));
    sums
}

/// As in "7.00 active (6.90 lock, 0.10 cpu)".
pub fn share_of_threads(aggregate: &Aggregate, section: &Section) -> String {
    let least = aggregate.current.covered() / 200;
    let kinds = by_kind(section).into_iter().filter(|it| it.1 > least && it.0 != State::Unknown);
    let kinds: Vec<_> = kinds
        .map(|(state, value)| format!("{} {}", threads(aggregate, value), state.name()))
        .collect();
    let whole = format!("{} {}", threads(aggregate, section.total), <&str>::from(section.activity));
    match section.activity {
        Activity::Active if !kinds.is_empty() => format!("{whole} ({})", kinds.join(", ")),
        _ => whole,
    }
}

pub fn split(aggregate: &Aggregate, sections: &[Section]) -> String {
    let parts: Vec<_> =
        sections.iter().map(|section| share_of_threads(aggregate, section)).collect();
    format!("Threads: {}", parts.join(", "))
}

/// For a Go program, whose threads' waits are a small part of its goroutines'.
pub fn note_on_goroutines(aggregate: &Aggregate) -> Option<&'static str> {
    let groups = aggregate.totals.iter().flat_map(|totals| totals.groups.values());
    let places = groups.flat_map(|group| group.places.keys());
    let frames = places.filter_map(|&place| aggregate.places.all[place as usize].frames.first());
    let has_go =
        frames.map(|&frame| aggregate.frames.bare_name(frame)).any(|it| it == "runtime.futex");
    (has_go && aggregate.has_waits())
        .then_some("Goroutines that wait on a channel, a mutex or the network are not seen.")
}

pub fn threads(aggregate: &Aggregate, value: i64) -> String {
    units::rate(value, aggregate.current.covered(), &aggregate.measure())
}

/// Its service, and its program unless that is named for the service, as `shop.jar` is. Safe for a terminal.
pub(super) fn owner(place: &Place) -> String {
    let [service, program] = &*place.setting.owner;
    match program.strip_prefix(service).is_some_and(|rest| rest.starts_with(['.', ':'])) {
        true => text::printable(service),
        false => owners::title(&place.setting.owner),
    }
}

/// As in "postgres: disk in fdatasync". Safe for a terminal.
pub fn manner(aggregate: &Aggregate, place: &Place) -> String {
    let parts = [owner(place), doing(aggregate, place)];
    Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ")
}

/// As in "peer pricing in recvfrom (socket)". Safe for a terminal.
pub(super) fn doing(aggregate: &Aggregate, place @ Place { setting, .. }: &Place) -> String {
    let what = format!("{} {}", setting.state.name(), setting.peer);
    let how = match (what.trim_end(), place.call(&aggregate.frames)) {
        (what, call) if what.is_empty() || call.is_empty() => format!("{what}{call}"),
        (what, call) => format!("{what} in {call}"),
    };
    text::printable(&(how + if setting.holds_event_loop { ", holding its event loop" } else { "" }))
}

/// Innermost first. Safe for a terminal.
pub fn callers(aggregate: &Aggregate, place: &Place) -> String {
    let frames = &aggregate.frames;
    let names =
        place.frames.iter().map(|&frame| frames.libraries.without_package(frames.name(frame)));
    let names = names.map(|name| super::names::fitted(name, LONGEST_CALLER));
    text::printable(&names.collect::<Vec<_>>().join(" < "))
}
