//! The snapshot of a stack, as memory.

use crate::model::UserStack;

const PAGE: u64 = 4096;

pub struct Memory<'a> {
    start: u64,
    bytes: &'a [u8],
    holes: u64,
    earlier_start: u64,
    earlier: &'a [u8],
}

impl<'a> Memory<'a> {
    pub fn of(stack: &'a UserStack) -> Self {
        Self {
            start: stack.start.0,
            bytes: &stack.bytes,
            holes: stack.holes,
            earlier_start: stack.earlier_start.0,
            earlier: &stack.earlier,
        }
    }

    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let is_hole = || {
            self.holes != 0 && (self.is_hole(address) || self.is_hole(address.saturating_add(7)))
        };
        word_in(self.bytes, self.start, address)
            .filter(|_| !is_hole())
            .or_else(|| word_in(self.earlier, self.earlier_start, address))
    }

    fn is_hole(&self, address: u64) -> bool {
        let page = address / PAGE - self.start / PAGE;
        self.holes.checked_shr(page as u32).is_some_and(|holes| holes & 1 != 0)
    }
}

#[inline]
fn word_in(bytes: &[u8], start: u64, address: u64) -> Option<u64> {
    let offset = usize::try_from(address.checked_sub(start)?).ok()?;
    bytes.get(offset..)?.first_chunk().copied().map(u64::from_ne_bytes)
}
