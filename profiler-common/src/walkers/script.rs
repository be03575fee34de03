//! Frames whose names are copied at the sample: items, each followed by its text up to a whole word.
//!
//! A file and an owner hold for the frames after them, until the next. A frame comes after its own,
//! so a walk that is cut leaves no frame half described.

use bytemuck::{Pod, Zeroable};

use super::memory::{as_bytes, opaque, split};
use super::{UserMemory, Walker};

/// Longer texts are cut. It is a mask too.
pub const TEXT_BYTES: u16 = 1023;
/// Most string objects are no longer than this, with their header.
const USUAL_STRING_BYTES: u64 = 128;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Item {
    /// Bits from [`tag`].
    pub tags: u16,
    /// The bytes that follow the item, and how many of them are an object's header and not text.
    pub bytes: u16,
    pub header_bytes: u32,
    /// A frame's lines, or 0 where they are not known.
    pub line: u32,
    pub first_line: u32,
}

/// An item with neither of the first two is a frame, and its text is the function's name.
pub mod tag {
    pub const FILE: u16 = 1;
    /// A class or a module.
    pub const OWNER: u16 = 1 << 1;
    pub const HAS_FILE: u16 = 1 << 2;
    pub const HAS_OWNER: u16 = 1 << 3;
    /// A method of the owner itself, and not of its instances.
    pub const SINGLETON: u16 = 1 << 4;
    /// The outermost frame that a call of the evaluator runs.
    pub const ENTRY: u16 = 1 << 5;
    /// An entry that can be there before or between the evaluator's calls, as a callback's is.
    pub const MAY_REST: u16 = 1 << 6;
    /// A frame's name or owner that is not UTF-8 is Latin-1.
    pub const OR_LATIN_1: u16 = 1 << 7;
}

/// Bytes in the process.
#[derive(Clone, Copy)]
pub struct Text {
    pub address: u64,
    pub bytes: u64,
}

impl<M: UserMemory, Settings, State> Walker<'_, M, Settings, State> {
    /// Adds an item with the text of a string object. `contents` finds that by the object's first words.
    #[inline(always)]
    pub fn add_item(
        &mut self,
        tags: u16,
        [line, first_line]: [u32; 2],
        string: u64,
        contents: impl FnOnce(&[u64; 4]) -> Option<Text>,
    ) -> Option<()> {
        let room = self.sample.room(size_of::<Item>() + TEXT_BYTES as usize + 1)?;
        let (item, into) = split::<Item>(room)?;
        (item.tags, item.line, item.first_line) = (tags, line, first_line);
        let header = size_of::<[u64; 4]>() as u64;
        let copied = self.memory.copy_start(into, string, header, USUAL_STRING_BYTES)?;
        let text = contents(into.first_chunk()?)?;
        let (start, bytes) = (text.address.wrapping_sub(string), text.bytes.min(TEXT_BYTES.into()));
        if start <= copied && start + bytes <= copied {
            (item.header_bytes, item.bytes) = (start as u32, (start + bytes) as u16);
        } else {
            (item.header_bytes, item.bytes) = (0, bytes as u16);
            let into = as_bytes(into).get_mut(..usize::from(opaque(&item.bytes) & TEXT_BYTES))?;
            self.memory.read(text.address, into).then_some(())?;
        }
        let bytes = size_of::<Item>() as u32 + u32::from(opaque(&item.bytes));
        self.sample.advance(bytes);
        Some(())
    }
}
