//! The registers of one frame, by their DWARF numbers. Not all of them are known.

use super::memory::Memory;
use crate::arch::{MOST_REGISTERS, Processor};
use crate::model::{Address, UserStack};

#[derive(Clone, Copy)]
pub struct Registers {
    pub processor: &'static Processor,
    values: [u64; MOST_REGISTERS],
    known: u64,
    /// The stack pointer is known only to be this high at least. On arm64, a frame pointer shows
    /// where a frame's record is, and not where the frame ends.
    pub is_sp_vague: bool,
}

pub fn instruction_pointer(stack: &UserStack) -> Address {
    let processor = stack.architecture.processor();
    Address(stack.registers.0[usize::from(processor.in_pt_regs[usize::from(processor.ip)])])
}

impl Registers {
    pub fn at_sample(stack: &UserStack) -> Self {
        let (processor, mut values) = (stack.architecture.processor(), [0; _]);
        for (value, &word) in values.iter_mut().zip(processor.in_pt_regs) {
            *value = stack.registers.0[usize::from(word)];
        }
        Self { processor, values, known: (1 << processor.in_pt_regs.len()) - 1, is_sp_vague: false }
    }

    /// The registers that a signal interrupted, from the kernel's frame at `sp`.
    pub fn at_signal(processor: &'static Processor, memory: &Memory, sp: u64) -> Self {
        let mut registers = Self { processor, values: [0; _], known: 0, is_sp_vague: false };
        for register in 0..processor.in_pt_regs.len() as u8 {
            registers
                .set(register, memory.word(sp.wrapping_add((processor.signal_slot)(register))));
        }
        registers
    }

    #[inline]
    pub fn ip(&self) -> Option<u64> {
        self.get(self.processor.ip)
    }

    #[inline]
    pub fn sp(&self) -> Option<u64> {
        self.get(self.processor.sp)
    }

    #[inline]
    pub fn fp(&self) -> Option<u64> {
        self.get(self.processor.fp)
    }

    pub fn link(&self) -> Option<u64> {
        self.get(self.processor.link?)
    }

    pub fn set_sp(&mut self, value: Option<u64>) {
        self.set(self.processor.sp, value);
    }

    pub fn set_fp(&mut self, value: Option<u64>) {
        self.set(self.processor.fp, value);
    }

    /// Does nothing where there is no link register.
    #[inline]
    pub fn set_link(&mut self, value: Option<u64>) {
        self.processor.link.into_iter().for_each(|link| self.set(link, value));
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
        self.set(self.processor.ip, Some(self.processor.without_signature(return_address)));
        self.set_sp(Some(sp));
        self.set_link(None);
        self.is_sp_vague = false;
    }

    /// Forgets every register but the instruction, stack and frame pointers.
    pub fn keep_pointers(&mut self) {
        let Processor { ip, sp, fp, .. } = self.processor;
        self.known &= 1 << ip | 1 << sp | 1 << fp;
    }
}

/// A stack of x86-64 whose `words` begin at `sp`.
#[cfg(any(test, feature = "fuzzing"))]
pub fn stack_at(ip: u64, sp: u64, fp: u64, words: &[u64]) -> UserStack<'static> {
    let architecture = crate::model::Architecture::X86_64;
    let (mut stack, cpu) =
        (UserStack { architecture, ..UserStack::default() }, architecture.processor());
    (stack.memory[0].start, stack.memory[0].bytes) =
        (Address(sp), bytemuck::cast_slice(words).to_vec().into());
    stack.registers.0[cpu.user_mode.0] = cpu.user_mode.2;
    for (register, value) in [(cpu.ip, ip), (cpu.sp, sp), (cpu.fp, fp)] {
        stack.registers.0[usize::from(cpu.in_pt_regs[usize::from(register)])] = value;
    }
    stack
}
