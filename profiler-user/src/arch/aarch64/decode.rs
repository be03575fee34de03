//! Reads as much of an A64 instruction as bears on a stack frame, and runs it on formulas.

use super::registers::{FP, LR, REGISTERS, SP};
use crate::arch::Code;
use crate::arch::formulas::Formulas;

pub type Machine = Formulas<{ REGISTERS as usize }>;

pub const SYSTEM_CALL: u32 = 0xd400_0001;
/// `mov x8, #139`, with which the kernel's signal trampoline begins.
pub const SIGNAL_RETURN: u32 = 0xd280_1168;

/// Where the processor goes next.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    Jump(u64),
    Branch(u64),
    /// Through a register, if it has no target.
    Call(Option<u64>),
    /// Through this register.
    Indirect(u32),
    Return,
    Trap,
}

#[derive(Clone, Copy)]
pub struct Instruction {
    pub address: u64,
    pub word: u32,
}

impl Instruction {
    pub fn at(code: Code, address: u64) -> Option<Self> {
        let word = u32::from_le_bytes(*code.at(address)?.first_chunk()?);
        (address.is_multiple_of(4) && address < u64::MAX - 4).then_some(Self { address, word })
    }

    pub fn next(self) -> u64 {
        self.address + 4
    }

    pub fn bits(self, lowest: u32, count: u32) -> u32 {
        self.word >> lowest & ((1 << count) - 1)
    }

    pub fn signed(self, lowest: u32, count: u32) -> i64 {
        ((self.word << (32 - lowest - count)).cast_signed() >> (32 - count)).into()
    }

    pub fn is(self, mask: u32, value: u32) -> bool {
        self.word & mask == value
    }

    pub fn flow(self) -> Flow {
        let target =
            |lowest, count| self.address.wrapping_add_signed(self.signed(lowest, count) * 4);
        match self.word >> 24 {
            0x14..=0x17 => Flow::Jump(target(0, 26)),
            0x94..=0x97 => Flow::Call(Some(target(0, 26))),
            // b.cond, cbz and cbnz; then tbz and tbnz.
            0x54 | 0x34 | 0x35 | 0xb4 | 0xb5 => Flow::Branch(target(5, 19)),
            0x36 | 0x37 | 0xb6 | 0xb7 => Flow::Branch(target(5, 14)),
            // br, blr and ret, with or without authentication.
            0xd6 | 0xd7 => match self.bits(21, 3) {
                0 => Flow::Indirect(self.bits(5, 5)),
                1 => Flow::Call(None),
                2 => Flow::Return,
                _ => Flow::Trap,
            },
            0xd4 if self.word == SYSTEM_CALL => Flow::Next,
            0xd4 | 0 => Flow::Trap,
            _ => Flow::Next,
        }
    }

    /// A callee is taken to keep every register that the code goes on to rely on.
    pub fn execute(self, machine: &mut Machine) {
        let [written, source] = [0, 5].map(|lowest| self.bits(lowest, 5) as usize);
        let is_wide = self.bits(31, 1) == 1;
        if let Flow::Call(_) = self.flow() {
            machine.set(LR.into(), None);
        } else if self.is(0x3f80_0000, 0x1100_0000) {
            // add and sub with an immediate, which mov to and from sp is too.
            let amount = i64::from(self.bits(10, 12)) << (12 * self.bits(22, 1));
            let amount = if self.bits(30, 1) == 1 { -amount } else { amount };
            machine.set(written, machine.get(source).plus(amount).filter(|_| is_wide));
        } else if self.is(0xffe0_ffe0, 0xaa00_03e0) {
            let moved = general(self.bits(16, 5)).map(|register| machine.get(register));
            self.write(0, machine, moved);
        } else if self.is(0x3a00_0000, 0x2800_0000) {
            self.transfer_pair(machine);
        } else if self.is(0x3b00_0000, 0x3900_0000) || self.is(0x3b20_0000, 0x3800_0000) {
            self.transfer(machine);
        } else if self.is(0x3fe0_0000, 0x0b20_0000)
            || (self.is(0x1f80_0000, 0x1200_0000) && self.bits(29, 2) != 3)
        {
            // add and sub with an extended register, and logic with an immediate, can write sp.
            machine.set(written, None);
        } else if self.writes_first_operand() {
            self.write(0, machine, None);
        }
    }

    /// Other arithmetic but for conditional compares, other loads, and reads of system registers.
    fn writes_first_operand(self) -> bool {
        self.is(0x1c00_0000, 0x1000_0000)
            || (self.is(0x0e00_0000, 0x0a00_0000) && !self.is(0x1fe0_0000, 0x1a40_0000))
            || (self.is(0x0e00_0000, 0x0800_0000) && self.bits(22, 2) != 0)
            || self.is(0xfff0_0000, 0xd530_0000)
    }

    fn write(self, field: u32, machine: &mut Machine, value: Option<crate::model::Formula>) {
        general(self.bits(field, 5)).into_iter().for_each(|it| machine.set(it, value));
    }

    /// ldp and stp.
    fn transfer_pair(self, machine: &mut Machine) {
        let (kind, is_vector) = (self.bits(30, 2), self.bits(26, 1) == 1);
        let size = if is_vector { 4 << kind } else { 4 << (kind >> 1) };
        let fields: &[u32] = if is_vector { &[] } else { &[0, 10] };
        let access = (self.signed(15, 7) * size, self.bits(23, 2));
        self.access(machine, access, fields, size == 8, self.bits(22, 1) == 1);
    }

    /// ldr and str with an immediate.
    fn transfer(self, machine: &mut Machine) {
        let (size, operation) = (self.bits(30, 2), self.bits(22, 2));
        let is_prefetch = size == 3 && operation == 2;
        let fields: &[u32] = if self.bits(26, 1) == 1 || is_prefetch { &[] } else { &[0] };
        let access = match self.bits(24, 1) {
            1 => (i64::from(self.bits(10, 12)) << size, 0),
            _ => (self.signed(12, 9), self.bits(10, 2)),
        };
        self.access(machine, access, fields, size == 3, operation != 0);
    }

    /// In mode 1 the base moves after the access, and in mode 3 before it.
    fn access(
        self,
        machine: &mut Machine,
        (offset, mode): (i64, u32),
        fields: &[u32],
        is_wide: bool,
        is_load: bool,
    ) {
        let register = self.bits(5, 5) as usize;
        let base = machine.get(register);
        for (position, &field) in (0..).zip(fields) {
            let address = base.plus(if mode == 1 { 0 } else { offset } + position * 8);
            let address = address.filter(|_| is_wide);
            if is_load {
                self.write(field, machine, address.and_then(|address| machine.load(address)));
            } else if let Some(stored) = general(self.bits(field, 5)).filter(|&it| is_saved(it)) {
                machine.store(address, Some(machine.get(stored)));
            }
        }
        if mode & 1 == 1 {
            machine.set(register, base.plus(offset));
        }
    }
}

/// Where it does not mean sp, number 31 is the zero register.
fn general(number: u32) -> Option<usize> {
    (number != u32::from(SP)).then_some(number as usize)
}

/// Only a frame's own words are worth remembering.
fn is_saved(register: usize) -> bool {
    (19..=usize::from(FP.max(LR))).contains(&register)
}
