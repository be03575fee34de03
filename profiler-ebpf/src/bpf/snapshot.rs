//! Copies the used part of the user's stack, for user space to unwind.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::{PAGE_BYTES, SNAPSHOT_PAGES, Snapshot};

use super::memory::opaque;

const PAGE: u64 = PAGE_BYTES as u64;
pub const MOST_BYTES: usize = SNAPSHOT_PAGES * PAGE_BYTES;

/// The length of a snapshot, with a bound that the verifier can see.
#[inline(always)]
pub fn bytes(snapshot: &Snapshot) -> Option<usize> {
    Some(opaque(&(opaque(&snapshot.bytes) as usize))).filter(|&bytes| bytes <= MOST_BYTES)
}

#[inline(always)]
pub fn copy(
    snapshot: &mut Snapshot,
    into: &mut [u8; MOST_BYTES],
    [start, end]: [u64; 2],
) -> Option<()> {
    let most = MOST_BYTES as u64 - start % PAGE;
    *snapshot = Snapshot { start, bytes: end.wrapping_sub(start).min(most) as u32, holes: 0 };
    let length = bytes(snapshot).filter(|&length| length != 0)?;
    // SAFETY: the length was just checked against the room in `into`.
    if unsafe { read(into.as_mut_ptr(), length as u64, start) } {
        return Some(());
    }

    // One page that is not resident fails the whole read, and live frames have such holes.
    let mut done = 0;
    for page in 0..SNAPSHOT_PAGES as u64 {
        if done >= u64::from(opaque(&snapshot.bytes)) {
            break;
        }
        let from = start.wrapping_add(done);
        let length = PAGE - from % PAGE;
        // SAFETY: each turn adds at most a page to `done`, so the read ends within `MOST_BYTES`.
        let copied = unsafe { read(into.as_mut_ptr().add(done as usize), length, from) };
        snapshot.holes |= u32::from(!copied) << page;
        done += length;
    }
    Some(())
}

/// # Safety
/// `into` must have room for `bytes`.
#[inline(always)]
unsafe fn read(into: *mut u8, bytes: u64, from: u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe { bpf_probe_read_user(into.cast(), bytes as u32, from as _) == 0 }
}
