//! Folded stacks: a line for each, root first, then its value.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::model::text;
use crate::profile::unknown_in;
use crate::query::{Aggregate, FrameKind, scaled, sum_of_pairs};

/// Sorted. With a base, its value comes before the current one.
pub fn write_folded(aggregate: &Aggregate, mut output: impl Write) -> io::Result<()> {
    let (frames, by) = (&aggregate.frames, aggregate.by());
    let table = aggregate.whole_stacks.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
    // Other tools know a native function by its name alone.
    let name = |frame| match frames.kind(frame) {
        FrameKind::Native => frames.bare_name(frame).into(),
        _ => frames.unnamed_module(frame).map_or(frames.name(frame).into(), unknown_in),
    };
    let names: Vec<_> = frames.ids().map(|frame| plain(&name(frame))).collect();
    let roots = table.groups.iter().map(|values| {
        Vec::from_iter(by.iter().zip(values).map(|(key, it)| plain(&format!("{key}={it}"))))
    });
    let (roots, mut sums) = (Vec::from_iter(roots), BTreeMap::<String, [i64; 2]>::new());
    for (group, stack, values) in table.iter() {
        let path = roots[group].iter().chain(stack.iter().map(|&frame| &names[frame as usize]));
        let path: Vec<_> =
            path.map(String::as_str).chain(stack.is_empty().then_some("[unknown]")).collect();
        let sum = sums.entry(path.join(";")).or_default();
        *sum = sum_of_pairs([*sum, values].into_iter());
    }
    let factor = aggregate.base.as_ref().map(|_| aggregate.base_factor());
    for (path, [current, base]) in sums.into_iter().filter(|(_, values)| *values != [0, 0]) {
        let base = factor.map(|factor| format!(" {}", scaled(base, factor))).unwrap_or_default();
        writeln!(output, "{path}{base} {current}")?;
    }
    Ok(())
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
