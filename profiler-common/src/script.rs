//! What the BPF programs for Ruby and PHP send: items, each followed by its text.
//!
//! A file and an owner hold for the frames after them, until the next. A frame comes after its own,
//! so a walk that is cut leaves no frame half described.

use bytemuck::{Pod, Zeroable};

/// Longer texts are cut. It is a mask too.
pub const TEXT_BYTES: u16 = 1023;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Item {
    /// Bits from [`tag`].
    pub tags: u16,
    /// Those that follow the item, and how many of them are an object's header and not text.
    pub bytes: u16,
    pub header_bytes: u32,
    /// Of a frame. 0 where it is not known.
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
}
