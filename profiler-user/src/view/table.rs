//! Self and total values by function.

use std::cmp::Reverse;
use std::fmt::Write;

use super::units::{self, amount, change, share};
use super::{comparison, owners, places, resident};
use crate::model::text;
use crate::query::{Activity, Aggregate, Group};

/// Of resident sizes, unless a table has no limit.
const MOST_PROCESSES: usize = 5;

/// How much of a table is shown.
#[derive(Clone, Copy)]
pub struct TableSize {
    pub rows: usize,
    pub name_columns: usize,
    /// Functions that only call others.
    pub has_callers: bool,
}

/// One table, or with a label to group by, a list of the groups and then a table for each.
pub fn tables(aggregate: &Aggregate, size: TableSize) -> String {
    let tables = by_group(aggregate, size);
    match places::note_on_goroutines(aggregate) {
        _ if aggregate.totals.is_none() => tables,
        Some(note) => format!("{note}\n{tables}"),
        None if aggregate.is_of_memory() => beside_resident_sizes(tables, aggregate, size),
        None => tables,
    }
}

fn beside_resident_sizes(tables: String, aggregate: &Aggregate, size: TableSize) -> String {
    let residents = resident::by_growth(aggregate);
    let (first, others) = residents.split_at(residents.len().min(MOST_PROCESSES));
    let block = |of| resident::lines(of).into_iter().map(|line| line + "\n").collect::<String>();
    let blocks = match size.rows {
        usize::MAX => vec![block(first), tables, block(others)],
        _ => vec![block(first) + &more(others.len(), TableSize { rows: 0, ..size }), tables],
    };
    let blocks = blocks.iter().filter(|block| !block.is_empty());
    blocks.fold(format!("{}\n", resident::WHAT_IS_COUNTED), |text, block| text + "\n" + block)
}

fn by_group(aggregate: &Aggregate, size: TableSize) -> String {
    let Some(totals) = &aggregate.totals else { return String::new() };
    let table = |group| match aggregate.base {
        _ if aggregate.has_places() => places::table(aggregate, group, size),
        Some(_) => comparison::table(aggregate, group, size),
        None => table(aggregate, group, size),
    };
    let Some(key) = totals.by.as_deref().map(text::printable) else {
        return totals.groups.values().map(|group| owners::line(group) + &table(group)).collect();
    };
    let (measure, factor) = (aggregate.measure(), aggregate.base_factor());
    let growth = |group: &Group| comparison::growth(group.total, factor);
    let mut groups: Vec<_> = totals.groups.iter().collect();
    // A large idle pool is not to put its group first.
    let active = |group: &Group| {
        let places = group.places.iter();
        let places = places
            .filter(|(it, _)| aggregate.places.all[**it as usize].activity == Activity::Active);
        [0, 1].map(|side| places.clone().map(|(_, it)| it[side]).fold(0, i64::saturating_add))
    };
    groups.sort_by_cached_key(|(value, group)| {
        let growths = [comparison::growth(active(group), factor), growth(group)];
        (Reverse(growths.map(i64::unsigned_abs)), *value)
    });

    let change_heading = if aggregate.base.is_some() { "    change " } else { "" };
    let active_heading = if aggregate.has_waits() { "    active " } else { "" };
    let mut list = format!("{change_heading}{active_heading}{:>10} {:>6}  {key}\n", "total", "");
    let mut details = String::new();
    for (value, group) in groups {
        let (value, [total, _]) = (owners::named_value(&key, value, group), group.total);
        if aggregate.base.is_some() {
            write!(list, "{:>10} ", change(growth(group), &measure)).ok();
        }
        if aggregate.has_waits() {
            write!(list, "{:>10} ", amount(active(group)[0], &measure)).ok();
        }
        let cell =
            |it| format!("{:>10} {:>6}", amount(it, &measure), share(it, aggregate.current.total));
        writeln!(list, "{}  {value}", cell(total)).ok();
        for (app, part) in owners::apps(&key, group) {
            let indent = change_heading.len() + active_heading.len();
            writeln!(list, "{:indent$}{}    {app}", "", cell(part)).ok();
        }
        write!(details, "\n{key}={value}\n{}", table(group)).ok();
    }
    list + &details
}

/// Shares are of the group.
fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    let mut rows: Vec<_> =
        group.functions.iter().map(|(&frame, [cost, _])| (frame, cost)).collect();
    rows.retain(|(_, cost)| cost.own != 0 || (size.has_callers && cost.total != 0));
    rows.sort_unstable_by_key(|&(frame, cost)| {
        (Reverse((cost.own.unsigned_abs(), cost.total)), aggregate.frames.name(frame), frame)
    });
    let measure = aggregate.measure();
    let cell =
        |value| format!("{:>10} {:>6}", amount(value, &measure), share(value, group.total[0]));
    let mut table = format!("{:>10} {:>6} {:>10} {:>6}  function\n", "self", "", "total", "");
    for &(frame, cost) in rows.iter().take(size.rows) {
        let name = units::shortened(units::function(&aggregate.frames, frame), size.name_columns);
        writeln!(table, "{} {}  {name}", cell(cost.own), cell(cost.total)).ok();
    }
    table + &more(rows.len(), size)
}

pub fn more(rows: usize, size: TableSize) -> String {
    match rows.saturating_sub(size.rows) {
        0 => String::new(),
        more => format!("{:>10} and {more} more\n", "…"),
    }
}
