//! Where Go's runtime keeps things in a frame. `depth` is the frame's size by Go's own table.

use crate::arch::GoFrame;
use crate::model::GoRole;

pub fn frame(depth: u32, _: GoRole) -> GoFrame {
    let depth = i64::from(depth);
    GoFrame {
        return_address: Some(depth),
        saved_fp: (depth != 0).then_some(depth - 8),
        caller: depth + 8,
    }
}

/// Where `asmcgocall` may have saved a stack pointer and a goroutine. Older releases leave room for
/// arguments under the pair, and stale words lie there. Those with no frame are all of that kind.
pub fn saved_for_c(depth: u32) -> &'static [[u64; 2]] {
    if depth == 0 { &[[40, 48]] } else { &[[0, 8], [40, 48]] }
}
