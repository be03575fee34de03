//! The registers of one frame, by their DWARF numbers. Not all of them are known.

use super::memory::Memory;
use crate::arch::{IN_PT_REGS, IP, LINK, REGISTERS, SP, signal_slots, without_signature};
use crate::model::{Address, UserStack};

#[derive(Clone, Copy)]
pub struct Registers {
    values: [u64; REGISTERS as usize],
    known: u64,
    /// The stack pointer is known only to be this high at least. On arm64, a frame pointer shows
    /// where a frame's record is, and not where the frame ends.
    pub is_sp_vague: bool,
}

pub fn instruction_pointer(stack: &UserStack) -> Address {
    Address(stack.registers.0[IN_PT_REGS[IP as usize]])
}

impl Registers {
    pub fn at_sample(stack: &UserStack) -> Self {
        Self {
            values: IN_PT_REGS.map(|word| stack.registers.0[word]),
            known: (1 << REGISTERS) - 1,
            is_sp_vague: false,
        }
    }

    /// The registers that a signal interrupted, from the kernel's frame at `sp`.
    pub fn at_signal(memory: &Memory, sp: u64) -> Self {
        let mut registers = Self { values: [0; _], known: 0, is_sp_vague: false };
        for (register, offset) in (0..).zip(signal_slots()) {
            registers.set(register, memory.word(sp.wrapping_add(offset)));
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
            self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
        }
    }

    /// Goes to the caller, whose link register the call has overwritten.
    #[inline]
    pub fn return_to(&mut self, return_address: u64, sp: u64) {
        self.set(IP, Some(without_signature(return_address)));
        self.set(SP, Some(sp));
        LINK.into_iter().for_each(|link| self.set(link, None));
        self.is_sp_vague = false;
    }

    /// Forgets every register but these.
    pub fn keep(&mut self, registers: &[u8]) {
        self.known &= registers.iter().fold(0, |mask, register| mask | 1 << register);
    }
}

/// A stack whose `words` begin at `sp`.
#[cfg(any(test, feature = "fuzzing"))]
pub fn stack_at(ip: u64, sp: u64, fp: u64, words: &[u64]) -> UserStack<'static> {
    use crate::arch::{FP, USER_MODE};
    let mut stack = UserStack::default();
    (stack.memory[0].start, stack.memory[0].bytes) =
        (Address(sp), bytemuck::cast_slice(words).to_vec().into());
    stack.registers.0[USER_MODE.0] = USER_MODE.1;
    for (register, value) in [(IP, ip), (SP, sp), (FP, fp)] {
        stack.registers.0[IN_PT_REGS[usize::from(register)]] = value;
    }
    stack
}
