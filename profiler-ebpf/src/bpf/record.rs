//! The record that a sample is built in, and its way to user space.

use aya_ebpf::bindings::{
    BPF_F_MMAPABLE, BPF_RB_AVAIL_DATA, BPF_RB_FORCE_WAKEUP, BPF_RB_NO_WAKEUP,
};
use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use profiler_common::{
    Counters, Notice, SAMPLE_BODY_BYTES, SampleHeader, StackRef, WALKED_FRAMES, Work,
};

use super::hooks::Hook;
use super::memory::{opaque, own_entry};
use super::settings::setting;
use super::{description, losses, stack_ids};

const SMALLEST_RESERVE: u64 = 512 << 10;
/// The rest of a large ring is for when the reader is held up.
const WIDEST_MARKS: u64 = 512 << 10;

#[repr(C)]
pub struct Record {
    pub work: Work,
    pub header: SampleHeader,
    pub body: [u64; SAMPLE_BODY_BYTES / 8],
}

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
pub fn workspace(hook: &impl Hook) -> u32 {
    let workspace = counters().and_then(|it| it.workspaces.get(hook.event() as usize));
    workspace.map_or(u32::MAX, |&workspace| workspace as u32)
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

/// The mask changes nothing, but shows the verifier a bound.
#[inline(always)]
pub fn sent(stack: &StackRef) -> usize {
    opaque(&stack.sent_frames) as usize & WALKED_FRAMES
}

#[inline(always)]
pub fn body_bytes(header: &SampleHeader) -> usize {
    let frames = sent(&header.kernel_stack) + sent(&header.user_stack);
    let [first, second] = &header.snapshots;
    let parts = [&first.bytes, &second.bytes, &header.cgroup_bytes, &header.environment.bytes];
    frames * 8
        + parts.map(opaque).iter().sum::<u64>() as usize
        + opaque(&header.go_label_bytes) as usize
        + opaque(&header.runtime.bytes) as usize
}

/// Or counts it as lost.
#[inline(always)]
pub fn send(record: &Record) -> Option<()> {
    send_and_wake(record, false)
}

#[inline(always)]
pub fn send_and_wake(record: &Record, must_wake: bool) -> Option<()> {
    if !output(record, must_wake) {
        description::forget(&record.header);
        stack_ids::forget(record.header.kernel_stack);
        stack_ids::forget(record.header.user_stack);
        losses::count(&record.header);
    }
    Some(())
}

/// Notices are small, and the end of the ring is kept from snapshots, so one is hardly ever lost.
/// Says whether it was sent.
#[inline(always)]
pub fn notify(notice: &Notice) -> bool {
    SAMPLES.output::<Notice>(notice, BPF_RB_NO_WAKEUP.into()).is_ok()
}

#[inline(always)]
fn output(record: &Record, must_wake: bool) -> bool {
    let length = size_of::<SampleHeader>() + body_bytes(&record.header);
    if length > size_of::<SampleHeader>() + SAMPLE_BODY_BYTES {
        return false;
    }
    // User space comes by on a timer. A wake-up costs more than a sample, so it is for when the
    // backlog passes the second mark. Two CPUs may cross a mark together, hence each later one.
    let mark = (setting!(ring_bytes) / 8).min(WIDEST_MARKS);
    let backlog = SAMPLES.query(BPF_RB_AVAIL_DATA.into());
    let after = backlog + length as u64;
    let crossed = after >= 2 * mark && (backlog ^ after) >= mark;
    let wake = if crossed || must_wake { BPF_RB_FORCE_WAKEUP } else { BPF_RB_NO_WAKEUP };
    let start = (&raw const *record).cast::<u8>().wrapping_add(size_of::<Work>());
    // SAFETY: `length` was checked against the size of the header and the body, which are plain data.
    let bytes = unsafe { core::slice::from_raw_parts(start, length) };
    SAMPLES.output::<[u8]>(bytes, wake.into()).is_ok()
}
