//! Ids for the stacks that the kernel walks.
//!
//! `bpf_get_stackid` loses a sample on a collision, and its map has to be read and emptied by
//! syscalls. Here each CPU remembers the last stack that it sent for each of a few slots, and
//! compares frame by frame: a collision only means that the frames are sent again.

use aya_ebpf::helpers::generated::bpf_get_stack;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::{NO_STACK_ID, SLOT_FRAMES, STACK_SLOTS, StackRef, WALKED_FRAMES};

use super::hooks::Hook;
use super::memory::{kernel_into, opaque, own_entry};
use super::record;

/// The frames of a stack, then zeros.
type Slot = [u64; SLOT_FRAMES];

#[map]
static STACKS: Array<Slot> = Array::with_max_entries(1, 0);

pub const NO_STACK: StackRef = StackRef { id: NO_STACK_ID, sent_frames: 0 };

/// Walks the kernel's stack, or with `BPF_F_USER_STACK` the user's frame pointers.
#[inline(always)]
pub fn walk(hook: &impl Hook, frames: &mut [u64; WALKED_FRAMES], which: u64) -> StackRef {
    let room = size_of_val(frames) as u32;
    // SAFETY: the helper fills `frames`, with zeros after the last frame.
    let bytes = unsafe { bpf_get_stack(hook.as_ptr(), frames.as_mut_ptr().cast(), room, which) };
    if bytes <= 0 {
        return NO_STACK;
    }
    let sent_frames = bytes as u32 / 8;
    let Some(first) =
        frames.first_chunk::<SLOT_FRAMES>().filter(|_| sent_frames <= SLOT_FRAMES as u32)
    else {
        return StackRef { id: NO_STACK_ID, sent_frames };
    };
    // Without `opaque` the compiler loads every frame first, and overflows the BPF stack.
    let sum = first.iter().fold(0u64, |sum, frame| opaque(&sum).wrapping_add(opaque(frame)));
    let hash = (sum.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32;
    let id = record::workspace(hook).wrapping_mul(STACK_SLOTS as u32) + hash % STACK_SLOTS as u32;
    let Some(slot) = own_entry(&STACKS, id) else {
        return StackRef { id: NO_STACK_ID, sent_frames };
    };
    let difference = slot
        .iter()
        .zip(first)
        .fold(0, |bits, (old, new)| opaque(&bits) | (opaque(old) ^ opaque(new)));
    if difference == 0 {
        return StackRef { id, sent_frames: 0 };
    }
    kernel_into(slot, first.as_ptr() as u64);
    StackRef { id, sent_frames }
}

/// Takes back an id whose frames never reached user space.
#[inline(always)]
pub fn forget(stack: StackRef) {
    if stack.sent_frames != 0
        && let Some(slot) = own_entry(&STACKS, stack.id)
    {
        // No stack begins with this address.
        slot[0] = u64::MAX;
    }
}
