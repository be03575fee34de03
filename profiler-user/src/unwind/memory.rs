//! The snapshot of a stack, as memory.

use crate::model::UserStack;

const PAGE: u64 = 4096;

pub struct Memory<'a> {
    start: u64,
    bytes: &'a [u8],
    holes: u32,
}

impl<'a> Memory<'a> {
    pub fn of(stack: &'a UserStack) -> Self {
        Self { start: stack.start.0, bytes: &stack.bytes, holes: stack.holes }
    }

    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        let word = self.bytes.get(offset..)?.first_chunk()?;
        if self.holes != 0 && (self.is_hole(address) || self.is_hole(address.saturating_add(7))) {
            return None;
        }
        Some(u64::from_ne_bytes(*word))
    }

    fn is_hole(&self, address: u64) -> bool {
        let page = address / PAGE - self.start / PAGE;
        self.holes.checked_shr(page as u32).is_some_and(|holes| holes & 1 != 0)
    }
}
