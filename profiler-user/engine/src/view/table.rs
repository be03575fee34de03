//! Self and total values by function.

use std::cmp::Reverse;
use std::fmt::Write;

use jiff::tz::TimeZone;

use super::units::{self, amount, change, share};
use super::{calls, comparison, groups, owners, places, resident, source, waits};
use crate::model::text;
use crate::query::{Aggregate, Cost, Group};

/// Of resident sizes, unless a table has no limit.
const MOST_PROCESSES: usize = 5;

/// How much of a table is shown.
#[derive(Clone, Copy)]
pub struct TableSize {
    pub rows: usize,
    pub name_columns: usize,
    /// Functions that only call others.
    pub has_callers: bool,
    /// Whether several services' totals come first.
    pub has_services: bool,
    /// With one, waiting and memory go by function too.
    pub order: Option<Order>,
}

impl TableSize {
    pub const ALL: Self = Self {
        rows: usize::MAX,
        name_columns: usize::MAX,
        has_callers: true,
        has_services: false,
        order: None,
    };
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
pub enum Order {
    #[cfg_attr(feature = "clap", value(name = "self"))]
    Own,
    Total,
}

/// One table, or with a label to group by, a list of the groups and then a table for each.
pub fn tables(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let tables = by_group(aggregate, size, zone);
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

fn by_group(aggregate: &Aggregate, size: TableSize, zone: &TimeZone) -> String {
    let Some(totals) = &aggregate.totals else { return String::new() };
    let table = |group: &Group| match (aggregate.options.calls(), aggregate.options.lines()) {
        (Some(pattern), _) => calls::tables(aggregate, group, pattern, size),
        (_, Some(pattern)) => source::listings(aggregate, group, pattern, size),
        _ if aggregate.has_places() && size.order.is_none() => {
            waits::table(aggregate, group, size, zone)
        }
        _ if aggregate.base.is_some() => comparison::table(aggregate, group, size),
        _ => table(aggregate, group, size),
    };
    if !aggregate.by().is_empty() {
        return groups::by_labels(aggregate, totals, size, table);
    }
    let Some(all) = totals.groups.values().next() else { return String::new() };
    match groups::services(aggregate) {
        services if services.is_empty() || !size.has_services => owners::line(all) + &table(all),
        services if aggregate.has_waits() => {
            groups::line_of_services(aggregate, &services) + &table(all)
        }
        services => {
            format!("{}\n{}", groups::list_of_services(aggregate, &services, size), table(all))
        }
    }
}

/// The current side's, in the table's order.
pub fn functions(aggregate: &Aggregate, group: &Group, order: Option<Order>) -> Vec<(u32, Cost)> {
    let mut rows: Vec<_> =
        group.functions.iter().map(|(&frame, &[cost, _])| (frame, cost)).collect();
    rows.sort_by_cached_key(|&(frame, Cost { own, total })| {
        let sizes = if order == Some(Order::Total) { [total, own] } else { [own, total] };
        (Reverse(sizes.map(i64::unsigned_abs)), aggregate.frames.rank(frame))
    });
    rows
}

/// A value and its share. In a comparison, its change comes first.
pub(super) fn cell(aggregate: &Aggregate, whole: i64, values: [i64; 2]) -> String {
    let measure = aggregate.measure();
    let growth =
        aggregate.base.as_ref().map(|_| comparison::growth(values, aggregate.base_factor()));
    let growth = growth.map(|it| format!("{:>10} ", change(it, &measure))).unwrap_or_default();
    format!("{growth}{:>10} {:>6}", amount(values[0], &measure), share(values[0], whole))
}

/// What stands above such cells.
pub(super) fn cell_heading(aggregate: &Aggregate, title: &str) -> String {
    let growth = if aggregate.base.is_some() { "    change " } else { "" };
    format!("{growth}{title:>10} {:>6}", "")
}

fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    let mut rows = functions(aggregate, group, size.order);
    rows.retain(|(_, cost)| cost.own != 0 || (size.has_callers && cost.total != 0));
    let shown = rows.iter().take(size.rows);
    let names =
        units::functions(&aggregate.frames, shown.clone().map(|it| it.0), size.name_columns);
    let [own, total] = ["self", "total"].map(|title| cell_heading(aggregate, title));
    let mut table = format!("{own} {total}  function\n");
    for ((_, cost), name) in shown.zip(names) {
        let [own, total] =
            [cost.own, cost.total].map(|it| cell(aggregate, group.counted[0], [it, 0]));
        writeln!(table, "{own} {total}  {name}").ok();
    }
    table + &more(rows.len(), size)
}

/// Each key, with its heaviest values.
pub fn labels(aggregate: &Aggregate, size: TableSize) -> String {
    let (measure, mut table) = (aggregate.measure(), String::new());
    for (key, values) in &aggregate.labels.sums {
        let mut values: Vec<_> = values.iter().collect();
        values.sort_unstable_by_key(|&(value, sum)| (Reverse(sum), value));
        writeln!(table, "{}", text::printable(key)).ok();
        for &(value, &sum) in values.iter().take(size.rows) {
            let (sum, share) = (amount(sum, &measure), share(sum, aggregate.current.total));
            writeln!(table, "{sum:>10} {share:>6}  {}", units::label_value(value)).ok();
        }
        table += &more(values.len(), size);
    }
    if table.is_empty() { "The samples have no labels.\n".into() } else { table }
}

pub(super) fn more(rows: usize, size: TableSize) -> String {
    match rows.saturating_sub(size.rows) {
        0 => String::new(),
        more => format!("{:>10} and {more} more\n", "…"),
    }
}
