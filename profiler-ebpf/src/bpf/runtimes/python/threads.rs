//! Finds the sampled thread's `PyThreadState`, in the interpreters' own lists.
//!
//! CPython's thread-local pointer is null while the GIL is released, and the way to a pthread key
//! differs with each libc. But `thread_id` is `pthread_self()`, which is the thread pointer in all.

use aya_ebpf::helpers::bpf_get_current_task;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::python::Field;
use profiler_common::walk_end;

use super::{ENTRY_FRAME, Record, frames, offset, stage, stop, walk};
use crate::bpf::memory::{kernel, opaque, user};
use crate::bpf::settings::offset as kernel_offset;

const SLOTS: u32 = 4096;

/// By thread id, where its state was last found. Only a hint, which is checked at each use.
#[map]
static PYTHON_THREADS: Array<u64> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
pub fn begin(record: &mut Record) {
    // SAFETY: the helper takes no arguments.
    let thread_pointer =
        kernel(unsafe { bpf_get_current_task() } + kernel_offset!(task_thread_pointer));
    let hint = PYTHON_THREADS.get(record.header.tid % SLOTS).map_or(0, opaque);
    let is_ours =
        hint != 0 && user::<u64>(hint + offset(record, Field::ThreadId)) == thread_pointer;
    let walk = walk(record);
    (walk.thread_pointer, walk.stage) = (thread_pointer, stage::SEARCH);
    // An interpreter of 0 says that the lists have not been looked at yet.
    (walk.interpreter, walk.node) = (0, if is_ours { hint } else { 0 });
    if !is_ours {
        next_interpreter(record);
    }
}

/// At a state of this thread's, or at the end of an interpreter's list.
#[inline(always)]
pub fn arrive(record: &mut Record) {
    let thread = opaque(&walk(record).node);
    if thread != 0 && enter(record, thread) {
        remember(record, thread);
    } else if thread == 0 || opaque(&walk(record).interpreter) == 0 {
        next_interpreter(record);
    } else {
        // A thread has a state in each interpreter that it has run, and may have an idle one.
        walk(record).node = user(thread + offset(record, Field::ThreadNext));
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

#[inline(always)]
fn next_interpreter(record: &mut Record) {
    let interpreter: u64 = user(match opaque(&walk(record).interpreter) {
        0 => record.work.attachment.base + offset(record, Field::RuntimeInterpreters),
        last => last + offset(record, Field::InterpreterNext),
    });
    if interpreter == 0 {
        // A thread that runs no Python.
        forget(record);
        return stop(record, walk_end::ROOT);
    }
    walk(record).interpreter = interpreter;
    walk(record).node = user(interpreter + offset(record, Field::InterpreterThreads));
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
        || (user::<u8>(frame + offset(record, Field::FrameOwner)) >= ENTRY_FRAME
            && user::<u64>(frame + offset(record, Field::FramePrevious)) == 0);
    if !is_idle {
        let walk = walk(record);
        (walk.node, walk.stage) = (frame, stage::COPY);
        // Two plain zeros would become a call to `memset`.
        (walk.code_type, walk.frames) = (0, opaque(&0));
    }
    !is_idle
}
