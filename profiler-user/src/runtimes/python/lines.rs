//! CPython's line tables. Each function gives `None` for an instruction that has no line, or that
//! `table` does not reach.

/// `co_lnotab`: pairs of the bytes and the lines from one line's start to the next's. The last line has
/// no pair to end it, so only a whole table can tell that one.
pub fn line_before_3_10(table: &[u8], is_whole: bool, first_line: i32, byte: u32) -> Option<u32> {
    let (mut line, mut start) = (i64::from(first_line), 0);
    for &[bytes, lines] in table.as_chunks().0 {
        start += u32::from(bytes);
        if start > byte {
            return line.try_into().ok();
        }
        line += i64::from(lines.cast_signed());
    }
    line.try_into().ok().filter(|_| is_whole)
}

/// Pairs of the bytes that a line has, and how far it is from the last.
pub fn line_in_3_10(table: &[u8], first_line: i32, instruction: u32) -> Option<u32> {
    let (mut line, mut end) = (i64::from(first_line), 0);
    for &[bytes, lines] in table.as_chunks().0 {
        let lines = Some(lines.cast_signed()).filter(|&lines| lines != i8::MIN);
        line += i64::from(lines.unwrap_or(0));
        end += u32::from(bytes);
        if end / 2 > instruction {
            return lines.and(line.try_into().ok());
        }
    }
    None
}

/// From 3.11 on, each entry is one byte with the high bit set, which gives its form and how many code
/// units it covers, and then bytes without that bit.
pub fn line_at(table: &[u8], first_line: i32, instruction: u32) -> Option<u32> {
    let (mut line, mut covered) = (i64::from(first_line), 0);
    for (at, &head) in table.iter().enumerate().filter(|&(_, byte)| byte & 0x80 != 0) {
        let form = head >> 3 & 15;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_varint(&table[at + 1..])?,
            _ => 0,
        };
        covered += u32::from(head & 7) + 1;
        if covered > instruction {
            return line.try_into().ok().filter(|_| form != 15);
        }
    }
    None
}

/// Six bits in each byte, the lowest first. The lowest of all is the sign.
fn signed_varint(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 64 == 0)?;
    let value = bytes[..=last].iter().rfold(0, |value, byte| value << 6 | i64::from(byte & 63));
    Some(if value & 1 == 0 { value >> 1 } else { -(value >> 1) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// An entry in the long form, or with no change of line, one that has no location.
    fn entry(change: Option<i32>, units: u8) -> Vec<u8> {
        let Some(change) = change else { return vec![0xf8 | (units - 1)] };
        let mut value = change.unsigned_abs() << 1 | u32::from(change < 0);
        let mut bytes = vec![0xf0 | (units - 1)];
        while value >= 64 {
            bytes.push(64 | (value & 63) as u8);
            value >>= 6;
        }
        bytes.extend([value as u8, 0, 5, 9]);
        bytes
    }

    /// The short forms stay on their line, and the one-line forms go on by 0, 1 or 2.
    #[test]
    fn short_forms() {
        let table = [0x80, 0, 0xd9, 4, 9, 0x88, 0x11, 0xe0, 4, 9, 0xe8, 3];
        let lines: Vec<_> = (0..7).map(|instruction| line_at(&table, 10, instruction)).collect();
        assert_eq!(lines, [Some(10), Some(11), Some(11), Some(11), Some(13), Some(12), None]);
    }

    /// Line 11 has four bytes, line 211 two, and line 210 the rest.
    #[test]
    fn older_forms() {
        let table = [0, 1, 4, 127, 0, 73, 2, 0xff];
        let lines =
            |is_whole| [0, 2, 4, 6].map(|byte| line_before_3_10(&table, is_whole, 10, byte));
        assert_eq!(lines(true), [11, 11, 211, 210].map(Some));
        assert_eq!(lines(false), [Some(11), Some(11), Some(211), None]);
        let table = [4, 1, 0, 127, 2, 73, 2, 0x80, 2, 0xff];
        let lines = [0, 1, 2, 3, 4, 5].map(|instruction| line_in_3_10(&table, 10, instruction));
        assert_eq!(lines, [Some(11), Some(11), Some(211), None, Some(210), None]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Every instruction gets its line, and from a table that is cut, that line or none.
        #[test]
        fn cut_tables_never_mislead(
            entries in prop::collection::vec((prop::option::of(-5000..5000), 1..=8u8), 1..20),
            cut in any::<prop::sample::Index>(),
        ) {
            let table: Vec<_> = entries.iter().flat_map(|&(change, units)| entry(change, units)).collect();
            let (mut line, mut expected) = (1_000_000, Vec::new());
            for (change, units) in entries {
                line += change.unwrap_or(0);
                expected.extend(vec![change.map(|_| line as u32); units.into()]);
            }
            for (instruction, expected) in (0..).zip(expected) {
                prop_assert_eq!(line_at(&table, 1_000_000, instruction), expected);
                let from_part = line_at(&table[..cut.index(table.len())], 1_000_000, instruction);
                prop_assert!(from_part.is_none() || from_part == expected);
            }
        }
    }
}
