//! The record that a sample is built in, and its way to user space.

use aya_ebpf::bindings::{
    BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP,
};
use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use profiler_common::walkers::{Draft, Record};
use profiler_common::{Counters, event};

use super::hooks::Hook;
use super::memory::{opaque, own_entry};
use super::settings::setting;
use super::{description, losses, stack_ids};

const SMALLEST_RESERVE: u64 = 512 << 10;
/// The rest of a large ring is for when the reader is held up.
const WIDEST_MARKS: u64 = 512 << 10;

#[map]
pub static SAMPLES: RingBuf = RingBuf::with_byte_size(4096, 0);

/// Indexed by workspace: per-CPU values stop at 32 KiB, and are made for every possible CPU.
#[map]
pub static RECORDS: Array<Record> = Array::with_max_entries(1, 0);

#[map]
static COUNTERS: Array<Counters> = Array::with_max_entries(1, BPF_F_MMAPABLE);

/// This CPU's.
#[inline(always)]
pub fn counters() -> Option<&'static mut Counters> {
    // SAFETY: the helper takes no arguments.
    own_entry(&COUNTERS, unsafe { bpf_get_smp_processor_id() })
}

/// Past the end of every map on a CPU that has been given none.
#[inline(always)]
pub fn workspace<H: Hook>(_: &H) -> u32 {
    counters().map_or(u32::MAX, |it| it.workspaces[H::EVENT as usize] as u32)
}

#[inline(always)]
pub fn of(hook: &impl Hook) -> Option<&'static mut Record> {
    own_entry(&RECORDS, workspace(hook))
}

/// The end of the ring is for samples without a snapshot, which are 1/200 the size.
#[inline(always)]
pub fn has_room_for_snapshot() -> bool {
    let reserve = (setting!(ring_bytes) / 16).max(SMALLEST_RESERVE);
    SAMPLES.query(BPF_RB_AVAIL_DATA.into()) + reserve < setting!(ring_bytes)
}

/// What is no sample must not crowd samples out.
#[inline(always)]
pub fn is_half_empty() -> bool {
    SAMPLES.query(BPF_RB_AVAIL_DATA.into()) < setting!(ring_bytes) / 2
}

/// Sends the sample, or counts it as lost.
#[inline(always)]
pub fn send(sample: &Draft) -> Option<()> {
    if output(sample).is_none() {
        description::forget(&sample.header);
        stack_ids::forget(opaque(&sample.notes.new_stack_ids[0]));
        stack_ids::forget(opaque(&sample.notes.new_stack_ids[1]));
        // Without its waker, a wait still counts.
        if opaque(&sample.header.event) != event::WAKING {
            losses::count(&sample.header);
        }
    }
    Some(())
}

/// Notices are small, and the end of the ring is kept from snapshots, so one is hardly ever lost.
/// Says whether it was sent.
#[inline(always)]
pub fn notify<T: ?Sized>(notice: &T) -> bool {
    SAMPLES.output::<T>(notice, BPF_RB_NO_WAKEUP.into()).is_ok()
}

#[inline(always)]
fn output(sample: &Draft) -> Option<()> {
    let bytes = sample.bytes()?;
    // User space comes by on a timer. A wake-up costs more than a sample, so it is for when the
    // backlog passes the second mark. Two CPUs may cross a mark together, hence each later one.
    let mark = (setting!(ring_bytes) / 8).min(WIDEST_MARKS);
    let backlog = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    let after = backlog + bytes.len() as u64;
    let crossed = after >= 2 * mark && (backlog ^ after) >= mark;
    let must_wake = crossed || opaque(&sample.notes.has_new_code) != 0;
    let wake = if must_wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    SAMPLES.output::<[u8]>(bytes, wake.into()).ok()
}
