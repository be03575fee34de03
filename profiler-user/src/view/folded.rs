//! Folded stacks: a line for each, root first, then its value.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{self, Write};

use super::comparison::scaled;
use crate::model::text;
use crate::query::{Digest, Kind};

pub fn write_folded(digest: &Digest, by: Option<&str>, mut output: impl Write) -> io::Result<()> {
    lines(digest, by, |name, _| name).try_for_each(|line| writeln!(output, "{line}"))
}

/// Sorted. With a base, its value comes before the current one. `dress` gets each frame's name.
pub fn lines(
    digest: &Digest,
    by: Option<&str>,
    mut dress: impl FnMut(String, Kind) -> String,
) -> impl Iterator<Item = String> {
    let names: Vec<_> = digest.frames.iter().map(|(name, kind)| dress(plain(name), kind)).collect();
    let mut sums = BTreeMap::<String, [i64; 2]>::new();
    if let Some(cube) = &digest.cube {
        let root = |set: &Vec<(String, String)>| {
            let key = by?;
            let value = set.iter().find(|(own, _)| own == key).map_or("", |(_, value)| value);
            Some(dress(plain(&format!("{key}={value}")), Kind::Unnamed))
        };
        let roots: Vec<_> = cube.label_sets.iter().map(root).collect();
        let nowhere = dress("[unknown]".into(), Kind::Unnamed);
        for ((set, stack), values) in cube.sums() {
            let stack = &cube.stacks[stack as usize];
            let frames = stack.iter().map(|&frame| names[frame as usize].as_str());
            let frames = frames.chain(stack.is_empty().then_some(nowhere.as_str()));
            let frames: Vec<_> = roots[set as usize].as_deref().into_iter().chain(frames).collect();
            let sum = sums.entry(frames.join(";")).or_default();
            *sum = [0, 1].map(|side| sum[side].saturating_add(values[side]));
        }
    }
    let factor = digest.base.as_ref().map(|_| digest.base_factor());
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
