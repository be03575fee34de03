//! The snapshots of a stack, as memory.

use crate::model::{StackBytes, UserStack};

/// The unit in which a stack is copied, whatever the size of a page.
const PAGE: u64 = 4096;

pub struct Memory<'a>(&'a [StackBytes<'a>; 2]);

impl<'a> Memory<'a> {
    pub fn of(stack: &'a UserStack) -> Self {
        Self(&stack.memory)
    }

    #[inline]
    pub fn word(&self, address: u64) -> Option<u64> {
        self.0.iter().find_map(|copy| {
            let offset = usize::try_from(address.checked_sub(copy.start.0)?).ok()?;
            let word = copy.bytes.get(offset..)?.first_chunk()?;
            let is_hole = |address: u64| {
                copy.holes
                    .checked_shr((address / PAGE - copy.start.0 / PAGE) as u32)
                    .is_some_and(|holes| holes & 1 != 0)
            };
            (copy.holes == 0 || !(is_hole(address) || is_hole(address.saturating_add(7))))
                .then(|| u64::from_ne_bytes(*word))
        })
    }
}
