//! The memory in which a sample is taken, and the turns that its runtimes' walkers get.
//!
//! In the kernel each turn is a tail call. The verifier checks one turn, so a long walk costs no more
//! to load than a short one.

use bytemuck::{Pod, Zeroable};

use super::memory::{opaque, split};
use super::{Draft, Turn, UserMemory};
use crate::abi::{Attachment, Section, Walked, tag, walk_end};

/// The kernel allows this many tail calls, for all of a process's runtimes together.
const TURNS: u32 = 32;
/// A walker leaves this many of them if another follows it.
const TURNS_FOR_OTHERS: u32 = 8;
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Record {
    /// The attachment whose walker runs.
    pub attachment: Attachment,
    progress: Progress,
    /// A walker's state, which lasts from one of its turns to the next.
    pub(super) scratch: [u64; 48],
    pub sample: Draft,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Progress {
    /// The turns that this walker has had, and that all have.
    turns: u32,
    all_turns: u32,
    /// The word at which this walker's section begins.
    section: u32,
    /// The attachments that come after this one, in any form. It is 0 if there are none.
    queue: u32,
}

/// A runtime's view of the record, with the types of its own `Settings` and `State`.
pub struct Walker<'a, M, Settings, State> {
    pub memory: M,
    pub settings: &'a Settings,
    pub state: &'a mut State,
    pub sample: &'a mut Draft,
    base: &'a u64,
    progress: &'a Progress,
}

impl Record {
    /// The caller keeps the attachments that have yet to be walked here.
    #[inline(always)]
    pub fn queue(&mut self) -> &mut u32 {
        &mut self.progress.queue
    }

    /// Comes before the first walker's first turn.
    #[inline(always)]
    pub fn begin_walks(&mut self) {
        (self.progress.turns, self.progress.all_turns) = (opaque(&0), opaque(&0));
    }

    /// Says whether the walker is to have another turn. If not, its section is complete.
    #[inline(always)]
    pub fn take_turn<M: UserMemory>(&mut self, turn: Turn<M>, memory: M) -> Option<bool> {
        const OPENING: usize = size_of::<Section>() + size_of::<Walked>();
        if opaque(&self.progress.turns) == 0 {
            self.sample.room(OPENING)?;
            self.progress.section = self.sample.used();
            self.sample.advance(OPENING as u32);
        }
        let end = turn(self, memory);
        let Self { attachment, progress, sample, .. } = self;
        progress.turns = opaque(&progress.turns) + 1;
        progress.all_turns = opaque(&progress.all_turns) + 1;
        let limit = if opaque(&progress.queue) == 0 { TURNS } else { TURNS - TURNS_FOR_OTHERS };
        if end.is_none() && opaque(&progress.all_turns) < limit {
            return Some(true);
        }
        progress.turns = 0;
        let (start, used) = (opaque(&progress.section), sample.used());
        let (section, contents) = split::<Section>(sample.words_at(start, OPENING)?)?;
        (section.tag, section.bytes) = (tag::RUNTIME, (used - start - 1) * 8);
        let (walked, _) = split::<Walked>(contents)?;
        (walked.base, walked.runtime) = (opaque(&attachment.base), opaque(&attachment.runtime));
        walked.end = end.unwrap_or(walk_end::TOO_LONG) as u32;
        Some(false)
    }

    #[inline(always)]
    pub fn walker<M, Settings: Pod, State: Pod>(
        &mut self,
        memory: M,
    ) -> Option<Walker<'_, M, Settings, State>> {
        const { assert!(size_of::<Settings>() <= size_of::<[u64; 14]>()) };
        const { assert!(size_of::<State>() <= size_of::<[u64; 48]>()) };
        let Self { attachment: Attachment { base, settings, .. }, progress, scratch, sample } =
            self;
        let settings = &*split::<Settings>(settings)?.0;
        Some(Walker { memory, settings, state: split(scratch)?.0, sample, base, progress })
    }
}

impl<M: UserMemory, Settings, State> Walker<'_, M, Settings, State> {
    /// The attachment's address.
    #[inline(always)]
    pub fn base(&self) -> u64 {
        opaque(self.base)
    }

    /// How many turns came before this one.
    #[inline(always)]
    pub fn turns(&self) -> u32 {
        opaque(&self.progress.turns)
    }

    /// The bytes that this walker has written.
    #[inline(always)]
    pub fn written(&self) -> u64 {
        u64::from(self.sample.used().wrapping_sub(opaque(&self.progress.section))) * 8
    }

    /// What this runtime last left under a number, such as a thread's id, or 0. It has to be checked.
    #[inline(always)]
    pub fn hint(&self, number: u64) -> u64 {
        self.memory.hint(self.key(number))
    }

    #[inline(always)]
    pub fn set_hint(&self, number: u64, value: u64) {
        self.memory.set_hint(self.key(number), value);
    }

    #[inline(always)]
    fn key(&self, number: u64) -> u64 {
        (self.base().wrapping_mul(SCATTER) >> 16).wrapping_add(number)
    }

    /// Wakes user space if no sample has had this code before, since it has to be read before it is
    /// freed or its process exits. `code` tells it from the process's other code.
    #[inline(always)]
    pub fn meet(&mut self, code: u64) {
        let hash = (code ^ self.sample.header.start_time.rotate_left(20)).wrapping_mul(SCATTER);
        if self.memory.is_new(hash, self.sample.header.time) {
            self.sample.notes.has_new_code = 1;
        }
    }
}
