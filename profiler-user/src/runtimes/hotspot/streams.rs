//! HotSpot's packed integers (UNSIGNED5), and the line tables that are made of them.

/// Where the line changes: a bytecode's index, and its line.
pub type Lines = Vec<(u16, u16)>;

pub struct Stream<I> {
    bytes: I,
    /// From JDK 20 on, no byte of an integer is 0.
    bias: u8,
}

impl<I: Iterator<Item = u8>> Stream<I> {
    pub fn new(bytes: I, major_version: u64) -> Self {
        Self { bytes, bias: (major_version >= 20).into() }
    }

    /// Each byte counts 64 times the one before it, and a byte below 192 is the last.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = self.bytes.next()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.bias)?) << (6 * place));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    /// The sign is in the lowest bit.
    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|it| (it >> 1).cast_signed() ^ -(it & 1).cast_signed())
    }

    /// In the order of the bytecode. Each entry is a step from the one before.
    pub fn lines(mut self) -> Option<Lines> {
        let (mut lines, mut index, mut line) = (Lines::new(), 0i32, 0i32);
        while lines.len() <= u16::MAX.into() {
            let (indices, steps) = match self.bytes.next()? {
                0 => {
                    lines.sort_by_key(|&(index, _)| index);
                    return Some(lines);
                }
                0xff => (self.signed()?, self.signed()?),
                both => ((both >> 3).into(), (both & 7).into()),
            };
            (index, line) = (index.checked_add(indices)?, line.checked_add(steps)?);
            lines.push((index.try_into().ok()?, line.try_into().ok()?));
        }
        None
    }
}

/// The position of the entry that covers a bytecode.
pub fn entry_at(lines: &[(u16, u16)], index: u64) -> Option<usize> {
    lines.partition_point(|&(start, _)| u64::from(start) <= index).checked_sub(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn packed(mut value: u32, bias: u32) -> Vec<u8> {
        let (mut bytes, last_values) = (Vec::new(), 192 - bias);
        while value >= last_values && bytes.len() < 4 {
            value -= last_values;
            bytes.push((192 + value % 64) as u8);
            value /= 64;
        }
        bytes.push((value + bias) as u8);
        bytes
    }

    /// A step that is large or backwards takes the long form.
    #[test]
    fn a_line_table_is_read_in_order() {
        let bytes = [0xff, 20, 84, 4 << 3 | 1, 0xff, 27, 3, 0];
        let lines = Stream::new(bytes.into_iter(), 17).lines().unwrap();
        assert_eq!(lines, [(0, 41), (10, 42), (14, 43)]);
        assert_eq!([9, 10, 99].map(|index| entry_at(&lines, index)), [0, 1, 2].map(Some));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn integers_come_back_with_and_without_bias(value: u32, shift in 0..32) {
            for (version, bias) in [(17, 0), (21, 1)] {
                let mut stream = Stream::new(packed(value >> shift, bias).into_iter(), version);
                prop_assert_eq!(stream.unsigned(), Some(value >> shift));
                prop_assert_eq!(stream.unsigned(), None);
            }
        }

        #[test]
        fn any_bytes_give_sorted_lines_or_none(bytes: Vec<u8>) {
            let lines = Stream::new(bytes.iter().copied(), 21).lines().unwrap_or_default();
            prop_assert!(lines.len() <= bytes.len() && lines.is_sorted_by_key(|it| it.0));
        }
    }
}
