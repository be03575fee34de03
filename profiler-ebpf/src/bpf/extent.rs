//! Which memory holds a thread's frames. The kernel records no thread's stack top.

use profiler_common::{
    DEEP_SNAPSHOT_PAGES, PAGE_BYTES, RED_ZONE_BYTES, SNAPSHOT_PAGES, SampleHeader,
};

use super::memory::{kernel, user};
use super::settings::offset;
use super::x86_64;

const PAGE: u64 = PAGE_BYTES as u64;
const REACH: u64 = (SNAPSHOT_PAGES as u64 - 1) * PAGE;
const DEEP_REACH: u64 = (DEEP_SNAPSHOT_PAGES as u64 - 1) * PAGE - RED_ZONE_BYTES;

/// A stack's top may be this far away: threads get 8 MiB by default.
const FARTHEST_TOP: u64 = 16 << 20;

/// Offsets in Go's `runtime.g` and `runtime.m`. An `m` begins with its `g0`, a `g` with its bounds.
const GOROUTINE_THREAD: u64 = 48;
const GOROUTINE_SAVED_SP: u64 = 56;
/// `m.curg` is at one of these, depending on the release.
const THREAD_GOROUTINE: [u64; 2] = [184, 192];

pub struct Extent {
    /// Where the frames above the stack pointer end.
    pub end: u64,
    /// The frames go on past what can be copied, where only frame pointers can follow them.
    pub continues: bool,
    /// The other stretch of memory that has frames. Empty if there is none.
    pub earlier: [u64; 2],
}

#[inline(always)]
pub fn find(header: &SampleHeader, task: u64) -> Extent {
    let sp = x86_64::stack_pointer(&header.registers);
    let thread_pointer: u64 = kernel(task + offset!(task_thread_pointer));
    // libc puts the thread pointer just above a thread's stack.
    let depth = |sp: u64| header.start_stack.wrapping_sub(sp).min(thread_pointer.wrapping_sub(sp));
    let top = |sp: u64| (depth(sp) <= REACH).then(|| sp + depth(sp));

    let [signal_stack, size]: [u64; 2] = kernel(task + offset!(task_signal_stack));
    if sp.wrapping_sub(signal_stack) < size {
        let end = signal_stack + size;
        let interrupted = x86_64::interrupted_stack_pointer(end);
        let earlier = top(interrupted).map_or([0; 2], |top| [interrupted - RED_ZONE_BYTES, top]);
        return Extent { end, continues: false, earlier };
    }
    // Go code has its goroutine in a register, and C code that it calls in thread-local storage.
    let mut goroutine = x86_64::goroutine(&header.registers);
    let mut thread = go_thread(goroutine, header);
    if thread == 0 && thread_pointer != 0 {
        goroutine = user(thread_pointer - 8);
        thread = go_thread(goroutine, header);
    }
    match top(sp) {
        top if thread != 0 => go_extent(goroutine, thread, sp, top),
        Some(end) => Extent { end, continues: false, earlier: [0; 2] },
        // One huge frame, as rustc has, may be all that lies between the two stretches.
        None if depth(sp) <= FARTHEST_TOP => {
            let (top, reach) =
                (sp + depth(sp), if is_busy(sp + REACH) { DEEP_REACH } else { REACH });
            let end = top.min(sp + reach);
            Extent {
                end,
                continues: depth(sp) > reach + REACH,
                earlier: [end.max(top - REACH), top],
            }
        }
        None => Extent { end: sp + REACH, continues: true, earlier: [0; 2] },
    }
}

/// Whether the stack just below `address` has been written to. Most of a huge frame has not.
#[inline(always)]
fn is_busy(address: u64) -> bool {
    (1..=8).any(|step| {
        user::<[u64; 8]>(address - step * 2048).iter().fold(0, |all, word| all | word) != 0
    })
}

/// The `m` of a goroutine, or 0 if this is no goroutine.
#[inline(always)]
fn go_thread(goroutine: u64, header: &SampleHeader) -> u64 {
    // A read that fails costs a page fault, so rule out what is plainly no pointer to one.
    if !goroutine.is_multiple_of(16)
        || goroutine < 0x40_0000
        || goroutine >= header.start_stack - REACH
    {
        return 0;
    }
    let [low, high, _, guard]: [u64; 4] = user(goroutine);
    let is_guarded = guard == u64::MAX || guard.wrapping_sub(low) < 2 * PAGE;
    if low == 0 || high.wrapping_sub(low) < 2048 || !is_guarded {
        return 0;
    }
    let thread: u64 = user(goroutine + GOROUTINE_THREAD);
    if user::<u64>(user::<u64>(thread) + GOROUTINE_THREAD) == thread { thread } else { 0 }
}

#[inline(always)]
fn go_extent(goroutine: u64, thread: u64, sp: u64, top: Option<u64>) -> Extent {
    let scheduler: u64 = user(thread);
    let [low, high]: [u64; 2] = user(goroutine);
    if goroutine != scheduler && low <= sp && sp < high {
        return Extent { end: high, continues: high - sp > DEEP_REACH, earlier: [0; 2] };
    }
    // On `g0`'s stack, whose top Go only guesses, and perhaps on behalf of a goroutine.
    let [low, high]: [u64; 2] = user(scheduler);
    let guess = if low <= sp && sp < high { high + PAGE / 2 } else { sp + REACH };
    let mut extent = Extent {
        end: top.filter(|&top| top >= high).unwrap_or(guess),
        continues: false,
        earlier: [0; 2],
    };
    for offset in THREAD_GOROUTINE {
        let working_for: u64 = user(thread + offset);
        if working_for != 0 && user::<u64>(working_for + GOROUTINE_THREAD) == thread {
            let [low, high]: [u64; 2] = user(working_for);
            // Go saves no stack pointer for a call into the vDSO.
            let saved: u64 = user(working_for + GOROUTINE_SAVED_SP);
            let is_saved = goroutine == scheduler && low <= saved && saved < high;
            extent.earlier = [if is_saved { saved - 16 } else { low }, high];
        }
    }
    extent
}
