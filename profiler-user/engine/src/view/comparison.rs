//! What grew and what shrank, by function.

use std::cmp::Reverse;
use std::fmt::Write;

use super::table::{Order, TableSize, more};
use super::units::{self, amount, change, relative_change};
use crate::query::{Aggregate, Change, Group, Verdict, scaled};

/// The verdicts that get a table, with its title.
pub const TABLES: [(Verdict, &str); 3] = [
    (Verdict::Grew, "grew"),
    (Verdict::Shrank, "shrank"),
    (Verdict::Noise, "within sampling noise"),
];

pub struct Row {
    pub frame: u32,
    pub verdict: Verdict,
    /// Of the self value, and of the total.
    pub changes: [Change; 2],
    /// Whichever of them the verdict is about.
    pub telling: Change,
}

pub fn growth([current, base]: [i64; 2], factor: f64) -> i64 {
    current.saturating_sub(scaled(base, factor))
}

/// A function goes by its self value, or by its total if only that has changed beyond noise.
pub fn rows(aggregate: &Aggregate, group: &Group, order: Option<Order>) -> Vec<Row> {
    let Some(judge) = aggregate.judge() else { return Vec::new() };
    let ranked = |[own, total]: [Change; 2]| {
        if order == Some(Order::Total) { [total, own] } else { [own, total] }
    };
    let rows = group.functions.iter().map(|(&frame, &costs)| {
        let changes = judge.changes(costs);
        let first = |holds: fn(&Change) -> bool| ranked(changes).into_iter().find(holds);
        let telling =
            first(|it| it.is_beyond_noise).or(first(|it| it.growth() != 0)).unwrap_or(changes[0]);
        Row { frame, verdict: telling.verdict(), changes, telling }
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_cached_key(|&Row { frame, verdict, changes, .. }| {
        let sizes =
            ranked(changes).map(|it| match it.is_beyond_noise || verdict == Verdict::Noise {
                true => it.growth().unsigned_abs(),
                false => 0,
            });
        (verdict, Reverse(sizes), aggregate.frames.rank(frame))
    });
    rows
}

pub fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    /// Rows within noise are no answer, and must not push the answer off the screen.
    const OF_NOISE: usize = 3;
    let (measure, rows) = (aggregate.measure(), rows(aggregate, group, size.order));
    let names =
        units::functions(&aggregate.frames, rows.iter().map(|it| it.frame), size.name_columns);
    let line = |[own, base, now, total, relative, name]: [&str; 6]| {
        format!("{own:>10} {base:>10} {now:>10} {total:>10} {relative:>7}  {name}\n")
    };
    let mut table = String::new();
    let noise = TableSize {
        rows: if size.rows == usize::MAX { size.rows } else { size.rows / OF_NOISE },
        ..size
    };
    for (verdict, title) in TABLES {
        let size = if verdict == Verdict::Noise { noise } else { size };
        let rows: Vec<_> = rows.iter().zip(&names).filter(|it| it.0.verdict == verdict).collect();
        match verdict {
            Verdict::Noise if rows.is_empty() => continue,
            Verdict::Noise => table.push('\n'),
            _ if rows.is_empty() => {
                writeln!(table, "Nothing {title}.").ok();
                continue;
            }
            _ => {}
        }
        table += &line(["self", "base self", "self now", "total", "by", title]);
        for &(&Row { changes, telling, .. }, name) in rows.iter().take(size.rows) {
            let [own, total] = changes.map(|it| change(it.growth(), &measure));
            let [base, now] = [changes[0].base, changes[0].now].map(|it| amount(it, &measure));
            table += &line([&own, &base, &now, &total, &relative_change(telling), name]);
        }
        table += &more(rows.len(), size);
    }
    table
}
