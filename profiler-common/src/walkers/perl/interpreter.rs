//! Finds the sampled thread's interpreter.

use super::Perl;
use super::abi::threads;
use crate::walkers::bounds::depth;
use crate::walkers::{UserMemory, opaque};

/// Where glibc's thread has its blocks of 32 specific values, each after a sequence number.
const GLIBC_SPECIFIC: u64 = 0x510;
/// Where musl's thread has a pointer to its specific values.
const MUSL_SPECIFIC: u64 = 0x80;

impl<M: UserMemory> Perl<'_, M> {
    /// The addresses of the variables with its current statement and its current stack.
    #[inline(always)]
    pub(super) fn variables(&self) -> Option<[u64; 2]> {
        let variable = self.base().wrapping_add_signed(opaque(&self.settings.variable).into());
        if opaque(&self.settings.threads) == threads::NONE {
            return Some([variable, self.base()]);
        }
        let (interpreter, layout) = (self.interpreter(variable)?, &self.settings.layout);
        let member = |offset| interpreter.wrapping_add(u64::from(opaque(offset)));
        Some([member(&layout.statement), member(&layout.stack)])
    }

    /// A thread that clones or destroys another's interpreter has that one as its own meanwhile.
    #[inline(always)]
    fn interpreter(&self, key: u64) -> Option<u64> {
        let first: u64 = self.memory.get(self.base());
        if self.runs_here(first) {
            return Some(first);
        }
        let own = self.specific_value(self.memory.get::<u32>(key).into());
        (own != 0 && (own == first || self.runs_here(own))).then_some(own)
    }

    /// Whether its innermost catcher of exceptions is on this thread's stack.
    #[inline(always)]
    fn runs_here(&self, interpreter: u64) -> bool {
        let catcher: u64 = self.memory.at(interpreter, opaque(&self.settings.layout.catcher));
        let sp = self.memory.architecture().stack_pointer(&self.sample.thread);
        catcher.wrapping_sub(sp) < depth(&self.sample.thread, sp)
    }

    /// As `pthread_getspecific`.
    #[inline(always)]
    fn specific_value(&self, key: u64) -> u64 {
        let (memory, thread) = (self.memory, self.sample.thread.thread_pointer);
        match opaque(&self.settings.threads) {
            threads::MUSL => memory.at(memory.at(thread, MUSL_SPECIFIC), 8 * key),
            _ => memory.at(memory.at(thread, GLIBC_SPECIFIC + 8 * (key / 32)), 16 * (key % 32) + 8),
        }
    }
}
