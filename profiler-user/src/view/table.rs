//! Self and total values by function.

use std::cmp::Reverse;
use std::fmt::Write;
use std::path::PathBuf;

use super::units::{self, amount, change, share};
use super::{calls, comparison, owners, places, resident, source};
use crate::model::text;
use crate::query::{Activity, Aggregate, Cost, Group, Question};

/// Of resident sizes, unless a table has no limit.
const MOST_PROCESSES: usize = 5;

/// How much of a table is shown.
#[derive(Clone, Copy)]
pub struct TableSize<'a> {
    pub rows: usize,
    pub name_columns: usize,
    /// Functions that only call others.
    pub has_callers: bool,
    /// With one, waiting and memory go by function too.
    pub order: Option<Order>,
    /// Where source files are looked for.
    pub sources: &'a [PathBuf],
}

impl TableSize<'_> {
    pub const ALL: Self = Self {
        rows: usize::MAX,
        name_columns: usize::MAX,
        has_callers: true,
        order: None,
        sources: &[],
    };
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Order {
    #[value(name = "self")]
    Own,
    Total,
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
    let table = |group| match &totals.question {
        Some(Question::Callers(pattern)) => calls::tables(aggregate, group, pattern, size),
        Some(Question::Lines(pattern)) => source::listings(aggregate, group, pattern, size),
        None if aggregate.has_places() && size.order.is_none() => {
            places::table(aggregate, group, size)
        }
        None if aggregate.base.is_some() => comparison::table(aggregate, group, size),
        None => table(aggregate, group, size),
    };
    let Some(key) = totals.by.last() else {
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
    let keys = text::printable(&totals.by.join(", "));
    let mut list = format!("{change_heading}{active_heading}{:>10} {:>6}  {keys}\n", "total", "");
    let mut details = String::new();
    for (values, group) in groups {
        let mut values: Vec<_> = values.iter().map(|value| units::label_value(value)).collect();
        if let Some((last, name)) = values.last_mut().zip(owners::name(key, group)) {
            *last += &format!(" {name}");
        }
        let (value, [total, _]) = (values.join(", "), group.total);
        if aggregate.base.is_some() {
            write!(list, "{:>10} ", change(growth(group), &measure)).ok();
        }
        if aggregate.has_waits() {
            write!(list, "{:>10} ", amount(active(group)[0], &measure)).ok();
        }
        let cell =
            |it| format!("{:>10} {:>6}", amount(it, &measure), share(it, aggregate.current.total));
        writeln!(list, "{}  {value}", cell(total)).ok();
        for (app, part) in owners::apps(key, group) {
            let indent = change_heading.len() + active_heading.len();
            writeln!(list, "{:indent$}{}    {app}", "", cell(part)).ok();
        }
        if size.rows > 0 {
            let pairs = totals
                .by
                .iter()
                .zip(values)
                .map(|(key, it)| format!("{}={it}", text::printable(key)));
            write!(details, "\n{}\n{}", pairs.collect::<Vec<_>>().join(", "), table(group)).ok();
        }
    }
    list + &details
}

/// The current side's, in the table's order.
pub fn functions(aggregate: &Aggregate, group: &Group, order: Option<Order>) -> Vec<(u32, Cost)> {
    let mut rows: Vec<_> =
        group.functions.iter().map(|(&frame, &[cost, _])| (frame, cost)).collect();
    rows.sort_unstable_by_key(|&(frame, Cost { own, total })| {
        let sizes = if order == Some(Order::Total) { [total, own] } else { [own, total] };
        (Reverse(sizes.map(i64::unsigned_abs)), aggregate.frames.name(frame), frame)
    });
    rows
}

/// A value and its share of the group. In a comparison, its change comes first.
pub fn cell(aggregate: &Aggregate, group: &Group, values: [i64; 2]) -> String {
    let measure = aggregate.measure();
    let growth =
        aggregate.base.as_ref().map(|_| comparison::growth(values, aggregate.base_factor()));
    let growth = growth.map(|it| format!("{:>10} ", change(it, &measure))).unwrap_or_default();
    format!("{growth}{:>10} {:>6}", amount(values[0], &measure), share(values[0], group.total[0]))
}

/// What stands above such cells.
pub fn cell_heading(aggregate: &Aggregate, title: &str) -> String {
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
        let [own, total] = [cost.own, cost.total].map(|it| cell(aggregate, group, [it, 0]));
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

pub fn more(rows: usize, size: TableSize) -> String {
    match rows.saturating_sub(size.rows) {
        0 => String::new(),
        more => format!("{:>10} and {more} more\n", "…"),
    }
}
