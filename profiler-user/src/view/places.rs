//! Waiting and memory by place, with idle and background threads folded.

use std::cmp::Reverse;
use std::fmt::Write;

use foldhash::HashMap;

use super::comparison::growth;
use super::table::{TableSize, more};
use super::units::{self, amount, change, share};
use crate::model::text;
use crate::query::{Activity, Aggregate, Group, Place, State, without_java_package};

/// Of the open section, before the folded ones. With more room, the remaining rows come last.
const FIRST_SCREEN: usize = 10;
/// Of a folded section.
pub const PREVIEWED: usize = 4;
/// Less than this share of its section, or than this many threads, is no cause of anything.
const LEAST_SHARE: f64 = 0.02;
const LEAST_THREADS: f64 = 0.01;
/// A longer name would leave no room for those that called it.
const LONGEST_CALLER: usize = 60;
/// What a row's second line has beyond the room for a function's name.
const EXTRA_COLUMNS: usize = 32;

/// The places of one activity, the most telling first. Pairs are by side.
pub struct Section<'a> {
    pub activity: Activity,
    pub total: [i64; 2],
    pub rows: Vec<(&'a Place, [i64; 2])>,
    /// How many of the rows are large enough to matter.
    pub notable: usize,
}

/// Those that are not empty.
pub fn sections<'a>(aggregate: &'a Aggregate, values: &HashMap<u32, [i64; 2]>) -> Vec<Section<'a>> {
    let factor = aggregate.base_factor();
    let weight = |values: [i64; 2]| growth(values, factor).unsigned_abs();
    let least_time = LEAST_THREADS * aggregate.current.covered() as f64;
    let least_value = if aggregate.has_waits() { least_time } else { 0.0 };
    let section = |activity| {
        let mut rows: Vec<_> = values.iter().collect();
        rows.sort_unstable();
        let rows =
            rows.into_iter().map(|(&it, &values)| (&aggregate.places.all[it as usize], values));
        let mut rows: Vec<_> = rows.filter(|(place, _)| place.activity == activity).collect();
        let whole: f64 = rows.iter().map(|row| weight(row.1) as f64).sum();
        // A stuck thread is a small share of a thousand idle ones.
        let least_share = if activity == Activity::Active { LEAST_SHARE } else { 0.0 };
        let is_notable = |values| weight(values) as f64 >= least_value.max(least_share * whole);
        rows.sort_by_cached_key(|&(place, values)| {
            (!is_notable(values), place.rank(&aggregate.frames), Reverse(weight(values)))
        });
        let total = [0, 1].map(|side| sum(rows.iter().map(|row| row.1[side])));
        let notable = rows.iter().filter(|row| is_notable(row.1)).count();
        Section { activity, total, rows, notable }
    };
    Activity::ALL.into_iter().map(section).filter(|section| !section.rows.is_empty()).collect()
}

fn sum(values: impl Iterator<Item = i64>) -> i64 {
    values.fold(0, i64::saturating_add)
}

/// The one that is shown unless another is asked for.
pub fn leading(sections: &[Section]) -> Activity {
    let notable = sections.iter().find(|section| section.notable > 0);
    notable.or(sections.first()).map(|section| section.activity).unwrap_or_default()
}

pub fn title(activity: Activity) -> &'static str {
    match activity {
        Activity::Active => "active",
        Activity::Background => "background",
        Activity::Idle => "idle",
    }
}

pub fn explanation(activity: Activity) -> &'static str {
    match activity {
        Activity::Active => "at work, or held up in it",
        Activity::Background => "seemingly timers, or waiting for work",
        Activity::Idle => "never woke: unused, or stuck",
    }
}

/// As in "7.00 active (6.90 sleeping, 0.10 runnable), 2.00 idle".
pub fn split(aggregate: &Aggregate, sections: &[Section]) -> String {
    let part = |section: &Section| {
        let in_state = |state: State| {
            let rows = section.rows.iter().filter(|(place, _)| place.state == state);
            (sum(rows.map(|row| row.1[0])), state.name())
        };
        let mut states = State::ALL.map(in_state);
        states.sort_by_key(|&(value, _)| Reverse(value));
        let least = aggregate.current.covered() / 200;
        let states = states.into_iter().filter(|&(value, _)| value > least);
        let states: Vec<_> =
            states.map(|(value, name)| format!("{} {name}", threads(aggregate, value))).collect();
        let whole = format!("{} {}", threads(aggregate, section.total[0]), title(section.activity));
        match section.activity {
            Activity::Active if !states.is_empty() => format!("{whole} ({})", states.join(", ")),
            _ => whole,
        }
    };
    format!("Threads: {}", sections.iter().map(part).collect::<Vec<_>>().join(", "))
}

