//! Where each processor's `pt_regs` has the registers that every walker needs.

use crate::abi::Thread;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    #[cfg_attr(not(any(target_arch = "aarch64", bpf_target_arch = "aarch64")), default)]
    X86_64,
    #[cfg_attr(any(target_arch = "aarch64", bpf_target_arch = "aarch64"), default)]
    Aarch64,
}

impl Architecture {
    /// The value that is this processor's.
    #[inline(always)]
    pub fn choose<T>(self, x86_64: T, aarch64: T) -> T {
        match self {
            Self::X86_64 => x86_64,
            Self::Aarch64 => aarch64,
        }
    }

    #[inline(always)]
    pub fn instruction_pointer(self, thread: &Thread) -> u64 {
        thread.registers[self.choose(16, 32)]
    }

    #[inline(always)]
    pub fn stack_pointer(self, thread: &Thread) -> u64 {
        thread.registers[self.choose(19, 31)]
    }

    #[inline(always)]
    pub fn frame_pointer(self, thread: &Thread) -> u64 {
        thread.registers[self.choose(4, 29)]
    }
}
