//! Interpreters' frames. Each runtime is a program of its own, which the sampling program jumps to
//! for the processes that user space has attached it to. It appends to the sample, and sends it.

mod hotspot;
mod novelty;
mod objects;
mod php;
mod python;
mod ruby;
mod script;
mod v8;

use core::ffi::c_void;

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use aya_ebpf::programs::{PerfEventContext, ProbeContext, RawTracePointContext};
use profiler_common::{
    ATTACHMENT_BUCKETS, ATTACHMENT_WAYS, Attachment, RUNTIME_TURNS, SAMPLE_BODY_BYTES, walk_end,
};

use super::hooks::Hook;
use super::memory::{kernel_into, opaque};
use super::record::{self, Record};

/// A tail call can only reach a program of the caller's own type, so each kind of hook has a copy.
macro_rules! programs {
    ($($runtime:ident),+) => {$(
        programs!(@one "perf_event", "tick_", $runtime, |context| {
            take_turn(&PerfEventContext::new(context.cast()), $runtime::turn);
            0
        });
        programs!(@one "raw_tp", "trace_", $runtime, |context| {
            take_turn(&RawTracePointContext::new(context), $runtime::turn);
            0
        });
        programs!(@one "kprobe", "probe_", $runtime, |context| {
            take_turn(&ProbeContext::new(context), $runtime::turn);
            0
        });
        // Never loaded: a worker interprets it, on the record of a parked thread.
        programs!(@one "raw_tp", "parked_", $runtime, |record| {
            // SAFETY: the worker passes a record that nothing else uses.
            $runtime::turn(unsafe { &mut *record.cast() }).map_or(u32::MAX, u32::from)
        });
    )+};
    (@one $section:literal, $hook:literal, $runtime:ident, |$argument:ident| $body:block) => {
        const _: () = {
            #[unsafe(link_section = $section)]
            #[unsafe(export_name = concat!($hook, stringify!($runtime)))]
            fn program($argument: *mut c_void) -> u32 $body
        };
    };
}
programs!(python, hotspot, v8, ruby, php);

/// By PID modulo its length. Apart from the attachments, so that other processes read 32 bytes.
#[map]
static ATTACHED: Array<[u32; ATTACHMENT_WAYS]> =
    Array::with_max_entries(ATTACHMENT_BUCKETS as u32, BPF_F_MMAPABLE);

#[map]
static ATTACHMENTS: Array<Attachment> =
    Array::with_max_entries((ATTACHMENT_BUCKETS * ATTACHMENT_WAYS) as u32, BPF_F_MMAPABLE);

/// Returns only if the process has no runtime attached.
#[inline(always)]
pub fn hand_over(record: &mut Record, hook: &impl Hook) -> Option<()> {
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
    record.work.has_new_code = 0;
    // SAFETY: nothing is held that would have to be released.
    unsafe { hook.runtimes().tail_call(hook, record.work.attachment.runtime) };
    None
}

/// Gives `turn` the record until it returns one of [`walk_end`]. The verifier checks one turn, so a
/// long walk costs no more to load than a short one.
#[inline(always)]
fn take_turn(hook: &impl Hook, turn: fn(&mut Record) -> Option<u16>) -> Option<()> {
    let record = record::of(hook)?;
    let end = turn(record);
    record.work.turns += 1;
    if end.is_none() && record.work.turns < RUNTIME_TURNS {
        // SAFETY: nothing is held that would have to be released.
        unsafe { hook.runtimes().tail_call(hook, record.work.attachment.runtime) };
    }
    let Attachment { base, runtime, .. } = record.work.attachment;
    let part = &mut record.header.runtime;
    (part.base, part.runtime, part.end) = (base, runtime as u16, end.unwrap_or(walk_end::TOO_LONG));
    record::send_and_wake(record, opaque(&record.work.has_new_code) != 0)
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
