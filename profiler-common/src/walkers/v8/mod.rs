//! Stamps each JavaScript frame with its function's numbers, since the collector may have moved the
//! function by the time user space unwinds the stack.
//!
//! It follows frame pointers through the stack's copy. Where a library has put that register to another
//! use, it searches for the next link. A stamp for a word that was no frame does no harm.

pub mod abi;
mod compilation;

use abi::{CODE_BEFORE, SCRIPT_SOURCE, STRING_LENGTH, Settings, Stamp, TAG, script_id};
use bytemuck::{Pod, Zeroable};

use super::memory::{Fetched, as_bytes, member, split};
use super::{Record, UserMemory, Walker, opaque};
use crate::abi::{RED_ZONE_BYTES, walk_end};

const STEPS_IN_A_TURN: usize = 40;
const WORDS_IN_A_SEARCH: usize = 8;
/// A chain of this many links is the stack's own, so no search need go back before it.
const TRUE_CHAIN: u64 = 3;
/// The word of x86-64's `pt_regs` in which V8 passes the function that it calls.
const RDI: usize = 14;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Walk {
    object: Fetched,
    /// The frame to look at, or 0 to search.
    fp: u64,
    address: u64,
    function: u64,
    links: u64,
    /// Where the next search begins.
    next: u64,
    /// The last script that was read, with its id, and its map.
    script: u64,
    script_id: u64,
    script_map: u64,
    /// Where the sampled code's header is looked for, and what that said.
    header: u64,
    compilation: u64,
}

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut v8 = record.walker::<M, Settings, Walk>(memory)?;
    if v8.turns() == 0 {
        v8.begin();
    }
    for _ in 0..STEPS_IN_A_TURN {
        if opaque(&v8.state.fp) != 0 {
            v8.follow();
        } else if v8.search().is_none() {
            return Some(walk_end::ROOT);
        }
    }
    None
}

