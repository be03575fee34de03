//! The callers and callees of some functions.

use std::cmp::Reverse;
use std::fmt::Write;

use foldhash::HashMap;

use super::table::{Order, TableSize, cell, cell_heading, functions, more};
use super::units;
use crate::query::{Aggregate, Group, Pattern};

/// One block for each function, the heaviest first.
pub fn tables(aggregate: &Aggregate, group: &Group, pattern: &Pattern, size: TableSize) -> String {
    let mut neighbours = HashMap::<u32, [Vec<_>; 2]>::default();
    for (&[caller, callee], &values) in &group.answers.calls {
        neighbours.entry(callee).or_default()[0].push((caller, values));
        neighbours.entry(caller).or_default()[1].push((callee, values));
    }
    for_each_function(aggregate, group, pattern, size, |frame| {
        let mut block = String::new();
        let both = neighbours.remove(&frame).unwrap_or_default();
        for (mut rows, title) in
            both.into_iter().zip(["callers", "callees"]).filter(|it| !it.0.is_empty())
        {
            rows.sort_unstable_by_key(|&(frame, values)| {
                (Reverse(values), aggregate.frames.name(frame))
            });
            let names =
                units::functions(&aggregate.frames, rows.iter().map(|it| it.0), size.name_columns);
            writeln!(block, "{}  {title}", cell_heading(aggregate, "")).ok();
            for ((_, values), name) in rows.iter().zip(names).take(size.rows) {
                writeln!(block, "{}    {name}", cell(aggregate, group, *values)).ok();
            }
            block += &more(rows.len(), size);
        }
        block
    })
}

/// Each function that matches, with its self and total value, and then what `details` says of it.
pub fn for_each_function(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    size: TableSize,
    mut details: impl FnMut(u32) -> String,
) -> String {
    let ranked = functions(aggregate, group, size.order.or(Some(Order::Total)));
    let matching: Vec<_> = ranked.iter().map(|it| it.0).filter(|&it| pattern.has(it)).collect();
    let blocks = matching.iter().take(size.rows).map(|&frame| {
        let costs = group.functions[&frame];
        let [own, total] =
            [costs.map(|it| it.own), costs.map(|it| it.total)].map(|it| cell(aggregate, group, it));
        let name = units::function(&aggregate.frames, frame);
        format!("{name}\n{total}  total\n{own}  self\n{}", details(frame))
    });
    match blocks.collect::<Vec<_>>().join("\n") {
        none if none.is_empty() => "No function matches.\n".into(),
        blocks => blocks + &more(matching.len(), size),
    }
}
