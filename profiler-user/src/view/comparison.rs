//! What grew and what shrank, by function.

use std::cmp::Reverse;
use std::fmt::Write;

use super::table::{TableSize, more};
use super::units::{self, amount, change};
use crate::query::{Aggregate, Group};

pub fn scaled(base: i64, factor: f64) -> i64 {
    (base as f64 * factor).round() as i64
}

pub fn growth([current, base]: [i64; 2], factor: f64) -> i64 {
    current.saturating_sub(scaled(base, factor))
}

pub fn table(aggregate: &Aggregate, group: &Group, size: TableSize) -> String {
    let (measure, factor) = (aggregate.measure(), aggregate.base_factor());
    // Less than this is the rounding of the base.
    let noise = aggregate.current.total.saturating_abs() / 100_000;
    let beyond_noise = |growth: i64| if growth.saturating_abs() > noise { growth } else { 0 };
    let rows = group.functions.iter().map(|(&frame, [current, base])| {
        let changes = [[current.own, base.own], [current.total, base.total]];
        let changes = changes.map(|pair| beyond_noise(growth(pair, factor)));
        (changes, frame, current.own, scaled(base.own, factor))
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_unstable_by_key(|&(changes, frame, ..)| {
        (Reverse(changes.map(i64::unsigned_abs)), aggregate.frames.name(frame), frame)
    });

    let mut table = String::new();
    for (title, wanted) in [("grew", 1), ("shrank", -1)] {
        let direction = |[own, total]: [i64; 2]| if own == 0 { total } else { own }.signum();
        let rows: Vec<_> = rows.iter().filter(|row| direction(row.0) == wanted).collect();
        if rows.is_empty() {
            writeln!(table, "Nothing {title}.").ok();
            continue;
        }
        let [own, base, now, total] = ["self", "base self", "self now", "total"];
        writeln!(table, "{own:>10} {base:>10} {now:>10} {total:>10}  {title}").ok();
        for &&(changes, frame, now, base) in rows.iter().take(size.rows) {
            let [own, total] = changes.map(|growth| change(growth, &measure));
            let [base, now] = [base, now].map(|value| amount(value, &measure));
            let name =
                units::shortened(units::function(&aggregate.frames, frame), size.name_columns);
            writeln!(table, "{own:>10} {base:>10} {now:>10} {total:>10}  {name}").ok();
        }
        table += &more(rows.len(), size);
    }
    table
}
