//! What is particular to x86-64. Registers go by their DWARF numbers.

use super::memory::Memory;
use crate::model::{Address, UserStack};

pub const FP: u8 = 6;
pub const SP: u8 = 7;
pub const IP: u8 = 16;
pub const REGISTERS: u8 = 17;
/// rbx, rbp and r12 to r15.
pub const CALLEE_SAVED: [u8; 6] = [3, FP, 12, 13, 14, 15];

/// For each register, its word in the kernel's `pt_regs`, and in a signal's `sigcontext`.
const IN_PT_REGS: [usize; REGISTERS as usize] =
    [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const IN_SIGCONTEXT: [u64; REGISTERS as usize] =
    [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
const PT_REGS_CS: usize = 17;
const USER_CS: u64 = 0x33;
/// Where `uc_mcontext` is in a `ucontext`.
const SIGCONTEXT: u64 = 40;

#[derive(Clone, Copy, Default)]
pub struct Registers {
    values: [u64; REGISTERS as usize],
    known: u32,
}

pub fn instruction_pointer(stack: &UserStack) -> Address {
    Address(stack.registers[IN_PT_REGS[IP as usize]])
}

pub fn is_64_bit(stack: &UserStack) -> bool {
    stack.registers[PT_REGS_CS] & 0xffff == USER_CS
}

impl Registers {
    pub fn at_sample(stack: &UserStack) -> Self {
        Self { values: IN_PT_REGS.map(|word| stack.registers[word]), known: (1 << REGISTERS) - 1 }
    }

    /// The registers that a signal interrupted, from the `ucontext` at `context`.
    pub fn at_signal(memory: &Memory, context: u64) -> Self {
        let mut registers = Self::default();
        for (register, word) in (0..).zip(IN_SIGCONTEXT) {
            registers.set(register, memory.word(context.wrapping_add(SIGCONTEXT + word * 8)));
        }
        registers
    }

    pub fn get(&self, register: u8) -> Option<u64> {
        self.values
            .get(usize::from(register))
            .copied()
            .filter(|_| self.known & (1 << register) != 0)
    }

    pub fn set(&mut self, register: u8, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(register)) {
            *slot = value.unwrap_or(0);
            self.known = self.known & !(1 << register) | u32::from(value.is_some()) << register;
        }
    }

    /// Forgets every register but these.
    pub fn keep(&mut self, registers: &[u8]) {
        self.known &= registers.iter().fold(0, |mask, register| mask | 1 << register);
    }
}

/// Recognises the kernel's `ucontext` by its flags, its null link and its segment registers, for
/// a signal trampoline without unwind information, as in musl and Go.
pub fn is_signal_context(memory: &Memory, context: u64) -> bool {
    const SEGMENTS: u64 = 0x2b << 48 | USER_CS;
    let word = |offset: u64| memory.word(context.wrapping_add(offset));
    matches!(word(0), Some(6 | 7))
        && word(8) == Some(0)
        && word(SIGCONTEXT + 18 * 8) == Some(SEGMENTS)
}

/// A stack whose `words` begin at `sp`.
#[cfg(test)]
pub fn stack_at(ip: u64, sp: u64, fp: u64, words: &[u64]) -> UserStack<'static> {
    let mut stack = UserStack::default();
    (stack.memory[0].start, stack.memory[0].bytes) =
        (Address(sp), bytemuck::cast_slice(words).to_vec().into());
    stack.registers[PT_REGS_CS] = USER_CS;
    for (register, value) in [(IP, ip), (SP, sp), (FP, fp)] {
        stack.registers[IN_PT_REGS[usize::from(register)]] = value;
    }
    stack
}
