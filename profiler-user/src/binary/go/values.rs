//! Go's tables of a value for each address: pairs of varints, a change of value and a length.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};

pub struct Values<'a> {
    bytes: EndianSlice<'a, LittleEndian>,
    /// What is left of the function.
    code: Range<u64>,
    /// The unit of lengths: the size of the shortest instruction.
    quantum: u64,
    value: i32,
    is_first: bool,
}

impl<'a> Values<'a> {
    pub fn new(bytes: &'a [u8], code: Range<u64>, quantum: u8) -> Self {
        Self {
            bytes: EndianSlice::new(bytes, LittleEndian),
            code,
            quantum: quantum.into(),
            value: -1,
            is_first: true,
        }
    }
}

impl Iterator for Values<'_> {
    type Item = (Range<u64>, i32);

    fn next(&mut self) -> Option<Self::Item> {
        let zigzag = self.bytes.read_uleb128_u32().ok()?;
        if zigzag == 0 && !self.is_first {
            return None;
        }
        self.is_first = false;
        self.value =
            self.value.wrapping_add((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed());
        let start = self.code.start;
        self.code.start = start
            .checked_add(self.bytes.read_uleb128().ok()?.checked_mul(self.quantum)?)
            .filter(|&end| end <= self.code.end)?;
        Some((start..self.code.start, self.value))
    }
}

pub fn value_at(mut values: Values, address: u64) -> Option<i32> {
    values.find(|(code, _)| code.contains(&address)).map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// What is encoded as Go's linker would is read back.
        #[test]
        fn values_come_back(steps in prop::collection::vec((prop_oneof![-99_999..0i32, 1..99_999i32], 1..500u64), 0..20)) {
            let (mut bytes, mut expected, mut value, mut at) = (Vec::new(), Vec::new(), -1, 0x1000);
            for (change, length) in steps {
                prost::encoding::encode_varint(((change << 1) ^ (change >> 31)).cast_unsigned().into(), &mut bytes);
                prost::encoding::encode_varint(length, &mut bytes);
                value += change;
                expected.push((at..at + length * 4, value));
                at += length * 4;
            }
            bytes.push(0);
            prop_assert_eq!(Values::new(&bytes, 0x1000..at, 4).collect::<Vec<_>>(), expected);
        }
    }
}
