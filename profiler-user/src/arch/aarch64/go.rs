//! Where Go's runtime keeps things in a frame. `depth` is the frame's size by Go's own table.

use crate::arch::GoFrame;
use crate::model::GoRole;

/// The return address is at the bottom of a frame, and the frame pointer is saved below even that.
pub fn frame(depth: u32, role: GoRole) -> GoFrame {
    let depth = i64::from(depth);
    let bottom = match role {
        GoRole::CalledByC => depth - 8,
        GoRole::Lowered(bytes) => bytes.into(),
        _ => 0,
    };
    let saved = |offset| (depth != 0).then_some(bottom + offset);
    GoFrame { return_address: saved(0), saved_fp: saved(-8), caller: depth }
}

/// Where `asmcgocall` may have saved a stack pointer and a goroutine.
pub fn saved_for_c(_depth: u32) -> &'static [[u64; 2]] {
    &[[8, 0]]
}
