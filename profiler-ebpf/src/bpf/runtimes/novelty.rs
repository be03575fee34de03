//! Wakes user space for code that no sample has had before. That has to be read before it is freed
//! or its process exits, and the next timer may be too late.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;

use crate::bpf::memory::opaque;
use crate::bpf::record::Record;

const SLOT_BITS: u32 = 14;
/// A slot is emptied every 73 minutes, so that the table never fills up.
const EPOCH_BITS: u32 = 42;

/// Each has its epoch, and a bit for each of 32 hashes. Two CPUs may lose each other's bits, and a
/// collision may hide new code. Either only changes how soon a sample is read.
#[map]
static MET: Array<[u32; 2]> = Array::with_max_entries(1 << SLOT_BITS, 0);

/// `code` tells it from the process's other code.
#[inline(always)]
pub fn meet(record: &mut Record, code: u64) -> Option<()> {
    const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
    let hash = (code ^ record.header.start_time.rotate_left(20)).wrapping_mul(SCATTER);
    // SAFETY: the slot is in the map, and any bits are valid in it.
    let slot = unsafe { &mut *MET.get_ptr_mut((hash >> (u64::BITS - SLOT_BITS)) as u32)? };
    let (epoch, bit) = ((record.header.time >> EPOCH_BITS) as u32, 1 << (hash >> 40 & 31));
    let met = if opaque(&slot[0]) == epoch { opaque(&slot[1]) } else { 0 };
    if met & bit == 0 {
        (*slot, record.work.has_new_code) = ([epoch, met | bit], 1);
    }
    Some(())
}
