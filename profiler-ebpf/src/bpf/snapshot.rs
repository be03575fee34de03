//! Copies the used part of the user's stack, for user space to unwind.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::{
    EARLIER_STACK_BYTES, PAGE_BYTES, RED_ZONE_BYTES, SNAPSHOT_PAGES, SampleHeader,
};

use super::memory::opaque;
use super::x86_64;

const PAGE: u64 = PAGE_BYTES as u64;
pub const MOST_BYTES: usize = SNAPSHOT_PAGES * PAGE_BYTES;

/// Copies the frames on the stack that the thread switched from: all of them or none.
#[inline(always)]
pub fn copy_earlier(
    header: &mut SampleHeader,
    into: &mut [u8; EARLIER_STACK_BYTES],
    [start, end]: [u64; 2],
) {
    header.earlier_start = start & !7;
    header.earlier_bytes = end.wrapping_sub(start & !7).min(EARLIER_STACK_BYTES as u64 - 8) & !7;
    let bytes = earlier_bytes(header);
    // SAFETY: `bytes` is less than the room in `into`.
    if bytes != 0 && !unsafe { read(into.as_mut_ptr(), bytes as u64, header.earlier_start) } {
        header.earlier_bytes = 0;
    }
}

/// The mask changes nothing, but shows the verifier a bound.
#[inline(always)]
pub fn earlier_bytes(header: &SampleHeader) -> usize {
    opaque(&header.earlier_bytes) as usize & (EARLIER_STACK_BYTES - 8)
}

#[inline(always)]
pub fn copy(header: &mut SampleHeader, into: &mut [u8; MOST_BYTES], end: u64) {
    // Unwind tables leave saved registers below the stack pointer while an epilogue runs.
    let start = x86_64::stack_pointer(&header.registers).wrapping_sub(RED_ZONE_BYTES);
    let first_page = start & !(PAGE - 1);
    let most = first_page.wrapping_add(MOST_BYTES as u64).wrapping_sub(start);
    header.snapshot_start = start;
    header.snapshot_bytes = end.wrapping_sub(start).min(most);
    let bytes = opaque(&header.snapshot_bytes);
    // SAFETY: the length was just checked against the room in `into`.
    if bytes > MOST_BYTES as u64 || unsafe { read(into.as_mut_ptr(), bytes, start) } {
        return;
    }

    // One page that is not resident fails the whole read, and live frames have such holes.
    let mut done = 0;
    for page in 0..SNAPSHOT_PAGES as u64 {
        if done >= opaque(&header.snapshot_bytes) {
            break;
        }
        let from = start.wrapping_add(done);
        let length = PAGE - from % PAGE;
        // SAFETY: each turn adds at most a page to `done`, so the read ends within `MOST_BYTES`.
        let copied = unsafe { read(into.as_mut_ptr().add(done as usize), length, from) };
        header.snapshot_holes |= u64::from(!copied) << page;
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
