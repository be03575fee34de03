//! Self and total values by function.

use std::cmp::Reverse;
use std::fmt::Write;

use super::comparison;
use super::units::{self, amount, change, share};
use crate::model::text;
use crate::query::{Aggregate, Group};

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
    let Some(totals) = &aggregate.totals else { return String::new() };
    let table = |group| match aggregate.base {
        Some(_) => comparison::table(aggregate, group, size),
        None => table(aggregate, group, size),
    };
    let Some(key) = totals.by.as_deref().map(text::printable) else {
        return totals.groups.values().map(table).collect();
    };
    let (measure, factor) = (aggregate.measure(), aggregate.base_factor());
    let growth = |group: &Group| comparison::growth(group.total, factor);
    let mut groups: Vec<_> = totals.groups.iter().collect();
    groups.sort_by_key(|(value, group)| (Reverse(growth(group).unsigned_abs()), *value));

    let change_heading = if aggregate.base.is_some() { "    change " } else { "" };
    let mut list = format!("{change_heading}{:>10} {:>6}  {key}\n", "total", "");
    let mut details = String::new();
    for (value, group) in groups {
        let (value, [total, _]) = (units::label_value(value), group.total);
        if aggregate.base.is_some() {
            write!(list, "{:>10} ", change(growth(group), &measure)).ok();
        }
        let (total, share) = (amount(total, &measure), share(total, aggregate.current.total));
        writeln!(list, "{total:>10} {share:>6}  {value}").ok();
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
