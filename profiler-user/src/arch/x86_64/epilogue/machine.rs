//! Runs instructions on formulas in place of values, to see where the registers come from.

use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess,
    OpKind, Register,
};

use crate::arch::formulas::Formulas;
use crate::model::Formula;

/// In the order of their DWARF numbers.
const REGISTERS: [Register; 16] = {
    use Register::*;
    [RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15]
};
const FP: usize = 6;
pub const SP: usize = 7;
const IP: usize = 16;
/// What a caller needs back: the callee-saved registers, and where it is.
const RESTORED: [usize; 8] = [3, FP, SP, 12, 13, 14, 15, IP];

pub struct Machine {
    formulas: Formulas<{ IP + 1 }>,
    info: InstructionInfoFactory,
}

fn number(register: Register) -> Option<usize> {
    REGISTERS.iter().position(|&known| known == register)
}

impl Machine {
    pub fn new() -> Self {
        Self { formulas: Formulas::new(), info: InstructionInfoFactory::new() }
    }

    pub fn get(&self, register: usize) -> Formula {
        self.formulas.get(register)
    }

    fn pop(&mut self, into: usize) {
        let value = self.formulas.load(self.get(SP));
        self.formulas.set(SP, self.get(SP).plus(8));
        self.formulas.set(into, value);
    }

    /// Does what `ret` does, and says whether it is known where that leads.
    pub fn pop_return_address(&mut self) -> bool {
        self.pop(IP);
        self.formulas.is_known(IP) && self.formulas.is_known(SP)
    }

    fn address(&self, instruction: &Instruction) -> Option<Formula> {
        let is_plain =
            instruction.memory_index() == Register::None && !instruction.has_segment_prefix();
        let base = self.get(number(instruction.memory_base()).filter(|_| is_plain)?);
        base.plus(instruction.memory_displacement64().cast_signed())
    }

    fn operand(&self, instruction: &Instruction, operand: u32) -> Option<Formula> {
        match instruction.op_kind(operand) {
            OpKind::Register => Some(self.get(number(instruction.op_register(operand))?)),
            OpKind::Memory => self.formulas.load(self.address(instruction)?),
            _ => None,
        }
    }

    /// A callee is taken to keep every register that the code goes on to rely on.
    pub fn execute(&mut self, instruction: &Instruction) {
        let destination = (instruction.op_count() > 0
            && instruction.op0_kind() == OpKind::Register)
            .then(|| number(instruction.op0_register()))
            .flatten();
        let immediate = || instruction.try_immediate(1).ok().map(u64::cast_signed);
        match (instruction.mnemonic(), destination) {
            (Mnemonic::Call, _) => {}
            (Mnemonic::Push, _) if instruction.stack_pointer_increment() == -8 => {
                let value = self.operand(instruction, 0);
                self.formulas.set(SP, self.get(SP).plus(-8));
                self.formulas.store(Some(self.get(SP)), value);
            }
            (Mnemonic::Pop, Some(register)) => self.pop(register),
            (Mnemonic::Leave, _) => {
                self.formulas.set(SP, Some(self.get(FP)));
                self.pop(FP);
            }
            (Mnemonic::Mov, Some(register)) => {
                self.formulas.set(register, self.operand(instruction, 1))
            }
            (Mnemonic::Mov, None) if instruction.op0_kind() == OpKind::Memory => {
                self.formulas.store(self.address(instruction), self.operand(instruction, 1))
            }
            (Mnemonic::Lea, Some(register)) => {
                self.formulas.set(register, self.address(instruction))
            }
            (Mnemonic::Add, Some(register)) => {
                self.formulas.set(register, immediate().and_then(|by| self.get(register).plus(by)))
            }
            (Mnemonic::Sub, Some(register)) => self.formulas.set(
                register,
                immediate().and_then(|by| self.get(register).plus(by.checked_neg()?)),
            ),
            _ => {
                let (before, pushed) = (self.get(SP), instruction.stack_pointer_increment());
                let written = self.written(instruction);
                for register in (0..IP).filter(|register| written & 1 << register != 0) {
                    self.formulas.set(register, None);
                }
                if pushed != 0 {
                    self.formulas.set(SP, before.plus(pushed.into()));
                }
            }
        }
    }

    /// A bit for each register that the instruction may change.
    fn written(&mut self, instruction: &Instruction) -> u32 {
        let info = self.info.info_options(instruction, InstructionInfoOptions::NO_MEMORY_USAGE);
        let changed = info.used_registers().iter().filter(|used| {
            !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                && used.register().is_gpr()
        });
        let numbers = changed.filter_map(|used| number(used.register().full_register()));
        numbers.fold(0, |bits, register| bits | 1 << register)
    }

    pub fn moves_stack_pointer(&mut self, instruction: &Instruction) -> bool {
        instruction.flow_control() == FlowControl::Next && self.written(instruction) & 1 << SP != 0
    }

    pub fn changes(&self) -> Vec<(u8, Option<Formula>)> {
        self.formulas.changes(&RESTORED)
    }

    /// Whether `changes` hold just as well after this instruction, and at the address that follows.
    pub fn leaves_alone(
        &mut self,
        instruction: &Instruction,
        changes: &[(u8, Option<Formula>)],
    ) -> bool {
        let written = self.written(instruction);
        let mut formulas = changes.iter().filter_map(|(_, formula)| *formula);
        instruction.flow_control() == FlowControl::Next
            && formulas.all(|formula| written & 1 << formula.register == 0)
    }
}
