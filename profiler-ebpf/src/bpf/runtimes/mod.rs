//! Interpreters' frames. Each runtime is a program of its own, which the sampling program jumps to
//! for the processes that user space has attached it to. It appends to the sample, and sends it.

mod hotspot;
mod objects;
mod php;
mod python;
mod ruby;
mod script;
mod v8;

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::bpf_get_smp_processor_id;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, ProgramArray};
use aya_ebpf::programs::PerfEventContext;
use profiler_common::{
    ATTACHMENT_BUCKETS, ATTACHMENT_WAYS, Attachment, RUNTIME_PROGRAMS, SAMPLE_BODY_BYTES, walk_end,
};

use super::memory::{kernel_into, opaque, own_entry};
use super::record::{self, COUNTERS, RECORDS, Record};

/// The kernel allows this many tail calls.
const MOST_TURNS: u32 = 32;

#[map]
static RUNTIMES: ProgramArray = ProgramArray::with_max_entries(RUNTIME_PROGRAMS.len() as u32, 0);

/// By PID modulo its length. Apart from the attachments, so that other processes read 32 bytes.
#[map]
static ATTACHED: Array<[u32; ATTACHMENT_WAYS]> =
    Array::with_max_entries(ATTACHMENT_BUCKETS as u32, BPF_F_MMAPABLE);

#[map]
static ATTACHMENTS: Array<Attachment> =
    Array::with_max_entries((ATTACHMENT_BUCKETS * ATTACHMENT_WAYS) as u32, BPF_F_MMAPABLE);

/// What a runtime's program keeps from one turn to the next.
#[repr(C)]
pub struct Work {
    pub attachment: Attachment,
    /// Those that came before this one.
    pub turns: u32,
    /// Where in the body the runtime's part begins.
    start: u32,
    pub scratch: [u64; 48],
}

/// Returns only if the process has no runtime attached.
#[inline(always)]
pub fn hand_over(record: &mut Record, context: &PerfEventContext) -> Option<()> {
    let (pid, bucket) = (record.header.pid, record.header.pid % ATTACHMENT_BUCKETS as u32);
    let way = ATTACHED.get(bucket)?.iter().position(|attached| opaque(attached) == pid)?;
    // Through a helper, so that the verifier checks what follows once, not for each way.
    let slot = bucket * ATTACHMENT_WAYS as u32 + way as u32;
    kernel_into(&mut record.work.turns, &raw const slot as u64);
    kernel_into(
        &mut record.work.attachment,
        ATTACHMENTS.get_ptr(opaque(&record.work.turns))? as u64,
    );
    (record.work.turns, record.work.start) = (0, record::body_bytes(&record.header) as u32);
    // SAFETY: nothing is held that would have to be released.
    unsafe { RUNTIMES.tail_call(context, record.work.attachment.runtime) };
    None
}

/// Gives `turn` the record until it returns one of [`walk_end`]. The verifier checks one turn, so a
/// long walk costs no more to load than a short one.
#[inline(always)]
fn take_turn(
    context: &PerfEventContext,
    turn: impl FnOnce(&mut Record) -> Option<u16>,
) -> Option<()> {
    // SAFETY: the helper takes no arguments.
    let cpu = unsafe { bpf_get_smp_processor_id() };
    let record = own_entry(&RECORDS, own_entry(&COUNTERS, cpu)?.workspace as u32)?;
    let end = turn(record);
    record.work.turns += 1;
    if end.is_none() && record.work.turns < MOST_TURNS {
        // SAFETY: as above.
        unsafe { RUNTIMES.tail_call(context, record.work.attachment.runtime) };
    }
    let Attachment { base, runtime, .. } = record.work.attachment;
    let part = &mut record.header.runtime;
    (part.base, part.runtime, part.end) = (base, runtime as u16, end.unwrap_or(walk_end::TOO_LONG));
    record::send(record, cpu)
}

/// Where in the body the first snapshot begins.
#[inline(always)]
fn snapshot_offset(record: &Record) -> u64 {
    (record::sent(&record.header.kernel_stack) + record::sent(&record.header.user_stack)) as u64 * 8
}

/// The end of the runtime's part, if `BYTES` more fit there.
#[inline(always)]
fn room<const BYTES: usize>(record: &mut Record) -> Option<*mut u8> {
    let at = opaque(&record.work.start) as usize + opaque(&record.header.runtime.bytes) as usize;
    (at <= SAMPLE_BODY_BYTES - BYTES)
        .then(|| record.body.as_mut_ptr().cast::<u8>().wrapping_add(at))
}
