//! Folded stacks: a line for each, root first, then its value.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::comparison::scaled;
use crate::model::text;
use crate::query::{Aggregate, FrameKind};

pub fn write_folded(
    aggregate: &Aggregate,
    by: Option<&str>,
    mut output: impl Write,
) -> io::Result<()> {
    lines(aggregate, by, |name, _| name).try_for_each(|line| writeln!(output, "{line}"))
}

/// Sorted. With a base, its value comes before the current one. `dress` gets each frame's name.
pub fn lines(
    aggregate: &Aggregate,
    by: Option<&str>,
    mut dress: impl FnMut(String, FrameKind) -> String,
) -> impl Iterator<Item = String> {
    let names: Vec<_> =
        aggregate.frames.iter().map(|(name, kind)| dress(plain(name), kind)).collect();
    let mut sums = BTreeMap::<String, [i64; 2]>::new();
    if let Some(stack_table) = &aggregate.stack_table {
        let root = |set: &Vec<(String, String)>| {
            let key = by?;
            let value = set.iter().find(|(own, _)| own == key).map_or("", |(_, value)| value);
            Some(dress(plain(&format!("{key}={value}")), FrameKind::Unnamed))
        };
        let roots: Vec<_> = stack_table.label_sets.iter().map(root).collect();
        let nowhere = dress("[unknown]".into(), FrameKind::Unnamed);
        for ((set, stack, _), values) in stack_table.sums() {
            let stack = &stack_table.stacks[stack as usize];
            let frames = stack.iter().map(|&frame| names[frame as usize].as_str());
            let frames = frames.chain(stack.is_empty().then_some(nowhere.as_str()));
            let frames: Vec<_> = roots[set as usize].as_deref().into_iter().chain(frames).collect();
            let sum = sums.entry(frames.join(";")).or_default();
            *sum = [0, 1].map(|side| sum[side].saturating_add(values[side]));
        }
    }
    let factor = aggregate.base.as_ref().map(|_| aggregate.base_factor());
    sums.into_iter().filter(|(_, values)| *values != [0, 0]).map(
        move |(mut line, [current, base])| {
            if let Some(factor) = factor {
                write!(line, " {}", scaled(base, factor)).ok();
            }
            write!(line, " {current}").ok();
            line
        },
    )
}

/// The format has no escapes, so whatever a reader would take for a separator, a comment or a
/// value is spelled otherwise.
fn plain(name: &str) -> String {
    let mut name = text::printable(name).trim().replace(';', ":");
    let is_number = |word: &str| word.chars().all(|it| it.is_ascii_digit() || it == '.');
    if let Some(space) = name.rfind(' ').filter(|&space| is_number(&name[space + 1..])) {
        name.replace_range(space..=space, "_");
    }
    if name.is_empty() || name.starts_with('#') {
        name.insert(0, '_');
    }
    name
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Whatever a frame is called, it is one frame of one line, and no part of the value.
        #[test]
        fn a_name_is_one_frame(name in "[ ;#\n\r\u{2028}\x1ba1.é]{0,8}") {
            let plain = plain(&name);
            let is_value = plain.rsplit_once(' ').is_some_and(|(_, last)| last.parse::<f64>().is_ok());
            prop_assert!(!plain.is_empty() && plain == plain.trim() && !is_value, "{plain:?}");
            let separators = [';', '\n', '\r', '\u{2028}', '\x1b'];
            prop_assert!(!plain.contains(separators) && !plain.starts_with('#'));
        }
    }
}
