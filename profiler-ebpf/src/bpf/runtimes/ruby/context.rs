//! Finds the sampled thread's execution context.
//!
//! A thread-local variable has it. From 3.3 on no symbol says where that is, and only the loader knows
//! where a library's such variables begin. But they are just below the thread pointer, and a context
//! proves itself: its thread points back to it.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::walk_end;

use super::{Record, layout, offset, stage, walk};
use crate::bpf::memory::{opaque, user};

const SLOTS: u32 = 1024;
const WORDS_IN_A_TURN: u64 = 64;
/// A preloaded allocator can have some kilobytes between the thread pointer and Ruby's variables.
const SEARCH_TURNS: u32 = 16;
const DISTANCE: u64 = 0xffff;

/// How far below the thread pointer the variable is, and above that, in which program. A forked
/// worker shares its parent's.
#[map]
static RUBY_VARIABLES: Array<u64> = Array::with_max_entries(SLOTS, 0);

#[inline(always)]
pub fn search(record: &mut Record) {
    let start_stack = record.header.start_stack;
    let program = (start_stack ^ record.work.attachment.base) << DISTANCE.count_ones();
    let Some(slot) = RUBY_VARIABLES.get_ptr_mut((start_stack >> 4) as u32 % SLOTS) else { return };
    // SAFETY: the pointer is to a map value.
    let (known, top) = (unsafe { slot.read_volatile() }, record.header.thread_pointer);
    walk(record).stage = walk_end::ROOT.into();
    if known & !DISTANCE == program {
        let context = user(top - (known & DISTANCE));
        if is_context(record, context) {
            return enter(record, context);
        }
        // A thread that is not Ruby's.
        if context == 0 {
            return;
        }
    }
    let searched = u64::from(record.work.turns) * WORDS_IN_A_TURN;
    for word in 1..=WORDS_IN_A_TURN {
        let distance = 8 * (searched + word);
        let context = user(top - distance);
        if is_context(record, context) {
            // SAFETY: as above.
            unsafe { slot.write_volatile(program | distance) };
            return enter(record, context);
        }
    }
    if record.work.turns + 1 < SEARCH_TURNS {
        walk(record).stage = stage::SEARCH;
    }
}

#[inline(always)]
fn is_context(record: &Record, context: u64) -> bool {
    if context == 0 {
        return false;
    }
    let thread: u64 = user(context + offset(&layout(record).context_thread));
    if user::<u64>(thread + offset(&layout(record).thread_context)) != context {
        return false;
    }
    // A ring of links could point back as well.
    let [stack, words, frame]: [u64; 3] = user(context);
    frame.wrapping_sub(stack) / 8 <= words && words >> 32 == 0
}

#[inline(always)]
fn enter(record: &mut Record, context: u64) {
    let [stack, words, frame]: [u64; 3] = user(context);
    let walk = walk(record);
    (walk.stage, walk.context) = (stage::FRAME, context);
    (walk.frame, walk.bottom) = (frame, stack + 8 * words);
    (walk.path, walk.owner, walk.owner_tags) = (opaque(&0), opaque(&0), opaque(&0));
    walk.class_name = opaque(&0);
}
