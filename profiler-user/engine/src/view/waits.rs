//! The table of places as text, with idle and background threads folded.

use std::fmt::Write;

use super::comparison::TABLES;
use super::places::{self, Changed, PREVIEWED, Section, callers, explanation, manner, threads};
use super::table::{TableSize, more};
use super::units::{self, amount, change, relative_change, share};
use crate::query::{Activity, Aggregate, Group, Place, Verdict};

/// Of the open section, before the folded ones. With more room, the remaining rows come last.
const FIRST_SCREEN: usize = 10;
/// What a row's second line has beyond the room for a function's name.
const EXTRA_COLUMNS: usize = 32;
const WHERE: &str = "where, and from what callers";

/// How many rows leave the first one on a screen of this height. Folded sections follow them.
pub fn places_fitting(lines: usize) -> usize {
    (lines.saturating_sub(20) / 3).clamp(2, FIRST_SCREEN)
}

pub(super) fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    let sections = places::sections(aggregate, group);
    let split = aggregate.has_waits().then(|| places::split(aggregate, &sections) + "\n\n");
    let table = match aggregate.base {
        Some(_) => of_changes(aggregate, &places::changes(aggregate, group), size),
        None => of_sections(aggregate, &sections, size),
    };
    split.unwrap_or_default() + &table
}

/// For waits it has two lines.
fn row(
    aggregate: &Aggregate,
    figures: &str,
    (place, mark): (&Place, &str),
    size: TableSize,
) -> String {
    let (manner, callers) = (manner(aggregate, place), callers(aggregate, place));
    if !aggregate.has_waits() {
        let separator = if manner.is_empty() { "" } else { ": " };
        let columns = size.name_columns.saturating_add(EXTRA_COLUMNS / 2);
        return format!(
            "{figures}  {}\n",
            units::shortened([manner, callers].join(separator), columns)
        );
    }
    let callers = units::shortened(callers, size.name_columns.saturating_add(EXTRA_COLUMNS));
    let second = if callers.is_empty() { callers } else { format!("{:12}{callers}\n", "") };
    format!("{figures}  {manner}{mark}\n{second}")
}

fn of_changes(aggregate: &Aggregate, changes: &[Changed], size: TableSize) -> String {
    let (measure, has_waits) = (aggregate.measure(), aggregate.has_waits());
    let cells =
        |[growth, by, base, now]: [&str; 4]| format!("{growth:>10} {by:>7} {base:>10} {now:>10}");
    let level = |value| if has_waits { threads(aggregate, value) } else { amount(value, &measure) };
    let levels = if has_waits { ["base thr.", "thr. now"] } else { ["base", "now"] };
    let mut table = String::new();
    for (verdict, title) in TABLES.into_iter().filter(|it| it.0 != Verdict::Noise) {
        let rows: Vec<_> = changes.iter().filter(|it| it.change.verdict() == verdict).collect();
        let notable = rows.iter().filter(|it| it.is_notable).count();
        let shown = if size.rows > FIRST_SCREEN { size.rows } else { notable.min(size.rows) };
        match rows.len().min(shown) {
            0 if rows.is_empty() => writeln!(table, "Nothing {title}."),
            0 => writeln!(table, "Nothing {title} by much; -n 99 lists the rest."),
            _ => writeln!(
                table,
                "{}  {title}: {WHERE}",
                cells(["change", "by", levels[0], levels[1]])
            ),
        }
        .ok();
        for &&Changed { ref place, change: it, .. } in rows.iter().take(shown) {
            let figures = cells([
                &change(it.growth(), &measure),
                &relative_change(it),
                &level(it.base),
                &level(it.now),
            ]);
            let mark = if place.activity == Activity::Idle { " (idle)" } else { "" };
            table += &row(aggregate, &figures, (place, mark), size);
        }
        table.extend((shown > 0).then(|| more(rows.len(), TableSize { rows: shown, ..size })));
    }
    table
}

fn of_sections(aggregate: &Aggregate, sections: &[Section], size: TableSize) -> String {
    let (leading, has_waits) = (places::leading(sections), aggregate.has_waits());
    let cells = |[value, threads, share]: [&str; 3]| {
        let threads = if has_waits { format!(" {threads:>7}") } else { String::new() };
        format!("{value:>10}{threads} {share:>6}")
    };
    let figures = |value: i64, whole: Option<i64>| {
        let share = whole.map(|whole| share(value, whole)).unwrap_or_default();
        cells([&amount(value, &aggregate.measure()), &threads(aggregate, value), &share])
    };
    let row = |&(place, value): &(&Place, i64), whole| {
        row(aggregate, &figures(value, whole), (place, ""), size)
    };

    let mut table = format!(
        "{}  {WHERE}\n",
        cells([if has_waits { "time" } else { "touched" }, "threads", ""])
    );
    let (mut rest, mut room) = (String::new(), size.rows);
    for section in sections {
        let Section { activity, total, rows, notable } = section;
        let (is_open, is_alone) = (*activity == leading, sections.len() == 1);
        let shown = match is_open {
            true if is_alone => size.rows,
            true => (*notable).max(1).min(size.rows.min(FIRST_SCREEN)),
            false => (*notable).min(size.rows.min(PREVIEWED)),
        };
        if *activity != Activity::Active {
            let (title, explanation) = (<&str>::from(activity), explanation(*activity));
            let hint = match activity {
                _ if shown >= rows.len() || is_alone => "",
                Activity::Idle => "; --where idle=true lists all",
                _ if size.rows > FIRST_SCREEN => "",
                _ => "; -n 99 lists more",
            };
            writeln!(table, "\n{}  {title} ({explanation}){hint}", figures(*total, None)).ok();
        }
        let whole = is_open.then_some(*total);
        table.extend(rows.iter().take(shown).map(|it| row(it, whole)));
        room = room.saturating_sub(shown);
        let left = rows.get(shown..).unwrap_or_default();
        if size.rows > FIRST_SCREEN && room > 0 && !left.is_empty() && *activity != Activity::Idle {
            writeln!(rest, "\nOther {} places", <&str>::from(activity)).ok();
            rest.extend(left.iter().take(room).map(|it| row(it, whole)));
            rest += &more(left.len(), TableSize { rows: room, ..size });
            room = room.saturating_sub(left.len());
        } else if shown > 0 && (*activity == Activity::Active || is_alone) {
            table += &more(rows.len(), TableSize { rows: shown, ..size });
        }
    }
    table + &rest
}
