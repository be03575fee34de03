//! `perf-PID.map`: lines of `START SIZE NAME`, in hex.

use std::ops::Range;

use super::messages::{JitChange, MapLines, Parsed, Written};
use crate::model::{Address, Unnamed, limits, text};

/// Code that is further apart is in another space, and later code is likely to go in between.
const WIDEST_GAP: u64 = 64 << 10;

/// A line counts only once it has its newline: half a name would be a wrong one.
pub fn parse_perf_map(bytes: &[u8]) -> Parsed {
    let mut parsed = Parsed::default();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        if line.len() > limits::JIT_LINE_BYTES {
            parsed.problem = Some(Unnamed::JitOverLimit);
            break;
        }
        if !line.ends_with(b"\n") {
            break;
        }
        parsed.used += line.len();
        match parse_line(line.trim_ascii()) {
            Some((range, _)) if range.is_empty() => {}
            Some((range, name)) => add(&mut parsed.changes, range, &text::borrowed(name)),
            None if line.trim_ascii().is_empty() => {}
            None => parsed.problem = Some(Unnamed::JitCorrupt),
        }
    }
    parsed
}

fn parse_line(line: &[u8]) -> Option<(Range<Address>, &[u8])> {
    let (start, rest) = number(line)?;
    let (size, name) = number(rest)?;
    Some((Address(start)..Address(start.checked_add(size)?), name))
}

fn add(changes: &mut Vec<JitChange>, range: Range<Address>, name: &str) {
    let is_near = |last: &Range<Address>| {
        range.start.0.checked_sub(last.end.0).is_some_and(|gap| gap <= WIDEST_GAP)
    };
    match changes.last_mut() {
        Some(JitChange::Lines(lines, _)) if lines.ranges.last().is_some_and(is_near) => {
            lines.push(range, name)
        }
        _ => {
            let mut lines = MapLines::default();
            lines.push(range, name);
            changes.push(JitChange::Lines(lines, Written::default()));
        }
    }
}

/// The number that `text` begins with, and what follows the blanks after it.
fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().position(u8::is_ascii_whitespace)?);
    let digits =
        digits.strip_prefix(b"0x").or_else(|| digits.strip_prefix(b"0X")).unwrap_or(digits);
    Some((u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?, rest.trim_ascii_start()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn entries(parsed: &Parsed) -> Vec<(u64, u64, String)> {
        let entries = |change: &JitChange| {
            let JitChange::Lines(lines, _) = change else { panic!("a perf map has only lines") };
            let entry = |(line, range): (_, &Range<Address>)| {
                (range.start.0, range.end.0 - range.start.0, lines.name(line).to_owned())
            };
            lines.ranges.iter().enumerate().map(entry).collect::<Vec<_>>()
        };
        parsed.changes.iter().flat_map(entries).collect()
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// However the lines are spelled, and wherever the writer has got to, the result is the same.
        #[test]
        fn spelling_and_timing_do_not_matter(
            lines in prop::collection::vec((0..1u64 << 47, 1..1u64 << 20, "[a-z:<é][a-z :;<>]{0,12}[a-z]", 0..4usize, 0..3usize), 0..12),
            cut: prop::sample::Index,
        ) {
            let spell = |(start, size, name, style, end): &(u64, u64, String, usize, usize)| {
                let numbers = [format!("{start:x} {size:x} "), format!("0x{start:016x} 0x{size:x} "), format!("0X{start:X}\t{size:X}\t"), format!(" {start:X}  {size:x}  ")];
                format!("{}{name}{}", numbers[*style], ["\n", "\r\n", "\n\n"][*end])
            };
            let file = lines.iter().map(spell).collect::<String>().into_bytes();
            let first = parse_perf_map(&file[..cut.index(file.len() + 1)]);
            let second = parse_perf_map(&file[first.used..]);
            let expected: Vec<_> = lines.into_iter().map(|(start, size, name, ..)| (start, size, name)).collect();
            prop_assert_eq!([entries(&first), entries(&second)].concat(), expected);
            prop_assert_eq!((first.problem, second.problem), (None, None));
        }

        /// Garbage costs only its own lines.
        #[test]
        fn a_good_line_survives_garbage(garbage: Vec<u8>) {
            let parsed = parse_perf_map(&[&garbage[..], b"\nffffffffffffffff 10 wraps\n10 20 good\n"].concat());
            prop_assert_eq!(entries(&parsed).pop(), Some((0x10, 0x20, "good".into())));
            prop_assert_eq!(parsed.problem, Some(Unnamed::JitCorrupt));
        }
    }
}
