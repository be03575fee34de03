//! Samples of memory that may yet have to be taken back.
//!
//! The page cache sometimes asks for a page just as a process does, and so does the gathering of
//! small pages into a huge one. What the page was for shows only afterwards.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::{Notice, SampleHeader, notice};

use crate::bpf::memory::opaque;
use crate::bpf::record;

/// An entry matters for microseconds, so all CPUs can share a few.
const SLOT_BITS: u32 = 8;

#[repr(C)]
struct Sampled {
    /// The address of the page, or of the task for its last huge page. It is 0 in a free slot.
    key: u64,
    time: u64,
    tid: u32,
}

#[map]
static PROVISIONAL: Array<Sampled> = Array::with_max_entries(1 << SLOT_BITS, 0);

#[inline(always)]
fn slot(key: u64) -> Option<&'static mut Sampled> {
    let index = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS);
    // SAFETY: any words are valid, and a mixture of two entries names no sample.
    PROVISIONAL.get_ptr_mut(index as u32).map(|slot| unsafe { &mut *slot })
}

#[inline(always)]
pub fn remember(key: u64, header: &SampleHeader) {
    if let Some(slot) = slot(key) {
        (slot.key, slot.time, slot.tid) = (key, header.time, header.tid);
    }
}

/// For a key that stands for another allocation from now on.
#[inline(always)]
pub fn forget(key: u64) {
    if let Some(slot) = slot(key).filter(|slot| slot.key == key) {
        slot.key = 0;
    }
}

#[inline(always)]
pub fn take_back(key: u64) {
    if let Some(slot) = slot(key).filter(|slot| slot.key == key) {
        slot.key = 0;
        let (id, value, comm) = (slot.tid, slot.time as i64, [opaque(&0), opaque(&0)]);
        record::notify(&Notice { kind: notice::NOT_GROWTH, id, value, comm });
    }
}