/// For a Go program, whose threads' waits are a small part of its goroutines'.
pub fn note_on_goroutines(aggregate: &Aggregate) -> Option<&'static str> {
    let frames = aggregate.places.all.iter().filter_map(|place| place.frames.first());
    let has_go = frames.map(|&frame| aggregate.frames.name(frame)).any(|it| it == "runtime.futex");
    (has_go && aggregate.has_waits())
        .then_some("Goroutines that wait on a channel, a mutex or the network are not seen.")
}

fn threads(aggregate: &Aggregate, value: i64) -> String {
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
    let names =
        place.frames.iter().map(|&frame| without_java_package(aggregate.frames.name(frame)));
    let names = names.map(|name| super::names::fitted(name, LONGEST_CALLER));
    text::printable(&names.collect::<Vec<_>>().join(" < "))
}

/// How many rows leave the first one on a screen of this height. Folded sections follow them.
pub fn places_fitting(lines: usize) -> usize {
    (lines.saturating_sub(20) / 3).clamp(2, FIRST_SCREEN)
}

pub fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    let sections = sections(aggregate, &group.places);
    let (leading, has_waits) = (leading(&sections), aggregate.has_waits());
    let (measure, factor) = (aggregate.measure(), aggregate.base_factor());
    let cells = |[growth, value, threads, share]: [&str; 4]| {
        let growth = aggregate.base.as_ref().map(|_| format!("{growth:>10} ")).unwrap_or_default();
        let threads = if has_waits { format!(" {threads:>7}") } else { String::new() };
        format!("{growth}{value:>10}{threads} {share:>6}")
    };
    let figures = |values: [i64; 2], whole: Option<i64>| {
        let share = whole.map(|whole| share(values[0], whole)).unwrap_or_default();
        let growth = change(growth(values, factor), &measure);
        cells([&growth, &amount(values[0], &measure), &threads(aggregate, values[0]), &share])
    };
    let row = |&(place, values): &(&Place, [i64; 2]), whole| {
        let (manner, callers) = (manner(aggregate, place), callers(aggregate, place));
        if !has_waits {
            let separator = if manner.is_empty() { "" } else { ": " };
            let columns = size.name_columns.saturating_add(EXTRA_COLUMNS / 2);
            let place = units::shortened([manner, callers].join(separator), columns);
            return format!("{}  {place}\n", figures(values, whole));
        }
        let callers = units::shortened(callers, size.name_columns.saturating_add(EXTRA_COLUMNS));
        let second = if callers.is_empty() { callers } else { format!("{:12}{callers}\n", "") };
        format!("{}  {manner}\n{second}", figures(values, whole))
    };

    let mut table = if has_waits { split(aggregate, &sections) + "\n\n" } else { String::new() };
    let what = if has_waits { "time" } else { "touched" };
    writeln!(table, "{}  where, and from what callers", cells(["change", what, "threads", ""]))
        .ok();
    let (mut rest, mut room) = (String::new(), size.rows);
    for section in &sections {
        let Section { activity, total, rows, notable } = section;
        let (is_open, is_alone) = (*activity == leading, sections.len() == 1);
        let shown = match is_open {
            true if is_alone => size.rows,
            true => (*notable).max(1).min(size.rows.min(FIRST_SCREEN)),
            false => (*notable).min(size.rows.min(PREVIEWED)),
        };
        if *activity != Activity::Active {
            let (title, explanation) = (title(*activity), explanation(*activity));
            let hint = match activity {
                _ if shown >= rows.len() || is_alone => "",
                Activity::Idle => "; --where idle=true lists all",
                _ if size.rows > FIRST_SCREEN => "",
                _ => "; -n 99 lists more",
            };
            writeln!(table, "\n{}  {title} ({explanation}){hint}", figures(*total, None)).ok();
        }
        let whole = is_open.then_some(total[0]);
        table.extend(rows.iter().take(shown).map(|it| row(it, whole)));
        room = room.saturating_sub(shown);
        let left = rows.get(shown..).unwrap_or_default();
        if size.rows > FIRST_SCREEN && room > 0 && !left.is_empty() && *activity != Activity::Idle {
            writeln!(rest, "\nOther {} places", title(*activity)).ok();
            rest.extend(left.iter().take(room).map(|it| row(it, whole)));
            rest += &more(left.len(), TableSize { rows: room, ..size });
            room = room.saturating_sub(left.len());
        } else if shown > 0 && (*activity == Activity::Active || is_alone) {
            table += &more(rows.len(), TableSize { rows: shown, ..size });
        }
    }
    table + &rest
}
