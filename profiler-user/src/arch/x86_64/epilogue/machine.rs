//! Runs instructions on formulas in place of values, to see where the registers come from.

use foldhash::HashMap;
use iced_x86::{
    FlowControl, Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess,
    OpKind, Register,
};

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
    registers: [Formula; IP + 1],
    /// The words that registers have been stored in, by address.
    stored: HashMap<Formula, Formula>,
    /// A value that we cannot follow stands as a register of its own, numbered past the real ones.
    /// An aligned stack pointer is one, and what is stored through it can still be loaded back.
    last_unknown: u32,
    info: InstructionInfoFactory,
}

fn number(register: Register) -> Option<usize> {
    REGISTERS.iter().position(|&known| known == register)
}

fn is_known(formula: &Formula) -> bool {
    (formula.register as usize) < IP
}

impl Machine {
    pub fn new() -> Self {
        Self {
            registers: std::array::from_fn(|register| Formula::of(register as u32)),
            stored: HashMap::default(),
            last_unknown: IP as u32,
            info: InstructionInfoFactory::new(),
        }
    }

    pub fn get(&self, register: usize) -> Formula {
        self.registers[register]
    }

    fn set(&mut self, register: usize, value: Option<Formula>) {
        self.registers[register] = value.unwrap_or_else(|| {
            self.last_unknown += 1;
            Formula::of(self.last_unknown)
        });
    }

    fn load(&self, address: Formula) -> Option<Formula> {
        self.stored.get(&address).copied().or_else(|| address.loaded())
    }

    fn store(&mut self, address: Option<Formula>, value: Option<Formula>) {
        self.last_unknown += 1;
        let value = value.unwrap_or(Formula::of(self.last_unknown));
        self.stored.extend(address.map(|address| (address, value)));
    }

    fn pop(&mut self, into: usize) {
        let value = self.load(self.get(SP));
        self.set(SP, self.get(SP).plus(8));
        self.set(into, value);
    }

    /// Does what `ret` does, and says whether it is known where that leads.
    pub fn pop_return_address(&mut self) -> bool {
        self.pop(IP);
        is_known(&self.get(IP)) && is_known(&self.get(SP))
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
            OpKind::Memory => self.load(self.address(instruction)?),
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
                self.set(SP, self.get(SP).plus(-8));
                self.store(Some(self.get(SP)), value);
            }
            (Mnemonic::Pop, Some(register)) => self.pop(register),
            (Mnemonic::Leave, _) => {
                self.set(SP, Some(self.get(FP)));
                self.pop(FP);
            }
            (Mnemonic::Mov, Some(register)) => self.set(register, self.operand(instruction, 1)),
            (Mnemonic::Mov, None) if instruction.op0_kind() == OpKind::Memory => {
                self.store(self.address(instruction), self.operand(instruction, 1))
            }
            (Mnemonic::Lea, Some(register)) => self.set(register, self.address(instruction)),
            (Mnemonic::Add, Some(register)) => {
                self.set(register, immediate().and_then(|by| self.get(register).plus(by)))
            }
            (Mnemonic::Sub, Some(register)) => self.set(
                register,
                immediate().and_then(|by| self.get(register).plus(by.checked_neg()?)),
            ),
            _ => {
                let (before, pushed) = (self.get(SP), instruction.stack_pointer_increment());
                let written = self.written(instruction);
                for register in (0..IP).filter(|register| written & 1 << register != 0) {
                    self.set(register, None);
                }
                if pushed != 0 {
                    self.set(SP, before.plus(pushed.into()));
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

    /// The registers that are no longer what they were. A loop makes the formula of a scratch
    /// register untrue, since the path goes round it once at most, so those count as lost.
    pub fn changes(&self) -> Vec<(u8, Option<Formula>)> {
        let all = self.registers.iter().copied().enumerate();
        all.filter(|(register, value)| *value != Formula::of(*register as u32))
            .map(|(register, value)| {
                (
                    register as u8,
                    Some(value).filter(|it| is_known(it) && RESTORED.contains(&register)),
                )
            })
            .collect()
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
