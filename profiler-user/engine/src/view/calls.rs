//! The callers and callees of some functions.

use std::cmp::Reverse;
use std::fmt::Write;

use foldhash::HashMap;

use super::table::{Order, TableSize, cell, cell_heading, functions, more};
use super::units;
use crate::query::{Aggregate, Group, Pattern};

/// Callers and then callees, the heaviest first, each with the value of those calls by side.
pub type Neighbours = [Vec<(u32, [i64; 2])>; 2];

/// By frame.
pub fn neighbours(aggregate: &Aggregate, group: &Group) -> HashMap<u32, Neighbours> {
    let mut neighbours = HashMap::<u32, Neighbours>::default();
    for (&[caller, callee], &values) in &group.answers.calls {
        neighbours.entry(callee).or_default()[0].push((caller, values));
        neighbours.entry(caller).or_default()[1].push((callee, values));
    }
    for rows in neighbours.values_mut().flatten() {
        rows.sort_unstable_by_key(|&(frame, values)| {
            (Reverse(values), aggregate.frames.rank(frame))
        });
    }
    neighbours
}

/// The heaviest first.
pub fn matching(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    order: Option<Order>,
) -> Vec<u32> {
    let ranked = functions(aggregate, group, order.or(Some(Order::Total)));
    ranked.into_iter().map(|it| it.0).filter(|&it| pattern.has(it)).collect()
}

/// What a function's calls and lines are shares of. Beside idle threads, any wait would be nothing.
pub fn whole_for(aggregate: &Aggregate, group: &Group, frame: u32) -> i64 {
    let own = group.functions.get(&frame).filter(|_| aggregate.has_waits());
    own.map_or(group.counted[0], |[cost, _]| cost.total)
}

/// One block for each function.
pub(super) fn tables(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    size: TableSize,
) -> String {
    let mut neighbours = neighbours(aggregate, group);
    for_each_function(aggregate, group, pattern, size, |frame| {
        let (mut block, whole) = (String::new(), whole_for(aggregate, group, frame));
        let both = neighbours.remove(&frame).unwrap_or_default();
        for (rows, title) in
            both.into_iter().zip(["callers", "callees"]).filter(|it| !it.0.is_empty())
        {
            let names =
                units::functions(&aggregate.frames, rows.iter().map(|it| it.0), size.name_columns);
            writeln!(block, "{}  {title}", cell_heading(aggregate, "")).ok();
            for ((_, values), name) in rows.iter().zip(names).take(size.rows) {
                writeln!(block, "{}    {name}", cell(aggregate, whole, *values)).ok();
            }
            block += &more(rows.len(), size);
        }
        block
    })
}

/// Each function that matches, with its self and total value, and then what `details` says of it.
pub(super) fn for_each_function(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    size: TableSize,
    mut details: impl FnMut(u32) -> String,
) -> String {
    let matching = matching(aggregate, group, pattern, size.order);
    let blocks = matching.iter().take(size.rows).map(|&frame| {
        let (costs, whole) = (group.functions[&frame], whole_for(aggregate, group, frame));
        let [own, total] =
            [costs.map(|it| it.own), costs.map(|it| it.total)].map(|it| cell(aggregate, whole, it));
        let name = units::function(&aggregate.frames, frame);
        format!("{name}\n{total}  total\n{own}  self\n{}", details(frame))
    });
    match blocks.collect::<Vec<_>>().join("\n") {
        none if none.is_empty() => "No function matches.\n".into(),
        blocks => blocks + &more(matching.len(), size),
    }
}
