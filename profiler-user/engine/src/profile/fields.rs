//! Walks a protobuf message in place. A day's profiles have millions of samples, and a decoder
//! that builds each as a value spends its time allocating.

use anyhow::{Context, Result, bail};

const CUT: &str = "it ends in the middle of a field";

#[derive(Clone, Copy)]
pub enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    /// The next field and its number.
    #[inline]
    pub fn next(&mut self) -> Result<Option<(u64, Field<'a>)>> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let key = varint(&mut self.0)?;
        let length = match key & 7 {
            _ if key >> 3 == 0 => bail!("it is no protobuf message"),
            0 => return Ok(Some((key >> 3, Field::Number(varint(&mut self.0)?)))),
            1 => 8,
            2 => varint(&mut self.0)?,
            5 => 4,
            _ => bail!("it is no protobuf message"),
        };
        let bytes =
            self.0.split_off(..usize::try_from(length).unwrap_or(usize::MAX)).context(CUT)?;
        Ok(Some((key >> 3, Field::Bytes(bytes))))
    }
}

impl<'a> Field<'a> {
    #[inline]
    pub fn number(self) -> Result<u64> {
        let Self::Number(number) = self else { bail!("a field that should be a number is not") };
        Ok(number)
    }

    #[inline]
    pub fn bytes(self) -> Result<&'a [u8]> {
        let Self::Bytes(bytes) = self else { bail!("a field that should be a message is not") };
        Ok(bytes)
    }

    /// The numbers of a repeated field, packed or not.
    #[inline]
    pub fn each(self, mut take: impl FnMut(u64) -> Result<()>) -> Result<()> {
        match self {
            Self::Number(number) => take(number),
            Self::Bytes(mut packed) => {
                while !packed.is_empty() {
                    take(varint(&mut packed)?)?;
                }
                Ok(())
            }
        }
    }
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Result<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().context(CUT)?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(number);
        }
    }
    bail!("a number is too long")
}
