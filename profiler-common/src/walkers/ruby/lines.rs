//! The line of an instruction.
//!
//! A bit marks each instruction with which an entry of the line table begins, and the counts of the
//! bits before certain places are stored beside them. An entry's number is the count up to its own.

use super::{Settings, UserMemory, Walk, Walker, offset};

/// The size of the table's description within a body: its entries, their number at 16, and the counts at 24.
pub const TABLE_BYTES: u64 = 32;
const ENTRY_BYTES: u64 = 12;
/// The first instructions have their counts outright, nine in a word.
const COUNTED: u64 = 54;
/// The rest are in blocks: a count, seven more in one word, and then the bits.
const IN_A_BLOCK: u64 = 512;
const BLOCK_BYTES: u64 = 80;

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    /// The body has been fetched. `instruction` is the next one to run.
    #[inline(always)]
    pub(super) fn line_at(&mut self, instruction: u64) -> Option<u32> {
        let next = instruction.wrapping_sub(self.fetched(8)) / 8;
        (next <= self.fetched::<u32>(4).into()).then_some(())?;
        let table = offset(&self.layout().line_table);
        let entries = u64::from(self.fetched::<u32>(table + 16));
        let count = match entries {
            1 => 1,
            _ => self.count_up_to(self.fetched(table + 24), next.saturating_sub(1)),
        };
        let entry = Some(count.wrapping_sub(1)).filter(|&entry| entry < entries)?;
        Some(self.memory.at(self.fetched(table), entry * ENTRY_BYTES))
    }

    #[inline(always)]
    fn count_up_to(&self, counts: u64, position: u64) -> u64 {
        let Some(later) = position.checked_sub(COUNTED) else {
            return self.memory.at::<u64>(counts, position / 9 * 8) >> (position % 9 * 7) & 0x7f;
        };
        let block = counts.wrapping_add(COUNTED / 9 * 8 + later / IN_A_BLOCK * BLOCK_BYTES);
        let ([before, within], word): ([u64; 2], _) =
            (self.memory.get(block), later % IN_A_BLOCK / 64);
        let within = word.checked_sub(1).map_or(0, |earlier| within >> (earlier * 9) & 0x1ff);
        let bits = self.memory.at::<u64>(block, 16 + 8 * word) << (63 - later % 64);
        u64::from(before as u32) + within + u64::from(bits.count_ones())
    }
}
