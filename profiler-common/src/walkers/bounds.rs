//! Which memory holds a thread's frames. The kernel records no thread's stack top.

use super::memory::PAGE;
use super::{Architecture, Draft, UserMemory, go};
use crate::abi::{DEEP_SNAPSHOT_PAGES, RED_ZONE_BYTES, SNAPSHOT_PAGES, Thread, flag};

pub const REACH: u64 = (SNAPSHOT_PAGES as u64 - 1) * PAGE;
const DEEP_REACH: u64 = (DEEP_SNAPSHOT_PAGES as u64 - 1) * PAGE - RED_ZONE_BYTES;

/// A stack's top may be this far away: threads get 8 MiB by default.
pub const FARTHEST_TOP: u64 = 16 << 20;

/// An older Go leaves a goroutine's stack from frames that are under its frame pointer.
const SWITCH_FRAMES: u64 = 512;

pub struct StackBounds {
    /// Where the frames above the stack pointer end.
    pub end: u64,
    /// The other stretch of memory that has frames. It is empty if there is none.
    pub earlier: [u64; 2],
}

/// How far above `sp` the stack's top is, if the thread began on it. libc puts the thread pointer there.
#[inline(always)]
pub fn depth(thread: &Thread, sp: u64) -> u64 {
    thread.start_stack.wrapping_sub(sp).min(thread.thread_pointer.wrapping_sub(sp))
}

#[inline(always)]
fn near_top(thread: &Thread, sp: u64) -> Option<u64> {
    let depth = depth(thread, sp);
    (depth <= REACH).then_some(sp.wrapping_add(depth))
}

/// Also adds the section of the thread's goroutine, if it has one.
#[inline(always)]
pub fn find(sample: &mut Draft, memory: impl UserMemory) -> StackBounds {
    sample.notes.goroutine = 0;
    let go = go::Thread::find(&sample.thread, memory);
    let goroutine = go.and_then(
        #[inline(always)]
        |go| go.describe_goroutine(sample),
    );
    let [low, high, saved] = goroutine.unwrap_or([0; 3]);
    let is_in_goroutine = |address: u64| address.wrapping_sub(low) < high.wrapping_sub(low);
    let thread = &sample.thread;
    let sp = memory.architecture().stack_pointer(thread);

    let [signal_stack, size] = thread.signal_stack;
    if sp.wrapping_sub(signal_stack) < size {
        let end = signal_stack.wrapping_add(size);
        let interrupted = interrupted_stack_pointer(memory, end);
        let top = match go {
            _ if is_in_goroutine(interrupted) => Some(high),
            Some(go) => Some(go.stack_top(interrupted, near_top(thread, interrupted))),
            None => near_top(thread, interrupted),
        };
        let earlier = top.map_or([0; 2], |top| [interrupted.wrapping_sub(RED_ZONE_BYTES), top]);
        return StackBounds { end, earlier };
    }
    if let Some(go) = go {
        if is_in_goroutine(sp) {
            let earlier = match go.callback() {
                Some(sp) => [sp, go.stack_top(sp, near_top(thread, sp))],
                None => [0; 2],
            };
            sample.notes.stack_goes_on = (high.wrapping_sub(sp) > DEEP_REACH).into();
            return StackBounds { end: high, earlier };
        }
        // Go saves no stack pointer for a call into the vDSO, and stays in the goroutine meanwhile.
        let fp = memory.architecture().frame_pointer(thread);
        let start = match go.is_on_own_stack() && is_in_goroutine(saved) {
            true => saved.wrapping_sub(16),
            false if is_in_goroutine(fp) => low.max(fp.wrapping_sub(SWITCH_FRAMES)),
            false => low.max(high.saturating_sub(REACH)),
        };
        return StackBounds { end: go.stack_top(sp, near_top(thread, sp)), earlier: [start, high] };
    }
    let depth = depth(thread, sp);
    let (top, at_reach) = (sp.wrapping_add(depth), sp.wrapping_add(REACH));
    if depth <= REACH {
        sample.header.flags |= flag::THREAD_STACK;
        StackBounds { end: top, earlier: [0; 2] }
    } else if depth <= FARTHEST_TOP {
        // One huge frame, as rustc has, may be all that lies between the two stretches.
        let reach = if is_busy(memory, at_reach) { DEEP_REACH } else { REACH };
        let end = sp.wrapping_add(depth.min(reach));
        sample.notes.stack_goes_on = (depth > reach + REACH).into();
        StackBounds { end, earlier: [end.max(top.wrapping_sub(REACH)), top] }
    } else {
        sample.notes.stack_goes_on = 1;
        StackBounds { end: at_reach, earlier: [0; 2] }
    }
}

/// Whether the stack just below `address` has been written to. Most of a huge frame has not.
#[inline(always)]
fn is_busy(memory: impl UserMemory, address: u64) -> bool {
    (1..=8).any(|step| {
        let words: [u64; 8] = memory.get(address.wrapping_sub(step * 2048));
        words.iter().fold(0, |all, word| all | word) != 0
    })
}

/// The stack pointer that a signal interrupted, from the frame below an alternate stack's `top`, or 0.
#[inline(always)]
fn interrupted_stack_pointer(memory: impl UserMemory, top: u64) -> u64 {
    match memory.architecture() {
        // The frame lies under the saved FPU state, whose size varies, and holds a pointer to it.
        Architecture::X86_64 => {
            const SMALLEST_STATE: u64 = 512;
            /// AMX has the largest.
            const LARGEST_STATE: u64 = 12 * 1024;
            /// How far below the state its pointer is, and the saved `rsp`.
            const POINTER: u64 = 224;
            const SAVED_SP: u64 = 288;
            let mut state = top.wrapping_sub(SMALLEST_STATE) & !63;
            for _ in 0..LARGEST_STATE / 64 {
                if memory.get::<u64>(state.wrapping_sub(POINTER)) == state {
                    return memory.get(state.wrapping_sub(SAVED_SP));
                }
                state = state.wrapping_sub(64);
            }
            0
        }
        // The frame lies under a copy of the interrupted x29 and x30. Only vectors of 1,024 bits or
        // more, or a matrix in use, make it larger than this; then the copy is not its own.
        Architecture::Aarch64 => {
            const FRAME_BYTES: u64 = 4688;
            const SAVED_X29: u64 = 312 + 29 * 8;
            let record = top.wrapping_sub(16) & !15;
            let [fp, link, sp]: [u64; 3] = memory.at(record.wrapping_sub(FRAME_BYTES), SAVED_X29);
            let [copied_fp, copied_link]: [u64; 2] = memory.get(record);
            if (fp ^ copied_fp) | (link ^ copied_link) == 0 { sp } else { 0 }
        }
    }
}
