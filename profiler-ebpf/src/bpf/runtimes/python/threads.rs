//! Finds the sampled thread's `PyThreadState`, in the interpreters' own lists.
//!
//! CPython's thread-local pointer is null while the GIL is released, and the way to a pthread key
//! differs with each libc. But `thread_id` is `pthread_self()`, which is at or just below the
//! thread pointer in all.
//!
//! A thread that has called into a subinterpreter has a state with frames in each interpreter, and
//! nothing links one to the other. So with several interpreters, every list is searched to its end.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::python::{END_OF_STATE, Field};
use profiler_common::{Snapshot, walk_end};

use super::{ENTRY_FRAME, Record, frames, has_anchors, offset, stage, stop, walk};
use crate::bpf::arch::{PTHREAD_BELOW, THREAD_POINTER_LAGS};
use crate::bpf::bounds::FARTHEST_TOP;
use crate::bpf::memory::{opaque, user};

const SLOTS: u32 = 4096;

/// By thread id, where its state was last found. Only a hint, which is checked at each use.
#[map]
static PYTHON_THREADS: Array<u64> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
pub fn begin(record: &mut Record) {
    let thread_pointer = record.header.thread_pointer;
    let newest: u64 =
        user(record.work.attachment.base + offset(record, Field::RuntimeInterpreters));
    let has_several: u64 = user(newest + offset(record, Field::InterpreterNext));
    let hint = PYTHON_THREADS.get(record.header.tid % SLOTS).map_or(0, opaque);
    let [key, lowest, count] = identity(record, thread_pointer);
    let is_ours =
        has_several == 0 && hint != 0 && user::<u64>(hint + key).wrapping_sub(lowest) < count;
    let walk = walk(record);
    (walk.key, walk.lowest, walk.count) = (key, lowest, count);
    (walk.stage, walk.has_several) = (stage::SEARCH, has_several);
    // An interpreter of 0 says that the lists have not been looked at yet.
    (walk.interpreter, walk.node) = (0, if is_ours { hint } else { 0 });
    // Plain zeros side by side would become a call to `memset`.
    (walk.resume_at, walk.code_type, walk.frames) = (opaque(&0), opaque(&0), opaque(&0));
    if has_several != 0 && offset(record, Field::CallFrame) != 0 {
        search_by_stack(record, thread_pointer);
    }
}

/// Which word of a state says whose it is, and the values that mean this thread.
#[inline(always)]
fn identity(record: &Record, thread_pointer: u64) -> [u64; 3] {
    let id = offset(record, Field::ThreadId);
    match THREAD_POINTER_LAGS && has_anchors(record) && record.header.tid == record.header.pid {
        // `native_thread_id` follows it.
        true => [id + 8, record.header.ns_pid.into(), 1],
        false => [id, thread_pointer - (PTHREAD_BELOW - 1), PTHREAD_BELOW],
    }
}

/// Before 3.13, any thread that runs a subinterpreter borrows the state of the one that made it,
/// with that one's id. But a state's `_PyCFrame` is on the stack of the thread that is in it.
#[inline(always)]
fn search_by_stack(record: &mut Record, thread_pointer: u64) {
    let Snapshot { start, bytes, .. } = record.header.snapshots[0];
    // libc puts the thread pointer just above a thread's stack.
    let depth =
        record.header.start_stack.wrapping_sub(start).min(thread_pointer.wrapping_sub(start));
    let key = offset(record, Field::ThreadFrame);
    let walk = walk(record);
    (walk.key, walk.lowest) = (key, start);
    walk.count = if depth <= FARTHEST_TOP { depth } else { bytes };
}

/// At a state of this thread's, or at the end of the last interpreter's list.
#[inline(always)]
pub fn arrive(record: &mut Record) {
    let thread = opaque(&walk(record).node);
    if thread == 0 {
        forget(record);
        stop(record, walk_end::ROOT);
    } else if enter(record, thread) {
        remember(record, thread);
    } else if opaque(&walk(record).interpreter) == 0 {
        walk(record).node = 0;
    } else {
        // A thread has a state in each interpreter that it has run, and may have an idle one.
        walk(record).node = user(thread + offset(record, Field::ThreadNext));
    }
}

/// At the outermost frame of a state: goes on to look for another, if there can be one.
#[inline(always)]
pub fn resume(record: &mut Record) {
    let thread = opaque(&walk(record).resume_at);
    if thread != 0 && frames::add_anchor(record, END_OF_STATE).is_some() {
        let next = user(thread + offset(record, Field::ThreadNext));
        let walk = walk(record);
        (walk.stage, walk.node, walk.resume_at) = (stage::SEARCH, next, 0);
    }
}

#[inline(always)]
pub fn forget(record: &Record) {
    remember(record, 0);
}

#[inline(always)]
fn remember(record: &Record, thread: u64) {
    if let Some(slot) = PYTHON_THREADS.get_ptr_mut(record.header.tid % SLOTS) {
        // SAFETY: the pointer is to a map value.
        unsafe { slot.write(thread) };
    }
}

/// Goes to the start of the next interpreter's list, if there is one.
#[inline(always)]
pub fn next_interpreter(record: &mut Record) -> bool {
    let interpreter: u64 = user(match opaque(&walk(record).interpreter) {
        0 => record.work.attachment.base + offset(record, Field::RuntimeInterpreters),
        last => last + offset(record, Field::InterpreterNext),
    });
    if interpreter != 0 {
        walk(record).interpreter = interpreter;
        walk(record).node = user(interpreter + offset(record, Field::InterpreterThreads));
    }
    interpreter != 0
}

/// Begins copying, if the state has frames.
#[inline(always)]
fn enter(record: &mut Record, thread: u64) -> bool {
    let mut frame: u64 = user(thread + offset(record, Field::ThreadFrame));
    if offset(record, Field::CallPrevious) != 0 {
        frames::enter_call(record, frame);
    }
    if let Some(within) = offset(record, Field::CallFrame).checked_sub(1) {
        frame = user(frame + within);
    }
    // From 3.15 on, an idle state has one entry frame.
    let is_idle = frame == 0
        || (has_anchors(record)
            && user::<u8>(frame + offset(record, Field::FrameOwner)) >= ENTRY_FRAME
            && user::<u64>(frame + offset(record, Field::FramePrevious)) == 0);
    if !is_idle {
        // Without anchors, the frames of several states could not be put in order.
        let goes_on = opaque(&walk(record).has_several) != 0 && has_anchors(record);
        let walk = walk(record);
        (walk.node, walk.stage) = (frame, stage::COPY);
        walk.resume_at = if goes_on { thread } else { 0 };
    }
    !is_idle
}
