//! What the BPF program for HotSpot is told, and what it sends.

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
    /// The start and the length of the whole cache, and of the interpreter in it.
    pub bounds: [u64; 2],
    pub interpreter: [u64; 2],
    /// The start of each heap and its segment map, lowest first. Unused ones start at `u64::MAX`.
    pub heaps: [[u64; 2]; MOST_HEAPS],
    pub log2_segment_bytes: u32,
    /// From the start of a block.
    pub compile_id_offset: u32,
}

/// Which code was at an address when the sample was taken. The first stamp of a sample is for no
/// address: its `id` is the count of unloadings.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Stamp {
    pub address: u64,
    /// From the start of the block.
    pub offset: u32,
    pub id: u32,
}