impl<M: UserMemory> Walker<'_, M, Settings, Walk> {
    #[inline(always)]
    fn begin(&mut self) {
        let architecture = self.memory.architecture();
        self.state.next = self.sample.stack()[0].wrapping_add(RED_ZONE_BYTES);
        (self.state.fp, self.state.links) = (opaque(&0), opaque(&0));
        (self.state.script, self.state.script_map) = (opaque(&0), opaque(&0));
        self.state.address = self.sampled_address();
        let sampled = opaque(&self.state.address);
        self.state.compilation = self.compilation_around(sampled).unwrap_or(0).into();
        self.state.function = self.sample.thread.registers[RDI];
        self.stamp();
        let below_sp = opaque(&self.state.next).wrapping_sub(24);
        if let Some([left, _, _, top, second]) = self.sample.stack_words(below_sp) {
            let has_pushed_fp = opaque(top) == architecture.frame_pointer(&self.sample.thread);
            self.state.address = if has_pushed_fp { opaque(second) } else { opaque(top) };
            self.state.function = opaque(left);
        }
        self.stamp();
        self.state.address = self.sampled_address();
        self.state.fp = architecture.frame_pointer(&self.sample.thread);
    }

    #[inline(always)]
    fn follow(&mut self) -> Option<()> {
        let frame = self.sample.stack_words(opaque(&self.state.fp).wrapping_sub(16));
        let Some([function, context, caller, return_address]) = frame else {
            self.state.fp = 0;
            return None;
        };
        let (caller, return_address) = (opaque(caller), opaque(return_address));
        // Any other kind of frame has a small even number in place of a context.
        if opaque(function) & opaque(context) & TAG != 0 {
            self.state.function = opaque(function);
            self.stamp();
        }
        let fp = opaque(&self.state.fp);
        self.state.links = opaque(&self.state.links) + 1;
        if opaque(&self.state.links) >= TRUE_CHAIN {
            self.state.next = fp.wrapping_add(16);
        }
        (self.state.fp, self.state.address) =
            (if caller > fp { caller } else { 0 }, return_address);
        Some(())
    }

    /// Looks for a word that points further up the stack. `None` at the end of its copy.
    #[inline(always)]
    fn search(&mut self) -> Option<()> {
        let next = opaque(&self.state.next);
        let words = self.sample.stack_words::<WORDS_IN_A_SEARCH>(next)?;
        let above = self.sample.stack()[1].wrapping_sub(next);
        for (index, word) in (0..).zip(words) {
            if opaque(word).wrapping_sub(next) < above {
                (self.state.fp, self.state.links) = (next.wrapping_add(index * 8), 0);
                self.state.next = next.wrapping_add(index * 8 + 8);
                return Some(());
            }
        }
        self.state.next = next.wrapping_add(WORDS_IN_A_SEARCH as u64 * 8);
        Some(())
    }

    #[inline(always)]
    fn stamp(&mut self) -> Option<()> {
        let literal = self.read_function();
        let (walk, is_sampled) =
            (&*self.state, opaque(&self.state.address) == self.sampled_address());
        let (stamp, _) = split::<Stamp>(self.sample.room(size_of::<Stamp>())?)?;
        (stamp.fp, stamp.address, stamp.script) = (opaque(&walk.fp), opaque(&walk.address), 0);
        stamp.compilation = opaque(&walk.compilation) as u32 * u32::from(is_sampled);
        self.memory.read(stamp.address.wrapping_sub(CODE_BEFORE), &mut stamp.code);
        if let Some(literal) = literal {
            (stamp.script, stamp.script_id) = (opaque(&walk.script), opaque(&walk.script_id));
            stamp.literal = literal;
            // Each worker thread numbers its own scripts, and most optimised code comes at a new address.
            let function = stamp.script_id ^ u64::from(literal ^ stamp.compilation << 12) << 20;
            let place = stamp.address >> 10 ^ u64::from(self.sample.header.tid) << 40;
            self.meet(function.rotate_left(7) ^ place);
        }
        self.sample.advance(size_of::<Stamp>() as u32);
        Some(())
    }

    /// Returns the function's number within its script, which becomes the last that was read.
    #[inline(always)]
    fn read_function(&mut self) -> Option<u32> {
        let function = Some(opaque(&self.state.function)).filter(|it| it & TAG != 0)?;
        // No type is checked on the way: while the collector moves an object, the old copy has lost
        // its map and nothing else.
        let shared: u64 = self.field(function, opaque(&self.settings.function_shared));
        self.fetch(shared, u64::from(opaque(&self.settings.shared_literal)) + 4)?;
        let script: u64 = member(&self.state.object, opaque(&self.settings.shared_script));
        let literal = member(&self.state.object, opaque(&self.settings.shared_literal));
        if script & TAG == 0 || script != opaque(&self.state.script) {
            self.read_script(script)?;
        }
        Some(literal)
    }

    #[inline(always)]
    fn read_script(&mut self, script: u64) -> Option<()> {
        self.fetch(script, u64::from(opaque(&self.settings.script_id)) + 8)?;
        let map = opaque(&self.state.object[0]);
        // An even word is the address that the collector has moved it to.
        if map != opaque(&self.state.script_map) && map & TAG != 0 {
            self.is_of(map, &self.settings.script_type).then_some(())?;
            self.state.script_map = map;
        }
        let length = self.field(member(&self.state.object, SCRIPT_SOURCE), STRING_LENGTH);
        let number: u64 = member(&self.state.object, opaque(&self.settings.script_id));
        (self.state.script, self.state.script_id) =
            (script, script_id((number >> 32) as u32, length));
        Some(())
    }

    /// Reads the start of an object, unless the word is no pointer to one.
    #[inline(always)]
    fn fetch(&mut self, object: u64, bytes: u64) -> Option<()> {
        (object & TAG != 0).then_some(())?;
        self.memory.fetch(&mut self.state.object, object - TAG, bytes)
    }

    #[inline(always)]
    fn field<T: Pod>(&self, object: u64, offset: impl Into<u64>) -> T {
        self.memory.at(object.wrapping_sub(TAG), offset)
    }

    /// Whether the map is that of objects of this type.
    #[inline(always)]
    fn is_of(&self, map: u64, kind: &u32) -> bool {
        u32::from(self.field::<u16>(map, opaque(&self.settings.map_type))) == opaque(kind)
    }

    #[inline(always)]
    fn sampled_address(&self) -> u64 {
        opaque(&self.memory.architecture().instruction_pointer(&self.sample.thread))
    }
}
