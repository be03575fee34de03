//! Finds the sampled thread's `PyThreadState`, in the interpreters' own lists.
//!
//! CPython's thread-local pointer is null while the GIL is released, and the way to a pthread key
//! differs with each libc. But `thread_id` is `pthread_self()`, which is at or just below the
//! thread pointer in all.
//!
//! A thread that has called into a subinterpreter has a state with frames in each interpreter, and
//! nothing links one to the other. So with several interpreters, every list is searched to its end.

use super::abi::{END_OF_STATE, Field, Layout};
use super::{ENTRY_FRAME, UserMemory, Walk, Walker, bounds, opaque, stage, walk_end};

impl<M: UserMemory> Walker<'_, M, Layout, Walk> {
    #[inline(always)]
    pub(super) fn begin(&mut self) {
        let newest = self.field(self.base(), Field::RuntimeInterpreters);
        let has_several: u64 = self.field(newest, Field::InterpreterNext);
        let hint = self.hint(self.sample.header.tid.into());
        let [key, lowest, count] = self.identity();
        let is_ours = has_several == 0
            && hint != 0
            && self.memory.at::<u64>(hint, key).wrapping_sub(lowest) < count;
        let walk = &mut *self.state;
        (walk.key, walk.lowest, walk.count) = (key, lowest, count);
        (walk.stage, walk.has_several) = (stage::SEARCH, has_several);
        // An interpreter of 0 says that the lists have not been looked at yet.
        (walk.interpreter, walk.node) = (0, if is_ours { hint } else { 0 });
        (walk.resume_at, walk.code_type, walk.frames) = (opaque(&0), opaque(&0), opaque(&0));
        if has_several != 0 && self.offset(Field::CallFrame) != 0 {
            self.search_by_stack();
        }
    }

    /// Which word of a state says whose it is, and the values that mean this thread.
    #[inline(always)]
    fn identity(&self) -> [u64; 3] {
        // On arm64 `pthread_self()` is up to a page below the thread pointer, and a program can set its
        // first thread's without the kernel's knowing, until the next context switch.
        let (may_lag, below) = self.memory.architecture().choose((false, 1), (true, 4096));
        let (id, header) = (self.offset(Field::ThreadId), &self.sample.header);
        match may_lag && self.has_anchors() && header.tid == header.pid {
            // `native_thread_id` follows it.
            true => [id + 8, header.ns_pid.into(), 1],
            false => [id, self.sample.thread.thread_pointer.wrapping_sub(below - 1), below],
        }
    }

    /// Before 3.13, any thread that runs a subinterpreter borrows the state of the one that made it,
    /// with that one's id. But a state's `_PyCFrame` is on the stack of the thread that is in it.
    #[inline(always)]
    fn search_by_stack(&mut self) {
        let [start, end] = self.sample.stack();
        let depth = bounds::depth(&self.sample.thread, start);
        (self.state.key, self.state.lowest) = (self.offset(Field::ThreadFrame), start);
        self.state.count =
            if depth <= bounds::FARTHEST_TOP { depth } else { end.wrapping_sub(start) };
    }

    /// The search is at a state of this thread's, or at the end of the last interpreter's list.
    #[inline(always)]
    pub(super) fn arrive(&mut self) {
        let thread = opaque(&self.state.node);
        if thread == 0 {
            self.remember(0);
            self.state.stage = walk_end::ROOT;
        } else if self.enter(thread) {
            self.remember(thread);
        } else if opaque(&self.state.interpreter) == 0 {
            self.state.node = 0;
        } else {
            // A thread has a state in each interpreter that it has run, and may have an idle one.
            self.state.node = self.field(thread, Field::ThreadNext);
        }
    }

    /// After the outermost frame of a state, goes on to look for another if there can be one.
    #[inline(always)]
    pub(super) fn resume_search(&mut self) {
        let thread = opaque(&self.state.resume_at);
        if thread != 0 && self.add_anchor(END_OF_STATE).is_some() {
            self.state.node = self.field(thread, Field::ThreadNext);
            (self.state.stage, self.state.resume_at) = (stage::SEARCH, 0);
        }
    }

    /// The thread's next sample tries this state first.
    #[inline(always)]
    pub(super) fn remember(&self, thread: u64) {
        self.set_hint(self.sample.header.tid.into(), thread);
    }

    /// Goes to the start of the next interpreter's list, if there is one.
    #[inline(always)]
    pub(super) fn next_interpreter(&mut self) -> bool {
        let interpreter: u64 = self.memory.get(match opaque(&self.state.interpreter) {
            0 => self.base().wrapping_add(self.offset(Field::RuntimeInterpreters)),
            last => last.wrapping_add(self.offset(Field::InterpreterNext)),
        });
        if interpreter != 0 {
            self.state.interpreter = interpreter;
            self.state.node = self.field(interpreter, Field::InterpreterThreads);
        }
        interpreter != 0
    }

    /// Begins copying, if the state has frames.
    #[inline(always)]
    fn enter(&mut self, thread: u64) -> bool {
        let mut frame: u64 = self.field(thread, Field::ThreadFrame);
        if self.offset(Field::CallPrevious) != 0 {
            self.enter_call(frame);
        }
        if let Some(within) = self.offset(Field::CallFrame).checked_sub(1) {
            frame = self.memory.at(frame, within);
        }
        // From 3.15 on, an idle state has one entry frame.
        let is_idle = frame == 0
            || (self.has_anchors()
                && self.field::<u8>(frame, Field::FrameOwner) >= ENTRY_FRAME
                && self.field::<u64>(frame, Field::FramePrevious) == 0);
        if !is_idle {
            // Without anchors, the frames of several states could not be put in order.
            let goes_on = opaque(&self.state.has_several) != 0 && self.has_anchors();
            (self.state.node, self.state.stage) = (frame, stage::COPY);
            self.state.resume_at = if goes_on { thread } else { 0 };
        }
        !is_idle
    }
}
