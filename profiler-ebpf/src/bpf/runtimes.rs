//! Hands a sample to the walker of each runtime that user space has attached to its process. Each is
//! a program of its own, and the last one sends the sample.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::walkers::{Record, Turn};
use profiler_common::{ATTACHMENT_BUCKETS, ATTACHMENT_WAYS, Attachment};

use super::hooks::Hook;
use super::memory::{kernel_into, opaque};
use super::record;
use super::user_memory::Current;

/// By PID modulo its length. It stands apart from the attachments, so that other processes read 32 bytes.
#[map]
static ATTACHED: Array<[u32; ATTACHMENT_WAYS]> =
    Array::with_max_entries(ATTACHMENT_BUCKETS as u32, BPF_F_MMAPABLE);

#[map]
static ATTACHMENTS: Array<Attachment> =
    Array::with_max_entries((ATTACHMENT_BUCKETS * ATTACHMENT_WAYS) as u32, BPF_F_MMAPABLE);

/// Returns only if the process has no runtime attached.
#[inline(always)]
pub fn hand_over(record: &mut Record, hook: &impl Hook) -> Option<()> {
    let pid = record.sample.header.pid;
    // The queue has four bits for each of the process's ways, with its number plus one.
    *record.queue() = 0;
    for (way, attached) in (1..).zip(ATTACHED.get(pid % ATTACHMENT_BUCKETS as u32)?) {
        if opaque(attached) == pid {
            *record.queue() = opaque(record.queue()) << 4 | way;
        }
    }
    record.begin_walks();
    call_next(record, hook)
}

#[inline(always)]
fn call_next(record: &mut Record, hook: &impl Hook) -> Option<()> {
    let queue = opaque(record.queue());
    let way = (queue & 0xf).checked_sub(1)?;
    *record.queue() = queue >> 4;
    let bucket = record.sample.header.pid % ATTACHMENT_BUCKETS as u32;
    let attachment = ATTACHMENTS.get_ptr(bucket * ATTACHMENT_WAYS as u32 + way)?;
    kernel_into(&mut record.attachment, attachment as u64);
    call_walker(record, hook);
    None
}

/// Returns only if the kernel has refused that runtime's program.
#[inline(always)]
fn call_walker(record: &Record, hook: &impl Hook) {
    // SAFETY: nothing is held that would have to be released.
    unsafe { hook.runtimes().tail_call(hook, opaque(&record.attachment.runtime)) };
}

#[inline(always)]
pub fn take_turn(hook: &impl Hook, turn: Turn<Current>) -> Option<()> {
    let record = record::of(hook)?;
    if record.take_turn(turn, Current) == Some(true) {
        call_walker(record, hook);
    } else {
        call_next(record, hook);
    }
    record::send(&record.sample)
}
