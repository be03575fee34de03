//! Ids for the stacks that the kernel walks.
//!
//! `bpf_get_stackid` loses a sample on a collision, and its map has to be read and emptied by
//! syscalls. Here each CPU remembers the last stack that it sent for each of a few slots, and
//! compares frame by frame: a collision only means that the frames are sent again.

use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::walkers::Draft;
use profiler_common::{NO_STACK_ID, SLOT_FRAMES, STACK_SLOTS, WALKED_FRAMES};

use super::hooks::Hook;
use super::memory::{kernel_into, opaque, own_entry};
use super::record;

/// The frames of a stack, then zeros.
type Slot = [u64; SLOT_FRAMES];

#[map]
static STACKS: Array<Slot> = Array::with_max_entries(1, 0);

/// Adds a section with the kernel's stack, or with `BPF_F_USER_STACK` the user's frame pointers.
/// Returns the id that it has given to those frames, if that is new.
#[inline(always)]
pub fn walk(sample: &mut Draft, hook: &impl Hook, tag: u32, which: u32) -> Option<u32> {
    const ROOM: usize = WALKED_FRAMES * 8;
    let (bytes, contents) = sample.open(tag, 8 + ROOM)?;
    let (id, frames) = contents.split_first_mut()?;
    // SAFETY: the helper fills `frames`, with zeros after the last frame.
    let walked = unsafe {
        bpf_get_stack(hook.as_ptr(), frames.as_mut_ptr().cast(), ROOM as u32, which.into())
    };
    if walked <= 0 {
        return None;
    }
    (*id, *bytes) = (NO_STACK_ID.into(), 8 + walked as u32);
    if walked as usize <= size_of::<Slot>() && intern(hook, frames.first_chunk()?, id) == Some(true)
    {
        *bytes = 8;
    }
    let new_id = if opaque(bytes) == 8 { NO_STACK_ID } else { opaque(id) as u32 };
    sample.close();
    Some(new_id)
}

/// Gives the frames an id, and says whether user space knows it already.
#[inline(always)]
fn intern(hook: &impl Hook, first: &Slot, id: &mut u64) -> Option<bool> {
    // Without `opaque` the compiler loads every frame first, and overflows the BPF stack.
    let sum = first.iter().fold(0u64, |sum, frame| opaque(&sum).wrapping_add(opaque(frame)));
    let hash = (sum.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32;
    let index =
        record::workspace(hook).wrapping_mul(STACK_SLOTS as u32) + hash % STACK_SLOTS as u32;
    let slot = own_entry(&STACKS, index)?;
    *id = index.into();
    let difference = slot
        .iter()
        .zip(first)
        .fold(0, |bits, (old, new)| opaque(&bits) | (opaque(old) ^ opaque(new)));
    if difference != 0 {
        kernel_into(slot, first.as_ptr() as u64);
    }
    Some(difference == 0)
}

/// Takes back an id whose frames never reached user space.
#[inline(always)]
pub fn forget(id: u32) {
    if let Some(slot) = own_entry(&STACKS, id) {
        // No stack begins with this address.
        slot[0] = u64::MAX;
    }
}
