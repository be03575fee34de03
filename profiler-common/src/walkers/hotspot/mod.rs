//! Stamps the code and the methods of a Java stack, so that user space, which unwinds it later, can
//! tell whether they have been replaced since.
//!
//! It does not unwind. Any word of the stack that points into the code cache may be a return address.

pub mod abi;

use abi::{CodeCache, FREE_SEGMENT, Stamp, class_id};
use bytemuck::{Pod, Zeroable};

use super::memory::split;
use super::{Record, UserMemory, Walker, opaque};
use crate::abi::{RED_ZONE_BYTES, walk_end};

/// Most frames take one step.
const STEPS_IN_A_TURN: usize = 16;
const WORDS_IN_A_STEP: usize = 16;
/// A block that was made of many freed ones takes more hops, and so more steps.
const HOPS_IN_A_STEP: usize = 3;
/// The most that an interpreted method's arguments and locals take.
const LOCALS_BYTES: u64 = 8 << 16;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Search {
    /// The address of the next word of the stack.
    next: u64,
    /// The address that was found last, and the one whose block is being looked for, or 0.
    found: u64,
    address: u64,
    heap: [u64; 2],
    segment: u64,
    /// The address and the method that were stamped last. Recursion needs no more stamps.
    last_address: u64,
    last_method: u64,
    may_redefine: u64,
}

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut jvm = record.walker::<M, CodeCache, Search>(memory)?;
    if jvm.turns() == 0 {
        jvm.begin();
    }
    for _ in 0..STEPS_IN_A_TURN {
        if opaque(&jvm.state.address) == 0 {
            if jvm.find_address().is_none() {
                return Some(walk_end::ROOT);
            }
            jvm.stamp_method();
            jvm.enter_heap();
        }
        jvm.stamp_block();
    }
    None
}

impl<M: UserMemory> Walker<'_, M, CodeCache, Search> {
    #[inline(always)]
    fn begin(&mut self) {
        let search = &mut *self.state;
        search.next = self.sample.stack()[0].wrapping_add(RED_ZONE_BYTES);
        search.found = self.memory.architecture().instruction_pointer(&self.sample.thread);
        (search.address, search.last_address, search.last_method) =
            (opaque(&0), opaque(&0), opaque(&0));
        let may_redefine: u8 = self.memory.get(self.settings.may_redefine);
        search.may_redefine = may_redefine.into();
        let id = self.memory.get(self.settings.unloadings);
        self.append(Stamp { address: 0, offset: may_redefine.into(), id });
        self.enter_heap();
    }

    /// `None` at the end of the stack's copy.
    #[inline(always)]
    fn find_address(&mut self) -> Option<()> {
        let next = opaque(&self.state.next);
        let words = self.sample.stack_words::<WORDS_IN_A_STEP>(next)?;
        (self.state.found, self.state.next) = (0, next.wrapping_add(WORDS_IN_A_STEP as u64 * 8));
        let (start, length) = (self.settings.start, u64::from(self.settings.bytes));
        for (passed, word) in (1..).zip(words) {
            let word = opaque(word);
            if word.wrapping_sub(start) < length {
                (self.state.found, self.state.next) = (word, next.wrapping_add(passed * 8));
                break;
            }
        }
        Some(())
    }

    /// Redefinition frees methods with no count to show it, so then each interpreted frame gets a stamp.
    /// Such a frame has its method, a spare word, its caller's stack pointer and frame pointer, and then
    /// the return address that was just found.
    #[inline(always)]
    fn stamp_method(&mut self) -> Option<()> {
        if opaque(&self.state.may_redefine) == 0 || opaque(&self.state.found) == 0 {
            return None;
        }
        let frame = opaque(&self.state.next).wrapping_sub(40);
        let [address, _, caller_sp] = self.sample.stack_words(frame)?;
        let (address, fp) = (opaque(address), opaque(&self.state.next).wrapping_sub(16));
        if opaque(caller_sp).wrapping_sub(fp) > LOCALS_BYTES
            || self.is_in_cache(address)
            || address == opaque(&self.state.last_method)
        {
            return None;
        }
        self.state.last_method = address;
        let (memory, offsets) = (self.memory, &self.settings.method);
        let body: u64 = memory.at(address, offsets.body);
        let offset = memory.at(body, offsets.name);
        let id = class_id(memory.at(memory.at(body, offsets.pool), offsets.class));
        self.append(Stamp { address, offset, id })
    }

    /// Begins to look for the block of the address that was found, if it needs a stamp.
    #[inline(always)]
    fn enter_heap(&mut self) {
        let (address, cache) = (opaque(&self.state.found), self.settings);
        if !self.is_in_cache(address)
            || address.wrapping_sub(cache.interpreter) < cache.interpreter_bytes.into()
            || address == opaque(&self.state.last_address)
        {
            return;
        }
        (self.state.address, self.state.last_address) = (address, address);
        for heap in &cache.heaps {
            if opaque(&heap[0]) <= opaque(&self.state.address) {
                self.state.heap = [opaque(&heap[0]), opaque(&heap[1])];
            }
        }
        let offset = opaque(&self.state.address).wrapping_sub(opaque(&self.state.heap[0]));
        self.state.segment = offset >> self.segment_shift();
    }

    #[inline(always)]
    fn stamp_block(&mut self) -> Option<()> {
        if opaque(&self.state.address) == 0 {
            return None;
        }
        for _ in 0..HOPS_IN_A_STEP {
            let hop: u8 = self.memory.at(opaque(&self.state.heap[1]), opaque(&self.state.segment));
            if hop == FREE_SEGMENT {
                self.state.address = 0;
                return None;
            }
            if hop == 0 {
                let within = opaque(&self.state.segment) << self.segment_shift();
                let block = opaque(&self.state.heap[0]).wrapping_add(within);
                let id = self.memory.at(block, opaque(&self.settings.compile_id_offset));
                let address = opaque(&self.state.address);
                self.state.address = 0;
                return self.append(Stamp {
                    address,
                    offset: address.wrapping_sub(block) as u32,
                    id,
                });
            }
            self.state.segment = opaque(&self.state.segment).wrapping_sub(hop.into());
        }
        None
    }

    #[inline(always)]
    fn is_in_cache(&self, address: u64) -> bool {
        address.wrapping_sub(opaque(&self.settings.start)) < opaque(&self.settings.bytes).into()
    }

    #[inline(always)]
    fn segment_shift(&self) -> u16 {
        opaque(&self.settings.log2_segment_bytes) % 32
    }

    #[inline(always)]
    fn append(&mut self, stamp: Stamp) -> Option<()> {
        *split(self.sample.room(size_of::<Stamp>())?)?.0 = stamp;
        self.sample.advance(size_of::<Stamp>() as u32);
        // A method's code is new once, and not at each of its addresses.
        self.meet(stamp.address.wrapping_sub(stamp.offset.into()) ^ u64::from(stamp.id) << 32);
        Some(())
    }
}
