//! Finds the sampled thread's execution context.
//!
//! A thread-local variable has it. From 3.3 on no symbol says where that is, and only the loader knows
//! where a library's such variables begin. But they are just below the thread pointer, and a context
//! proves itself: its thread points back to it.

use super::{Settings, UserMemory, Walk, Walker, offset, opaque, stage, walk_end};

const WORDS_IN_A_TURN: u64 = 64;
/// A preloaded allocator can have some kilobytes between the thread pointer and Ruby's variables.
const SEARCH_TURNS: u32 = 16;

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    /// The hint says how far below the thread pointer the variable is. A forked worker shares its parent's.
    #[inline(always)]
    pub(super) fn search_context(&mut self) {
        let (program, top) =
            (self.sample.thread.start_stack >> 4, self.sample.thread.thread_pointer);
        self.state.stage = walk_end::ROOT;
        if let known @ 1.. = self.hint(program) {
            let context = self.memory.get(top.wrapping_sub(known));
            if self.is_context(context) {
                return self.enter(context);
            }
            // The thread is not Ruby's.
            if context == 0 {
                return;
            }
        }
        let searched = u64::from(self.turns()) * WORDS_IN_A_TURN;
        for word in 1..=WORDS_IN_A_TURN {
            let distance = 8 * (searched + word);
            let context = self.memory.get(top.wrapping_sub(distance));
            if self.is_context(context) {
                self.set_hint(program, distance);
                return self.enter(context);
            }
        }
        if self.turns() + 1 < SEARCH_TURNS {
            self.state.stage = stage::SEARCH;
        }
    }

    #[inline(always)]
    fn is_context(&self, context: u64) -> bool {
        if context == 0 {
            return false;
        }
        let thread: u64 = self.memory.at(context, offset(&self.layout().context_thread));
        if self.memory.at::<u64>(thread, offset(&self.layout().thread_context)) != context {
            return false;
        }
        // A ring of links could point back as well.
        let [stack, words, frame]: [u64; 3] = self.memory.get(context);
        frame.wrapping_sub(stack) / 8 <= words && words >> 32 == 0
    }

    #[inline(always)]
    fn enter(&mut self, context: u64) {
        let [stack, words, frame]: [u64; 3] = self.memory.get(context);
        let walk = &mut *self.state;
        (walk.stage, walk.context) = (stage::FRAME, context);
        (walk.frame, walk.bottom) = (frame, stack.wrapping_add(words.wrapping_mul(8)));
        (walk.path, walk.owner, walk.owner_tags) = (opaque(&0), opaque(&0), opaque(&0));
        walk.class_name = opaque(&0);
    }
}
