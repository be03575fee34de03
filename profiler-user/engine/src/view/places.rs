//! Waiting and memory by place: the rows in their order, and the words for them.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::units;
use crate::model::text;
use crate::query::{Activity, Aggregate, Change, Group, Place, State, Verdict, sum_of_pairs};

/// Of a folded section.
pub const PREVIEWED: usize = 4;
/// Less than this share of its section, or than this many threads, is no cause of anything.
const LEAST_SHARE: f64 = 0.02;
const LEAST_THREADS: f64 = 0.01;
/// A longer name would leave no room for those that called it.
const LONGEST_CALLER: usize = 60;

/// The current side's places of one activity, the most telling first.
pub struct Section<'a> {
    pub activity: Activity,
    pub total: i64,
    pub rows: Vec<(&'a Place, i64)>,
    /// How many of the rows are large enough to matter.
    pub notable: usize,
}

/// A place in a comparison. It has the liveliest of the activities that it had on either side.
pub struct Changed {
    pub place: Place,
    pub change: Change,
    pub is_notable: bool,
}

fn least_value(aggregate: &Aggregate) -> f64 {
    if aggregate.has_waits() { LEAST_THREADS * aggregate.current.covered() as f64 } else { 0.0 }
}

/// Breaks ties, whatever order the profiles came in.
fn words(aggregate: &Aggregate, place: &Place) -> impl Ord + use<> {
    (
        manner(aggregate, place),
        Vec::from_iter(place.frames.iter().map(|&it| aggregate.frames.rank(it))),
    )
}

/// Those that are not empty.
pub fn sections<'a>(aggregate: &'a Aggregate, group: &Group) -> Vec<Section<'a>> {
    let section = |activity| {
        let rows = group
            .places
            .iter()
            .map(|(&it, &[value, _])| (&aggregate.places.all[it as usize], value));
        let mut rows: Vec<_> =
            rows.filter(|&(place, value)| place.activity == activity && value != 0).collect();
        let total = sum(rows.iter().map(|row| row.1));
        // A stuck thread is a small share of a thousand idle ones.
        let least_share = if activity == Activity::Active { LEAST_SHARE } else { 0.0 };
        let is_notable =
            |value: i64| value as f64 >= least_value(aggregate).max(least_share * total as f64);
        rows.sort_by_cached_key(|&(place, value)| {
            (
                !is_notable(value),
                place.rank(&aggregate.frames),
                Reverse(value),
                words(aggregate, place),
            )
        });
        let notable = rows.iter().filter(|row| is_notable(row.1)).count();
        Section { activity, total, rows, notable }
    };
    Activity::ALL.into_iter().map(section).filter(|section| !section.rows.is_empty()).collect()
}

/// What grew, and then what shrank. Within each, pools that only wait for work come last.
pub fn changes(aggregate: &Aggregate, group: &Group) -> Vec<Changed> {
    let Some(judge) = aggregate.judge() else { return Vec::new() };
    let mut places = HashMap::<_, (Activity, [i64; 2])>::default();
    for (&place, &values) in &group.places {
        let place = &aggregate.places.all[place as usize];
        let (activity, sums) =
            places.entry(place.with_activity(Activity::Active)).or_insert((place.activity, [0; 2]));
        (*activity, *sums) =
            (place.activity.min(*activity), sum_of_pairs([*sums, values].into_iter()));
    }
    let rows = places.into_iter().map(|(place, (activity, values))| Changed {
        place: place.with_activity(activity),
        change: judge.change(values),
        is_notable: false,
    });
    let mut rows: Vec<_> = rows.filter(|row| row.change.verdict() != Verdict::Same).collect();
    let is_pool = |place: &Place| match place.activity {
        Activity::Idle => place.rank(&aggregate.frames) > 0,
        _ => place.rank(&aggregate.frames) > 1,
    };
    let size = |row: &Changed| row.change.growth().saturating_abs();
    let whole = sum(rows.iter().filter(|row| !is_pool(&row.place)).map(size));
    let least = least_value(aggregate).max(LEAST_SHARE * whole as f64);
    rows.iter_mut().for_each(|row| row.is_notable = size(row) as f64 >= least);
    rows.sort_by_cached_key(|row| {
        (
            row.change.verdict(),
            !row.is_notable,
            is_pool(&row.place),
            Reverse(size(row)),
            words(aggregate, &row.place),
        )
    });
    rows
}

fn sum(values: impl Iterator<Item = i64>) -> i64 {
    values.fold(0, i64::saturating_add)
}

/// The one that is shown unless another is asked for.
pub fn leading(sections: &[Section]) -> Activity {
    let notable = sections.iter().find(|section| section.notable > 0);
    notable.or(sections.first()).map(|section| section.activity).unwrap_or_default()
}

pub fn explanation(activity: Activity) -> &'static str {
    match activity {
        Activity::Active => "at work, or held up in it",
        Activity::Background => "seemingly timers, or waiting for work",
        Activity::Idle => "never woke: unused, or stuck",
    }
}

/// As in "7.00 active (6.90 sleeping, 0.10 runnable)".
pub fn share_of_threads(aggregate: &Aggregate, section: &Section) -> String {
    let in_state = |state: State| {
        let rows = section.rows.iter().filter(|(place, _)| place.state == state);
        (sum(rows.map(|row| row.1)), state.name())
    };
    let mut states = State::ALL.map(in_state);
    states.sort_by_key(|&(value, _)| Reverse(value));
    let least = aggregate.current.covered() / 200;
    let states = states.into_iter().filter(|&(value, _)| value > least);
    let states: Vec<_> =
        states.map(|(value, name)| format!("{} {name}", threads(aggregate, value))).collect();
    let whole = format!("{} {}", threads(aggregate, section.total), <&str>::from(section.activity));
    match section.activity {
        Activity::Active if !states.is_empty() => format!("{whole} ({})", states.join(", ")),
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

/// As in "postgres: uninterruptible in fdatasync". Safe for a terminal.
pub fn manner(aggregate: &Aggregate, place: &Place) -> String {
    let how = match (place.state.name(), place.call(&aggregate.frames)) {
        (state, call) if state.is_empty() || call.is_empty() => format!("{state}{call}"),
        (state, call) => format!("{state} in {call}"),
    };
    let parts: Vec<_> = [&*place.process, &how].into_iter().filter(|it| !it.is_empty()).collect();
    text::printable(&parts.join(": "))
}

/// Innermost first. Safe for a terminal.
pub fn callers(aggregate: &Aggregate, place: &Place) -> String {
    let frames = &aggregate.frames;
    let names =
        place.frames.iter().map(|&frame| frames.libraries.without_package(frames.name(frame)));
    let names = names.map(|name| super::names::fitted(name, LONGEST_CALLER));
    text::printable(&names.collect::<Vec<_>>().join(" < "))
}
