//! Copies the used part of the user's stack, for user space to unwind.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::{PAGE_BYTES, RED_ZONE_BYTES, SNAPSHOT_PAGES, SampleHeader};

use super::memory::{kernel, opaque, user};
use super::settings::offset;
use super::x86_64;

const PAGE: u64 = PAGE_BYTES as u64;
pub const MOST_BYTES: usize = SNAPSHOT_PAGES * PAGE_BYTES;
const REACH: u64 = MOST_BYTES as u64 - PAGE - RED_ZONE_BYTES;
/// `runtime.g.m`; the `m` begins with its `g0`. Both have stood since Go 1.5.
const GOROUTINE_THREAD: u64 = 48;

/// How far up the stack to copy.
pub struct Extent {
    end: u64,
    /// The callers go on past `end`, where only frame pointers can follow them.
    pub continues: bool,
}

/// The kernel records no thread's stack top, but libc puts the thread pointer just above it.
#[inline(always)]
pub fn extent(header: &SampleHeader, task: u64) -> Extent {
    let sp = x86_64::stack_pointer(&header.registers);
    let thread_pointer: u64 = kernel(task + offset!(task_thread_pointer));
    let nearest = header.start_stack.wrapping_sub(sp).min(thread_pointer.wrapping_sub(sp));
    let on_main_stack = header.start_stack.wrapping_sub(sp) <= REACH;
    match goroutine_extent(header, sp) {
        Some(go) if on_main_stack => Extent { end: header.start_stack, ..go },
        Some(go) => go,
        None if nearest <= REACH => Extent { end: sp + nearest, continues: false },
        None => Extent { end: sp + MOST_BYTES as u64, continues: true },
    }
}

/// A goroutine begins with the bounds of its stack, and its thread points back to a `g0`.
#[inline(always)]
fn goroutine_extent(header: &SampleHeader, sp: u64) -> Option<Extent> {
    let goroutine = x86_64::goroutine(&header.registers);
    // A read that fails costs a page fault, so rule out what is plainly no pointer to one.
    if goroutine % 16 != 0 || goroutine < 0x40_0000 || goroutine >= header.start_stack {
        return None;
    }
    let [low, high]: [u64; 2] = user(goroutine);
    let is_inside = low <= sp && sp < high;
    let size = high.wrapping_sub(low);
    if !is_inside && !(low % 1024 == 0 && size >= 2048 && size & (size - 1) == 0) {
        return None;
    }
    let thread: u64 = user(goroutine + GOROUTINE_THREAD);
    let scheduler: u64 = user(thread);
    if user::<u64>(scheduler + GOROUTINE_THREAD) != thread || thread == 0 {
        return None;
    }
    if is_inside && scheduler != goroutine {
        return Some(Extent { end: high, continues: high - sp > REACH });
    }
    // On `g0`'s stack, for a goroutine whose frames are on its own. Go only guesses `g0`'s top.
    let [low, high]: [u64; 2] = user(scheduler);
    (low <= sp && sp < high).then_some(Extent { end: high + PAGE / 2, continues: true })
}

#[inline(always)]
pub fn copy(header: &mut SampleHeader, into: &mut [u8; MOST_BYTES], extent: &Extent) {
    // Unwind tables leave saved registers below the stack pointer while an epilogue runs.
    let start = x86_64::stack_pointer(&header.registers).wrapping_sub(RED_ZONE_BYTES);
    let first_page = start & !(PAGE - 1);
    let most = first_page.wrapping_add(MOST_BYTES as u64).wrapping_sub(start);
    header.snapshot_start = start;
    header.snapshot_bytes = extent.end.wrapping_sub(start).min(most) as u32;
    let bytes = u64::from(opaque(&header.snapshot_bytes));
    // SAFETY: the length was just checked against the room in `into`.
    if bytes > MOST_BYTES as u64 || unsafe { read(into.as_mut_ptr(), bytes, start) } {
        return;
    }

    // One page that is not resident fails the whole read, and live frames have such holes.
    let mut done = 0;
    for page in 0..SNAPSHOT_PAGES as u64 {
        if done >= u64::from(opaque(&header.snapshot_bytes)) {
            break;
        }
        let from = start.wrapping_add(done);
        let length = PAGE - from % PAGE;
        // SAFETY: each turn adds at most a page to `done`, so the read ends within `MOST_BYTES`.
        let copied = unsafe { read(into.as_mut_ptr().add(done as usize), length, from) };
        header.snapshot_holes |= u32::from(!copied) << page;
        done += length;
    }
}

/// # Safety
/// `into` must have room for `bytes`.
#[inline(always)]
unsafe fn read(into: *mut u8, bytes: u64, from: u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe { bpf_probe_read_user(into.cast(), bytes as u32, from as _) == 0 }
}
