//! Go's threads, each of which has a stack of its own and runs goroutines on theirs.

use super::bounds::{FARTHEST_TOP, REACH};
use super::memory::PAGE;
use super::{Draft, UserMemory};
use crate::abi::{self, Goroutine, tag};

/// Offsets in Go's `runtime.g` and `runtime.m`. An `m` begins with its `g0`, a `g` with its bounds.
const GOROUTINE_THREAD: u64 = 48;
const GOROUTINE_SAVED_SP: u64 = 56;
/// `m.curg` is at one of these, depending on the release.
const THREAD_GOROUTINE: [u64; 2] = [184, 192];

#[derive(Clone, Copy)]
pub struct Thread<M> {
    memory: M,
    /// The address of its `m`.
    address: u64,
    /// The `g` that stands for its own stack.
    own: u64,
    /// The `g` that is running: a goroutine, `own`, or the one for signals.
    running: u64,
}

impl<M: UserMemory> Thread<M> {
    /// Go code has its `g` in r14 or x28, and C code that it calls in thread-local storage.
    #[inline(always)]
    pub fn find(thread: &abi::Thread, memory: M) -> Option<Self> {
        let (register, thread_local) = memory.architecture().choose((1, -8), (28, 16));
        if let found @ Some(_) = Self::of(thread.registers[register], thread, memory) {
            return found;
        }
        Self::of(
            memory.get(thread.thread_pointer.checked_add_signed(thread_local)?),
            thread,
            memory,
        )
    }

    #[inline(always)]
    fn of(running: u64, thread: &abi::Thread, memory: M) -> Option<Self> {
        // A read that fails costs a page fault, so rule out what is plainly no pointer to one.
        if !running.is_multiple_of(16)
            || running < 0x40_0000
            || running >= thread.start_stack.wrapping_sub(REACH)
        {
            return None;
        }
        let [low, high, _, guard]: [u64; 4] = memory.get(running);
        let is_guarded = guard == u64::MAX || guard.wrapping_sub(low) < 2 * PAGE;
        if low == 0 || high.wrapping_sub(low) < 2048 || !is_guarded {
            return None;
        }
        let address: u64 = memory.at(running, GOROUTINE_THREAD);
        let own: u64 = memory.get(address);
        let is_linked = address != 0 && memory.at::<u64>(own, GOROUTINE_THREAD) == address;
        is_linked.then_some(Self { memory, address, own, running })
    }

    #[inline(always)]
    pub fn is_on_own_stack(self) -> bool {
        self.running == self.own
    }

    /// Adds the goroutine's section. Returns the bounds of its stack, and its saved stack pointer.
    #[inline(always)]
    pub fn describe_goroutine(self, sample: &mut Draft) -> Option<[u64; 3]> {
        let memory = self.memory;
        for offset in THREAD_GOROUTINE {
            let address: u64 = memory.at(self.address, offset);
            if address != 0 && memory.at::<u64>(address, GOROUTINE_THREAD) == self.address {
                let [low, high]: [u64; 2] = memory.get(address);
                // Before Go 1.25 a word that is mostly 0 comes before the link register.
                let [sp, ip, _, _, newer, older]: [u64; 6] = memory.at(address, GOROUTINE_SAVED_SP);
                sample.notes.goroutine = address;
                let link = if newer == 0 { older } else { newer };
                *sample.add(tag::GOROUTINE)? =
                    Goroutine { address, stack: [low, high], saved: [sp, ip, link] };
                return Some([low, high, sp]);
            }
        }
        None
    }

    /// The top of the thread's own stack, which Go only guesses. `by_libc` is where libc has it.
    #[inline(always)]
    pub fn stack_top(self, sp: u64, by_libc: Option<u64>) -> u64 {
        let [low, high]: [u64; 2] = self.memory.get(self.own);
        let is_inside = low <= sp && sp < high;
        let guess = if is_inside { high.wrapping_add(PAGE / 2) } else { sp.wrapping_add(REACH) };
        by_libc.filter(|&top| top >= high).unwrap_or(guess)
    }

    /// Where C's frames begin on the thread's own stack, if C has called back into Go. A callback
    /// saves the stack pointer in `g0`, and stores near it the one that it replaces.
    #[inline(always)]
    pub fn callback(self) -> Option<u64> {
        let saved: u64 = self.memory.at(self.own, GOROUTINE_SAVED_SP);
        let (replaced, lowest_word): (u64, u64) =
            self.memory.architecture().choose((0, 0), (16, 16));
        let is_callback =
            saved != 0 && self.memory.at::<u64>(saved, replaced).abs_diff(saved) <= FARTHEST_TOP;
        is_callback.then_some(saved.wrapping_sub(lowest_word))
    }
}
