//! Which memory holds a thread's frames. The kernel records no thread's stack top.

use profiler_common::{
    DEEP_SNAPSHOT_PAGES, PAGE_BYTES, RED_ZONE_BYTES, SNAPSHOT_PAGES, SampleHeader, flag,
};

use super::arch;
use super::go;
use super::memory::user;

const PAGE: u64 = PAGE_BYTES as u64;
pub const REACH: u64 = (SNAPSHOT_PAGES as u64 - 1) * PAGE;
const DEEP_REACH: u64 = (DEEP_SNAPSHOT_PAGES as u64 - 1) * PAGE - RED_ZONE_BYTES;

/// A stack's top may be this far away: threads get 8 MiB by default.
pub const FARTHEST_TOP: u64 = 16 << 20;

/// An older Go leaves a goroutine's stack from frames that are under its frame pointer.
const SWITCH_FRAMES: u64 = 512;

pub struct StackBounds {
    /// Where the frames above the stack pointer end.
    pub end: u64,
    /// The frames go on past what can be copied, where only frame pointers can follow them.
    pub continues: bool,
    /// The other stretch of memory that has frames. Empty if there is none.
    pub earlier: [u64; 2],
}

#[inline(always)]
pub fn find(header: &mut SampleHeader) -> StackBounds {
    let (sp, start_stack) = (arch::stack_pointer(&header.registers), header.start_stack);
    let thread_pointer = header.thread_pointer;
    // libc puts the thread pointer just above a thread's stack.
    let depth = |sp: u64| start_stack.wrapping_sub(sp).min(thread_pointer.wrapping_sub(sp));
    let top = |sp: u64| (depth(sp) <= REACH).then(|| sp + depth(sp));

    let go = go::Thread::find(header, thread_pointer);
    if let Some(go) = go {
        go.describe_goroutine(&mut header.goroutine);
    }
    let [low, high, saved, ..] = header.goroutine;
    let is_in_goroutine = |address: u64| address.wrapping_sub(low) < high.wrapping_sub(low);

    let [signal_stack, size] = header.signal_stack;
    if sp.wrapping_sub(signal_stack) < size {
        let end = signal_stack + size;
        let interrupted = arch::interrupted_stack_pointer(end);
        let top = match go {
            _ if is_in_goroutine(interrupted) => Some(high),
            Some(go) => Some(go.stack_top(interrupted, top(interrupted))),
            None => top(interrupted),
        };
        let earlier = top.map_or([0; 2], |top| [interrupted - RED_ZONE_BYTES, top]);
        return StackBounds { end, continues: false, earlier };
    }
    if let Some(go) = go {
        if is_in_goroutine(sp) {
            let earlier = go.callback().map_or([0; 2], |sp| [sp, go.stack_top(sp, top(sp))]);
            return StackBounds { end: high, continues: high - sp > DEEP_REACH, earlier };
        }
        // Go saves no stack pointer for a call into the vDSO, and stays in the goroutine meanwhile.
        let fp = arch::frame_pointer(&header.registers);
        let start = match go.is_on_own_stack() && is_in_goroutine(saved) {
            true => saved - 16,
            false if is_in_goroutine(fp) => low.max(fp - SWITCH_FRAMES),
            false => low.max(high.saturating_sub(REACH)),
        };
        return StackBounds {
            end: go.stack_top(sp, top(sp)),
            continues: false,
            earlier: [start, high],
        };
    }
    match top(sp) {
        Some(end) => {
            header.flags |= flag::THREAD_STACK;
            StackBounds { end, continues: false, earlier: [0; 2] }
        }
        // One huge frame, as rustc has, may be all that lies between the two stretches.
        None if depth(sp) <= FARTHEST_TOP => {
            let (top, reach) =
                (sp + depth(sp), if is_busy(sp + REACH) { DEEP_REACH } else { REACH });
            let end = top.min(sp + reach);
            StackBounds {
                end,
                continues: depth(sp) > reach + REACH,
                earlier: [end.max(top - REACH), top],
            }
        }
        None => StackBounds { end: sp + REACH, continues: true, earlier: [0; 2] },
    }
}

/// Whether the stack just below `address` has been written to. Most of a huge frame has not.
#[inline(always)]
fn is_busy(address: u64) -> bool {
    (1..=8).any(|step| {
        user::<[u64; 8]>(address - step * 2048).iter().fold(0, |all, word| all | word) != 0
    })
}
