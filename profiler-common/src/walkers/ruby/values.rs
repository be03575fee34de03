//! Ruby's strings, arrays and symbols.

use super::{Settings, Text, UserMemory, Walk, Walker, offset};

const TYPE: u64 = 0x1f;
const CLASS: u64 = 2;
const MODULE: u64 = 3;
const STRING: u64 = 5;
const ARRAY: u64 = 7;
const INTERNAL: u64 = 0x1a;
/// A string with this has its bytes elsewhere, and an array with it has its elements within.
const PLACE: u64 = 1 << 13;

/// The kinds of internal object.
pub const SPECIAL_VARIABLES: u64 = 2;
pub const METHOD: u64 = 6;
pub const CODE: u64 = 7;

#[inline(always)]
pub fn is_internal(flags: u64, kind: u64) -> bool {
    flags & (0xf << 12 | TYPE) == kind << 12 | INTERNAL
}

#[inline(always)]
pub fn is_class_or_module(flags: u64) -> bool {
    matches!(flags & TYPE, CLASS | MODULE)
}

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    #[inline(always)]
    pub(super) fn add_string(&mut self, tags: u16, lines: [u32; 2], string: u64) -> Option<()> {
        let start = offset(&self.layout().embedded_text);
        self.add_item(tags, lines, string, |&[flags, _, bytes, address]| {
            (flags & TYPE == STRING).then_some(())?;
            if flags & PLACE != 0 {
                return Some(Text { address, bytes });
            }
            // In 3.1 the bytes take the length's place, and that is among the flags.
            let bytes = if start == 16 { flags >> 14 & 0x1f } else { bytes };
            Some(Text { address: string.wrapping_add(start), bytes })
        })
    }

    /// 0 unless it is an array. No index here can be past the end of a sound one.
    #[inline(always)]
    fn element(&self, array: u64, index: u64) -> u64 {
        let [flags, _, _, _, elsewhere]: [u64; 5] = self.memory.get(array);
        let elements = if flags & PLACE != 0 { array.wrapping_add(16) } else { elsewhere };
        if flags & TYPE == ARRAY { self.memory.at(elements, index.wrapping_mul(8)) } else { 0 }
    }

    /// A path is a string, or a pair of it as it was given and as it is. Evaluated code has only the first.
    #[inline(always)]
    pub(super) fn real_path(&self, path: u64) -> u64 {
        const LARGEST_NIL: u64 = 8;
        let [flags, _, mut given, mut real, elsewhere]: [u64; 5] = self.memory.get(path);
        if flags & TYPE != ARRAY {
            return path;
        }
        if flags & PLACE == 0 {
            [given, real] = self.memory.get(elsewhere);
        }
        if real <= LARGEST_NIL { given } else { real }
    }

    /// The string of a symbol's id.
    #[inline(always)]
    pub(super) fn symbol_name(&self, id: u64) -> u64 {
        const IN_A_ROW: u64 = 512;
        let serial = if id > offset(&self.layout().last_operator) { id >> 4 } else { id };
        let row = self.element(self.memory.get(self.base()), serial / IN_A_ROW);
        self.element(row, serial % IN_A_ROW * 2)
    }
}
