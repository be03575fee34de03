//! The table of places as text, with the threads that nothing holds up folded.

use std::fmt::Write;

use jiff::tz::TimeZone;

use super::comparison::TABLES;
use super::places::{self, Changed, Row, Section, callers, explanation, manner, threads};
use super::table::{TableSize, more};
use super::units::{self, amount, change, relative_change, share};
use super::{causes, wakers};
use crate::query::{Activity, Aggregate, Group, Place, Verdict};

/// Of the open section, before the folded ones. With more room, the remaining rows come last.
const FIRST_SCREEN: usize = 10;
const FEWEST: usize = 3;
/// Of each role under a place, and of the pairs of services, unless there is more room.
const FIRST_CULPRITS: usize = 2;
const FIRST_SERVICES: usize = 5;
/// What a row's further lines have beyond the room for a function's name.
const EXTRA_COLUMNS: usize = 32;
const WHERE: &str = "where, and from what callers";

/// How many rows leave the first one on a screen of this height. Folded sections follow them.
pub fn places_fitting(lines: usize, has_wakers: bool) -> usize {
    (lines.saturating_sub(14) / if has_wakers { 6 } else { 3 }).clamp(2, FIRST_SCREEN)
}

pub(super) fn table(
    aggregate: &Aggregate,
    group: &Group,
    size: TableSize,
    zone: &TimeZone,
) -> String {
    let (sections, mut text) = (places::sections(aggregate, group), String::new());
    if aggregate.has_waits() {
        writeln!(text, "{}", places::split(aggregate, &sections)).ok();
        for line in causes::headlines(aggregate, &sections) {
            writeln!(
                text,
                "{}",
                units::shortened(line, size.name_columns.saturating_add(2 * EXTRA_COLUMNS))
            )
            .ok();
        }
        text += "\n";
    }
    if aggregate.base.is_some() {
        return text + &of_changes(aggregate, &places::changes(aggregate, group), size);
    }
    text.extend(aggregate.options.has_wakers.then(|| of_services(aggregate, &sections, size)));
    text + &of_sections(aggregate, &sections, size, zone)
}

/// A line under a row, with something before it in the figures' room.
fn indented(before: &str, line: String, size: TableSize) -> String {
    match units::shortened(line, size.name_columns.saturating_add(EXTRA_COLUMNS)) {
        line if line.is_empty() => line,
        line => format!("{before:>10}  {line}\n"),
    }
}

/// For waits it has two lines.
fn row(aggregate: &Aggregate, figures: &str, place: &Place, size: TableSize) -> String {
    let (manner, callers) = (manner(aggregate, place), callers(aggregate, place));
    if !aggregate.has_waits() {
        let separator = if manner.is_empty() { "" } else { ": " };
        let columns = size.name_columns.saturating_add(EXTRA_COLUMNS / 2);
        return format!(
            "{figures}  {}\n",
            units::shortened([manner, callers].join(separator), columns)
        );
    }
    format!("{figures}  {manner}\n{}", indented("", callers, size))
}

fn of_services(aggregate: &Aggregate, sections: &[Section], size: TableSize) -> String {
    let pairs = wakers::between_services(aggregate, sections);
    if pairs.is_empty() {
        return String::new();
    }
    let size = TableSize {
        rows: if size.rows > FIRST_SCREEN { size.rows } else { FIRST_SERVICES },
        ..size
    };
    let mut table = format!("{:>10} {:>7}  which service waits for which\n", "time", "threads");
    for (pair, value) in pairs.iter().take(size.rows) {
        let (time, threads) = (amount(*value, &aggregate.measure()), threads(aggregate, *value));
        writeln!(table, "{time:>10} {threads:>7}  {}", wakers::dependency(pair)).ok();
    }
    table + &more(pairs.len(), size) + "\n"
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
        for &&Changed { place, change: it, .. } in rows.iter().take(shown) {
            let figures = cells([
                &change(it.growth(), &measure),
                &relative_change(it),
                &level(it.base),
                &level(it.now),
            ]);
            table += &row(aggregate, &figures, place, size);
        }
        table.extend((shown > 0).then(|| more(rows.len(), TableSize { rows: shown, ..size })));
    }
    table
}

fn cells(aggregate: &Aggregate, [value, threads, count, longest]: [&str; 4]) -> String {
    match aggregate.has_waits() {
        true => format!("{value:>10} {threads:>7} {count:>6} {longest:>8}"),
        false => format!("{value:>10} {count:>6}"),
    }
}

/// With all that stands under it. `whole` is its section's total.
fn full_row(
    aggregate: &Aggregate,
    it: &Row,
    whole: i64,
    size: TableSize,
    zone: &TimeZone,
) -> String {
    let time = |value| amount(value, &aggregate.measure());
    let (count, longest) = match it.count(aggregate) {
        Some((count, longest)) => (count.to_string(), time(longest)),
        None if aggregate.has_waits() => Default::default(),
        None => (share(it.value, whole), String::new()),
    };
    let figures =
        cells(aggregate, [&time(it.value), &threads(aggregate, it.value), &count, &longest]);
    let mut text = row(aggregate, &figures, it.place, size);
    text.extend(causes::remark(aggregate, it, zone).map(|remark| indented("", remark, size)));
    let most = if size.rows > FIRST_SCREEN { size.rows } else { FIRST_CULPRITS };
    for culprit in wakers::shown(aggregate, it, most) {
        let [who, callers] = culprit.lines(aggregate);
        writeln!(text, "{:>10}  {who}", share(culprit.value, it.value)).ok();
        text +=
            &indented("", if callers.is_empty() { callers } else { format!("  {callers}") }, size);
    }
    text
}

fn of_sections(
    aggregate: &Aggregate,
    sections: &[Section],
    size: TableSize,
    zone: &TimeZone,
) -> String {
    let titles = match aggregate.has_waits() {
        true => ["time", "threads", "waits", "longest"],
        false => ["touched", "", "", ""],
    };
    let (leading, has_room) = (places::leading(aggregate, sections), size.rows > FIRST_SCREEN);
    let (mut table, mut rest) = (format!("{}  {WHERE}\n", cells(aggregate, titles)), String::new());
    for section @ Section { activity, total, rows, notable } in sections {
        let (is_alone, title) = (sections.len() == 1, <&str>::from(*activity));
        let shown = size.rows.min(rows.len()).min(match *activity == leading {
            true if is_alone => usize::MAX,
            true => (*notable).clamp(FEWEST, FIRST_SCREEN),
            false if *activity < leading => section.previewed(),
            false => section.previewed().min(size.rows / 4),
        });
        if *activity != Activity::Active {
            let (time, threads) =
                (amount(*total, &aggregate.measure()), threads(aggregate, *total));
            let hint = if shown < rows.len() && !has_room { "; -n 99 lists them" } else { "" };
            let figures = format!("{time:>10} {threads:>7}");
            let gap = if shown > 0 || *activity == Activity::Paused { "\n" } else { "" };
            writeln!(table, "{gap}{figures}  {title}: {}{hint}", explanation(*activity)).ok();
        }
        let row = |it| full_row(aggregate, it, *total, size, zone);
        table.extend(rows[..shown].iter().map(row));
        if has_room && !is_alone && shown < rows.len() {
            writeln!(rest, "\n{} {title} places", if shown > 0 { "Other" } else { "The" }).ok();
            rest.extend(rows.iter().take(size.rows).skip(shown).map(row));
            rest += &more(rows.len(), size);
        } else if *activity == Activity::Active || is_alone {
            table += &more(rows.len(), TableSize { rows: shown, ..size });
        }
    }
    table + &rest
}
