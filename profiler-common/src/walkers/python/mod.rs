//! CPython's frames, copied at the sample with their names and line tables.
//!
//! Nothing is remembered about a code object, so none can be taken for an earlier one at its
//! address, and the process need not outlive the sample.

pub mod abi;
mod frames;
mod threads;

use abi::{FIRST_WITH_ANCHORS, Field, Layout};
use bytemuck::{Pod, Zeroable};

use super::memory::{Fetched, member, split};
use super::{Record, UserMemory, Walker, bounds, opaque};
use crate::abi::walk_end;

/// Links that are followed in one turn.
const LINKS: usize = 128;
/// The lowest `owner` of the frame that the interpreter links in when it is called.
const ENTRY_FRAME: u8 = 3;

/// What [`Walk::node`] is. Below these, the value is one of [`walk_end`].
mod stage {
    /// A thread state that may be this thread's.
    pub const SEARCH: u64 = 0x100;
    /// The next frame to copy.
    pub const COPY: u64 = 0x101;
    /// A frame past the limit, on the way to the anchor of those that were copied.
    pub const SKIP: u64 = 0x102;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Walk {
    stage: u64,
    node: u64,
    /// A thread state is this thread's if its word at the offset `key` is one of the `count`
    /// values from `lowest` on.
    key: u64,
    lowest: u64,
    count: u64,
    interpreter: u64,
    /// Not 0 if the process has subinterpreters, so that the search goes on after a thread state.
    has_several: u64,
    /// The state whose frames are being copied, if the search is to go on from it.
    resume_at: u64,
    /// In 3.11: the current `_PyCFrame`, and the frame at which its caller's begin.
    call: u64,
    boundary: u64,
    /// `PyCode_Type`, once a frame has shown it.
    code_type: u64,
    frames: u64,
    fetched: Fetched,
}

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut python = record.walker::<M, Layout, Walk>(memory)?;
    if python.turns() == 0 {
        python.begin();
    }
    if matches!(python.stage(), stage::SEARCH | stage::SKIP) {
        python.follow_links();
    }
    if python.stage() == stage::COPY {
        python.copy_frames();
    }
    if python.stage() == walk_end::ROOT {
        python.resume_search();
    }
    let end = Some(python.stage()).filter(|&stage| stage < stage::SEARCH)?;
    if end == walk_end::BROKEN {
        python.remember(0);
    }
    Some(end)
}

impl<M: UserMemory> Walker<'_, M, Layout, Walk> {
    /// One loop for both lists, since each loop adds to the time that loading takes.
    #[inline(always)]
    fn follow_links(&mut self) {
        const LINK: usize = 0;
        const KEY: usize = 1;
        const MASK: usize = 2;
        const LOWEST: usize = 3;
        const COUNT: usize = 4;
        let Walk { key, lowest, count, .. } = *self.state;
        let test = match self.stage() {
            stage::SEARCH => [self.offset(Field::ThreadNext), key, u64::MAX, lowest, count],
            _ => {
                let [link, key] =
                    [self.offset(Field::FramePrevious), self.offset(Field::FrameOwner)];
                [link, key, 0xff, ENTRY_FRAME.into(), 1]
            }
        };
        // The test goes through memory, or the verifier would check the loop once for each list.
        for (place, word) in self.state.fetched.iter_mut().zip(test) {
            *place = opaque(&word);
        }
        for _ in 0..LINKS {
            let (node, test) = (opaque(&self.state.node), &self.state.fetched);
            if node == 0 {
                if self.stage() == stage::SEARCH && self.next_interpreter() {
                    continue;
                }
            } else {
                let value = self.memory.at::<u64>(node, opaque(&test[KEY])) & opaque(&test[MASK]);
                if value.wrapping_sub(opaque(&test[LOWEST])) >= opaque(&test[COUNT]) {
                    self.state.node = self.memory.at(node, opaque(&test[LINK]));
                    continue;
                }
            }
            return match self.stage() {
                stage::SEARCH => self.arrive(),
                _ => self.end_at_anchor(),
            };
        }
    }

    #[inline(always)]
    fn stage(&self) -> u64 {
        opaque(&self.state.stage)
    }

    #[inline(always)]
    fn offset(&self, field: Field) -> u64 {
        self.settings.offset(field)
    }

    /// A member of the struct at `object`.
    #[inline(always)]
    fn field<T: Pod>(&self, object: u64, field: Field) -> T {
        self.memory.at(object, self.offset(field))
    }

    #[inline(always)]
    fn has_anchors(&self) -> bool {
        self.offset(Field::Minor) >= FIRST_WITH_ANCHORS.into()
    }

    #[inline(always)]
    fn fetch(&mut self, object: u64, bytes: u64) -> Option<()> {
        self.memory.fetch(&mut self.state.fetched, object, bytes)
    }

    #[inline(always)]
    fn fetched<T: Pod>(&self, field: Field) -> T {
        member(&self.state.fetched, self.offset(field))
    }
}

impl Layout {
    #[inline(always)]
    fn offset(&self, field: Field) -> u64 {
        opaque(&self.offsets[field as usize]).into()
    }
}
