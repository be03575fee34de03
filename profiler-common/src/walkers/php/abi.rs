//! What PHP's walker is told.

use bytemuck::{Pod, Zeroable};

/// The settings of an attachment, whose base is the address of `executor_globals`. These are the
/// offsets that move from one release to the next. `cargo xtask layouts` checks that the rest do not.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Layout {
    pub current_frame: u16,
    /// In a `zend_op_array`.
    pub instruction_count: u16,
    pub instructions: u16,
    pub file: u16,
    pub first_line: u16,
}
