//! What V8's walker is told, and what it sends.

use bytemuck::{Pod, Zeroable};

/// A pointer to an object is this much above the object.
pub const TAG: u64 = 1;
/// The stamps that open a sample are of no frame. The first has the sampled address and the function
/// that is being called, if one is. The second has the return address of a function without a frame, and the one
/// that has just left its frame, if one has.
pub const LOOSE_STAMPS: usize = 2;
/// A stamp has the code from this far before its address.
pub const CODE_BEFORE: u64 = 8;
/// Of the first instruction of generated code.
pub const CODE_ALIGNMENT: u64 = 32;
/// Where a script has its source, and a string its length.
pub const SCRIPT_SOURCE: u64 = 8;
pub const STRING_LENGTH: u64 = 12;

/// The settings of an attachment: offsets in objects, and the numbers of types.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    pub function_shared: u32,
    pub shared_script: u32,
    pub shared_literal: u32,
    pub script_id: u32,
    pub map_type: u32,
    pub script_type: u32,
    /// The header of generated code, and the way from it to its compilation's number. The header's
    /// offset of its `Code` is 0 where the two are one.
    pub header_type: u32,
    pub header_bytes: u32,
    pub header_code: u32,
    pub code_deoptimization: u32,
    pub deoptimization_id: u32,
}

/// Which function a frame ran when the sample was taken. Its numbers outlast any collection.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Stamp {
    pub fp: u64,
    pub address: u64,
    pub code: [u8; 16],
    /// 0 for a function without a script, such as a builtin.
    pub script: u64,
    pub script_id: u64,
    /// The function's number within its script.
    pub literal: u32,
    /// Only at the sampled address, and in a small function: its compilation's number plus one. Else 0.
    pub compilation: u32,
}

/// A script's number, and the length of its source. The number alone stays with a script that a
/// debugger edits, and comes again in each isolate.
#[inline(always)]
pub fn script_id(number: u32, source_length: u32) -> u64 {
    u64::from(source_length) << 32 | u64::from(number)
}
