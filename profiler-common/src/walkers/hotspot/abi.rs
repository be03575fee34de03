//! What HotSpot's walker is told, and what it sends.

use bytemuck::{Pod, Zeroable};

/// A segmented code cache has three.
pub const MOST_HEAPS: usize = 4;
/// In a heap's segment map: no block is here. Any other byte is how far to step back towards the
/// start of the block, which has 0.
pub const FREE_SEGMENT: u8 = 0xff;

/// The settings of an attachment.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct CodeCache {
    /// The address of a 32-bit count that grows whenever classes may have been unloaded.
    pub unloadings: u64,
    /// The address of a byte that is set for good before any class can be redefined.
    pub may_redefine: u64,
    /// The start and the length of the whole cache, and of the interpreter in it.
    pub start: u64,
    pub interpreter: u64,
    pub bytes: u32,
    pub interpreter_bytes: u32,
    /// The start of each heap and its segment map, lowest first. Unused ones start at `u64::MAX`.
    pub heaps: [[u64; 2]; MOST_HEAPS],
    /// From the start of a block.
    pub compile_id_offset: u16,
    pub log2_segment_bytes: u16,
    pub method: MethodOffsets,
}

/// The way from a `Method` to what no redefinition changes.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct MethodOffsets {
    /// In a `Method`, of its `ConstMethod`.
    pub body: u8,
    /// In that, of its constant pool, and of the index of its name, which its signature's follows.
    pub pool: u8,
    pub name: u8,
    /// In the pool, of its class.
    pub class: u8,
}

/// What was at an address when the sample was taken.
///
/// | address | `offset` | `id` |
/// |---|---|---|
/// | 0, in a sample's first stamp | whether classes can be redefined | the count of unloadings |
/// | in the code cache | from the start of the block | the compilation's |
/// | of a `Method` | the indices of its name and signature | [`class_id`] |
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Stamp {
    pub address: u64,
    pub offset: u32,
    pub id: u32,
}

/// A class keeps its address until it is unloaded.
#[inline(always)]
pub fn class_id(class: u64) -> u32 {
    (class >> 3 ^ class >> 35) as u32
}
