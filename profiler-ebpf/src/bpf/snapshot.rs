//! Copies the used part of the user's stack, for user space to unwind.

use profiler_common::{PAGE_BYTES, Snapshot};

use super::memory::{opaque, read_user};

const PAGE: u64 = PAGE_BYTES as u64;

/// The length of a snapshot, with a bound that the verifier can see.
#[inline(always)]
pub fn bytes(snapshot: &Snapshot, pages: usize) -> Option<usize> {
    Some(opaque(&snapshot.bytes) as usize).filter(|&bytes| bytes <= pages * PAGE_BYTES)
}

#[inline(always)]
pub fn copy<const PAGES: usize>(
    snapshot: &mut Snapshot,
    into: &mut [[u8; PAGE_BYTES]; PAGES],
    [start, end]: [u64; 2],
) -> Option<()> {
    let (into, most) = (into.as_flattened_mut(), PAGES as u64 * PAGE - start % PAGE);
    *snapshot = Snapshot { start, bytes: end.wrapping_sub(start).min(most), holes: 0 };
    // Apart, or the compiler joins the two tests in a way that older verifiers cannot follow.
    if opaque(&snapshot.bytes) == 0 {
        return None;
    }
    let length = bytes(snapshot, PAGES)?;
    // SAFETY: the length was just checked against the room in `into`.
    if unsafe { read_user(into.as_mut_ptr(), length as u64, start) } {
        return Some(());
    }

    // One page that is not resident fails the whole read, and live frames have such holes.
    // The count is kept in the record, where the verifier loses track of it. With one that it can
    // follow, this loop takes most of our start-up.
    let total = core::mem::take(&mut snapshot.bytes);
    for _ in 0..PAGES {
        if opaque(&snapshot.bytes) >= total {
            break;
        }
        let Some(done) = bytes(snapshot, PAGES - 1).map(|done| done as u64) else { break };
        let from = opaque(&snapshot.start).wrapping_add(done);
        let length = PAGE - from % PAGE;
        // SAFETY: a page from `done` on is within `into`.
        let copied = unsafe { read_user(into.as_mut_ptr().add(done as usize), length, from) };
        snapshot.holes |= u64::from(!copied) << (done.div_ceil(PAGE) % 64);
        snapshot.bytes = done + length;
    }
    snapshot.bytes = total;
    Some(())
}
