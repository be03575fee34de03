//! Some functions' values by source line, with the lines' text where it has been handed in.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::calls::{for_each_function, matching, whole_for};
use super::table::{TableSize, cell, cell_heading};
use super::units::shortened;
use crate::model::text;
use crate::query::{Aggregate, Cost, Group, Pattern, SourceLine};

/// Lines that are shown around one with samples.
const CONTEXT: i64 = 2;
const LONGEST_LINE: usize = 200;

type Lines = BTreeMap<i64, [Cost; 2]>;

fn around(line: i64) -> impl Iterator<Item = i64> {
    (line.saturating_sub(CONTEXT)..=line.saturating_add(CONTEXT)).filter(move |_| line > 0)
}

/// What is shown of a file that has samples in these lines.
pub fn excerpt(content: &str, sampled: &BTreeSet<i64>) -> BTreeMap<i64, String> {
    let shown: BTreeSet<_> = sampled.iter().flat_map(|&line| around(line)).collect();
    let lines = (1..).zip(content.lines()).filter(|(number, _)| shown.contains(number));
    let tidy = |code: &str| shortened(text::printable(&code.replace('\t', "    ")), LONGEST_LINE);
    lines.map(|(number, code)| (number, tidy(code))).collect()
}

pub(super) fn listings(
    aggregate: &Aggregate,
    group: &Group,
    pattern: &Pattern,
    size: TableSize,
) -> String {
    let sampled = by_function(aggregate, group);
    for_each_function(aggregate, group, pattern, size, |frame| {
        of_function(aggregate, group, frame, &sampled)
    })
}

/// Of the heaviest function whose lines were asked for.
pub fn of_chosen(aggregate: &Aggregate) -> String {
    let group = aggregate.totals.as_ref().and_then(|totals| totals.groups.values().next());
    let chosen = group.zip(aggregate.options.lines()).and_then(|(group, pattern)| {
        let frame = *matching(aggregate, group, pattern, None).first()?;
        Some(of_function(aggregate, group, frame, &by_function(aggregate, group)))
    });
    chosen.unwrap_or_else(|| "It has no samples here.".into())
}

/// By frame, path and line.
fn by_function<'a>(
    aggregate: &'a Aggregate,
    group: &Group,
) -> BTreeMap<u32, BTreeMap<&'a str, Lines>> {
    let mut sampled = BTreeMap::<_, BTreeMap<_, Lines>>::new();
    if let Some(totals) = &aggregate.totals {
        for (&SourceLine { frame, file, line }, &costs) in &group.answers.lines {
            sampled
                .entry(frame)
                .or_default()
                .entry(&*totals.files.0[file])
                .or_default()
                .insert(line, costs);
        }
    }
    sampled
}

fn of_function(
    aggregate: &Aggregate,
    group: &Group,
    frame: u32,
    sampled: &BTreeMap<u32, BTreeMap<&str, Lines>>,
) -> String {
    let (files, whole) =
        (sampled.get(&frame).into_iter().flatten(), whole_for(aggregate, group, frame));
    files.map(|(path, lines)| listing(aggregate, whole, path, lines)).collect()
}

fn listing(aggregate: &Aggregate, whole: i64, path: &str, sampled: &Lines) -> String {
    // Beside two changes, the text would be out of sight.
    let first = usize::from(aggregate.base.is_some());
    if sampled.keys().all(|&line| line == 0) {
        return "Its lines are not known: the program has no debug information for them.\n".into();
    }
    let content = aggregate.sources.get(path);
    let text_of = |line: i64| content?.get(&line).map(String::as_str);
    let context = sampled.keys().flat_map(|&line| around(line)).filter(|&it| text_of(it).is_some());
    let shown: BTreeSet<_> = context.chain(sampled.keys().copied()).collect();

    let titles = ["self", "total"].map(|title| cell_heading(aggregate, title));
    let titles = titles[first..].join(" ");
    let advice = if content.is_some() { "" } else { " (not found; give its folder with --source)" };
    let mut listing = format!("{titles}   line  {}{advice}\n", text::printable(path));
    let blank = " ".repeat(titles.len());
    for &line in &shown {
        if content.is_some() && shown.first() != Some(&line) && !shown.contains(&(line - 1)) {
            writeln!(listing, "{blank} {:>6}", "…").ok();
        }
        let figures = sampled.get(&line).map_or(blank.clone(), |costs| {
            let values = [costs.map(|it| it.own), costs.map(|it| it.total)];
            values.map(|it| cell(aggregate, whole, it))[first..].join(" ")
        });
        let number = if line == 0 { "?".into() } else { line.to_string() };
        let row = format!("{figures} {number:>6}  {}", text_of(line).unwrap_or_default());
        writeln!(listing, "{}", row.trim_end()).ok();
    }
    listing
}
