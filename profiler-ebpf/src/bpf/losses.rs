//! Counts the samples that could not be sent, by thread where there is room, so that each process's
//! total stays its own.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::{LOSER_SLOTS, Loser, SampleHeader};

use super::memory::{kernel, kernel_into, opaque, own_entry};
use super::record::counters;

/// How many slots a thread tries.
const ATTEMPTS: u32 = 4;

/// Each workspace has [`LOSER_SLOTS`] of them.
#[map]
static LOSERS: Array<Loser> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[inline(always)]
pub fn count(header: &SampleHeader) -> Option<()> {
    count_for_thread(header).or_else(
        #[inline(always)]
        || count_for_nobody(opaque(&header.event), header.weight),
    )
}

#[inline(always)]
pub fn count_for_nobody(event: u64, weight: u64) -> Option<()> {
    let [samples, weights] = counters()?.lost.get_mut(event as usize)?;
    (*samples, *weights) = (*samples + 1, *weights + weight);
    Some(())
}

#[inline(always)]
fn count_for_thread(header: &SampleHeader) -> Option<()> {
    let counters = counters()?;
    let workspace = *counters.workspaces.get(opaque(&header.event) as usize)? as u32;
    // A thread needs another slot for each program that it runs and each name that it takes.
    let thread: [u64; 2] = kernel(&raw const header.thread as u64);
    let digest = (header.exec_id ^ thread[0] ^ thread[1]).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let first = header.tid.wrapping_add((digest >> 56) as u32);
    let mut chosen = None;
    for attempt in 0..ATTEMPTS {
        let place = first.wrapping_add(attempt) % LOSER_SLOTS;
        let slot = own_entry(&LOSERS, workspace.wrapping_mul(LOSER_SLOTS).wrapping_add(place))?;
        let difference = u64::from(slot.tid ^ header.tid)
            | (slot.start_time ^ header.start_time)
            | (slot.exec_id ^ header.exec_id)
            | (slot.thread[0] ^ thread[0])
            | (slot.thread[1] ^ thread[1]);
        if opaque(&difference) == 0 || is_free(slot) {
            chosen = Some(slot);
            break;
        }
    }
    let slot = chosen?;
    if is_free(slot) {
        claim(slot, header);
    }
    // SAFETY: these are words of map values. User space needs them written in this order.
    unsafe {
        (&raw mut slot.weight).write_volatile(slot.weight + header.weight);
        (&raw mut slot.samples).write_volatile(slot.samples + 1);
        (&raw mut counters.lost_by_threads).write_volatile(counters.lost_by_threads + 1);
    }
    Some(())
}

#[inline(always)]
fn is_free(slot: &Loser) -> bool {
    slot.samples == opaque(&slot.taken[0])
}

#[inline(always)]
fn claim(slot: &mut Loser, header: &SampleHeader) {
    (slot.event, slot.time) = (opaque(&header.event), opaque(&header.time));
    (slot.start_time, slot.exec_id) = (opaque(&header.start_time), opaque(&header.exec_id));
    kernel_into(&mut slot.comm, &raw const header.comm as u64);
    kernel_into(&mut slot.thread, &raw const header.thread as u64);
    (slot.pid, slot.ns_pid) = (opaque(&header.pid), opaque(&header.ns_pid));
    (slot.tid, slot.flags) = (opaque(&header.tid), opaque(&header.flags));
}
