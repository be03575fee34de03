//! Go's threads, each of which has a stack of its own and runs goroutines on theirs.

use profiler_common::{PAGE_BYTES, SampleHeader};

use super::arch;
use super::bounds::{FARTHEST_TOP, REACH};
use super::memory::user;

const PAGE: u64 = PAGE_BYTES as u64;

/// Offsets in Go's `runtime.g` and `runtime.m`. An `m` begins with its `g0`, a `g` with its bounds.
const GOROUTINE_THREAD: u64 = 48;
const GOROUTINE_SAVED_SP: u64 = 56;
/// `m.curg` is at one of these, depending on the release.
const THREAD_GOROUTINE: [u64; 2] = [184, 192];

#[derive(Clone, Copy)]
pub struct Thread {
    /// Its `m`.
    address: u64,
    /// The `g` that stands for its own stack.
    own: u64,
    /// The `g` that is running: a goroutine, `own`, or the one for signals.
    running: u64,
}

impl Thread {
    /// Go code has its `g` in a register, and C code that it calls in thread-local storage.
    #[inline(always)]
    pub fn find(header: &SampleHeader, thread_pointer: u64) -> Option<Self> {
        Self::of(arch::goroutine(&header.registers), header).or_else(|| {
            Self::of(user(thread_pointer.checked_add_signed(arch::GO_THREAD_LOCAL)?), header)
        })
    }

    #[inline(always)]
    fn of(running: u64, header: &SampleHeader) -> Option<Self> {
        // A read that fails costs a page fault, so rule out what is plainly no pointer to one.
        if !running.is_multiple_of(16)
            || running < 0x40_0000
            || running >= header.start_stack - REACH
        {
            return None;
        }
        let [low, high, _, guard]: [u64; 4] = user(running);
        let is_guarded = guard == u64::MAX || guard.wrapping_sub(low) < 2 * PAGE;
        if low == 0 || high.wrapping_sub(low) < 2048 || !is_guarded {
            return None;
        }
        let address: u64 = user(running + GOROUTINE_THREAD);
        let own: u64 = user(address);
        (address != 0 && user::<u64>(own + GOROUTINE_THREAD) == address).then_some(Self {
            address,
            own,
            running,
        })
    }

    #[inline(always)]
    pub fn is_on_own_stack(self) -> bool {
        self.running == self.own
    }

    #[inline(always)]
    pub fn describe_goroutine(self, description: &mut [u64; 6]) {
        for offset in THREAD_GOROUTINE {
            let goroutine: u64 = user(self.address + offset);
            if goroutine != 0 && user::<u64>(goroutine + GOROUTINE_THREAD) == self.address {
                let [low, high]: [u64; 2] = user(goroutine);
                // Before Go 1.25 a word that is mostly 0 comes before the link register.
                let [sp, address, _, _, newer, older]: [u64; 6] =
                    user(goroutine + GOROUTINE_SAVED_SP);
                *description =
                    [low, high, sp, address, goroutine, if newer == 0 { older } else { newer }];
                break;
            }
        }
    }

    /// The top of the thread's own stack, which Go only guesses. `by_libc` is where libc has it.
    #[inline(always)]
    pub fn stack_top(self, sp: u64, by_libc: Option<u64>) -> u64 {
        let [low, high]: [u64; 2] = user(self.own);
        let guess = if low <= sp && sp < high { high + PAGE / 2 } else { sp + REACH };
        by_libc.filter(|&top| top >= high).unwrap_or(guess)
    }

    /// Where C's frames begin on the thread's own stack, if C has called back into Go. A callback
    /// saves the stack pointer in `g0`, and stores there the one that it replaces.
    #[inline(always)]
    pub fn callback(self) -> Option<u64> {
        let saved: u64 = user(self.own + GOROUTINE_SAVED_SP);
        let (replaced, below) = arch::GO_CALLBACK;
        let is_callback =
            saved != 0 && user::<u64>(saved + replaced).abs_diff(saved) <= FARTHEST_TOP;
        is_callback.then_some(saved - below)
    }
}
