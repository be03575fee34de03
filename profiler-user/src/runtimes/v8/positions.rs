//! Tables that lead from code to places in a script, and from those to lines.

use serde::{Deserialize, Serialize};

/// A place in the source of a function, or of one that is inlined in it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// In units of UTF-16 from the start of the script.
    pub offset: u32,
    pub inlining: Option<u16>,
}

impl Position {
    /// The lowest bit marks a place in V8's own source. Each number is stored plus one, so 0 is none.
    pub fn unpack(bits: u64) -> Option<Self> {
        let offset =
            ((bits >> 1) as u32 & ((1 << 30) - 1)).checked_sub(1).filter(|_| bits & 1 == 0)?;
        Some(Self { offset, inlining: ((bits >> 31) as u16).checked_sub(1) })
    }
}

/// Offsets in the code, which rise, and the position of the code from each on.
pub fn decode(table: &[u8], major_version: u32) -> Vec<(u32, Position)> {
    let (mut entries, mut offset, mut bits) = (Vec::new(), 0u32, 0u64);
    let mut table = gimli::EndianSlice::new(table, gimli::LittleEndian);
    let mut number = || gimli::leb128::read::unsigned(&mut table).ok();
    while let Some((step, change)) = number().zip(number()) {
        // Its lowest bits say whether a statement begins here.
        let step = step >> if major_version >= 14 { 2 } else { 1 };
        offset = offset.saturating_add(step.try_into().unwrap_or(u32::MAX));
        bits = bits.wrapping_add((change >> 1) ^ (change & 1).wrapping_neg());
        entries.extend(Position::unpack(bits).map(|position| (offset, position)));
    }
    entries
}

/// The index of the entry that covers an offset.
pub fn entry_at<T>(entries: &[(u32, T)], offset: u32) -> Option<usize> {
    entries.partition_point(|(start, _)| *start <= offset).checked_sub(1)
}

/// Where each line of a script but the first begins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LineStarts {
    starts: Vec<u32>,
    units: u32,
    follows_return: bool,
}

impl LineStarts {
    /// Takes the next piece of the script.
    pub fn extend(&mut self, units: &[u16]) {
        for &unit in units {
            self.units = self.units.saturating_add(1);
            if unit == 0x0a && self.follows_return {
                self.starts.pop();
            }
            if matches!(unit, 0x0a | 0x0d | 0x2028 | 0x2029) {
                self.starts.push(self.units);
            }
            self.follows_return = unit == 0x0d;
        }
    }

    pub fn len(&self) -> usize {
        self.starts.len()
    }

    pub fn units(&self) -> usize {
        self.units as usize
    }

    /// `None` past what was read of the script.
    pub fn line(&self, offset: u32) -> Option<u32> {
        (offset <= self.units)
            .then(|| self.starts.partition_point(|&start| start <= offset) as u32 + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_encodings_give_offsets_and_inlinings() {
        let at = |offset, inlining| Position { offset, inlining };
        let expected = [(0, at(9, None)), (5, at(7, None)), (5, at(7, Some(0)))];
        assert_eq!(decode(&[0, 40, 11, 7, 0, 0x80, 0x80, 0x80, 0x80, 0x10], 13), expected);
        assert_eq!(decode(&[3, 40, 22, 7, 1, 0x80, 0x80, 0x80, 0x80, 0x10], 14), expected);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn any_table_is_sorted(table: Vec<u8>) {
            prop_assert!(decode(&table, 12).is_sorted_by_key(|it| it.0));
        }

        #[test]
        fn lines_end_in_any_way(lines in prop::collection::vec("[a-z]{1,3}(\n|\r\n|\r|\u{2028})", 1..9), cut in 1..5usize) {
            let units: Vec<_> = lines.concat().encode_utf16().collect();
            let mut starts = LineStarts::default();
            units.chunks(cut).for_each(|piece| starts.extend(piece));
            prop_assert_eq!(starts.line(units.len() as u32 - 1), Some(lines.len() as u32));
        }
    }
}
