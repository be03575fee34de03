//! The ways from an instruction to the end of its function, likeliest first.

use std::collections::VecDeque;

use foldhash::HashSet;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::is_call;
use crate::arch::Code;

impl<'a> Code<'a> {
    /// The instructions from `address` on, as they lie.
    pub fn sweep(&self, address: u64) -> impl Iterator<Item = Instruction> + use<'a> {
        Decoder::with_ip(64, self.at(address).unwrap_or_default(), address, DecoderOptions::NONE)
            .into_iter()
    }

    /// The call that ends at `address`. Without one, nothing can have returned there.
    pub fn call_before(&self, address: u64) -> Option<Instruction> {
        // The two commonest lengths go first, since the tail of one call can look like another.
        let candidates = [5, 6, 2, 3, 4, 7].into_iter();
        let mut calls = candidates.filter_map(|back| self.sweep(address.checked_sub(back)?).next());
        calls.find(|call| is_call(call) && call.next_ip() == address)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Return,
    TailCall,
    Halt,
    /// Anything else that the CPU does not get past.
    Trap,
}

/// Visits each instruction once.
pub struct Paths<'a> {
    code: Code<'a>,
    /// Each with the index of the one that led to it.
    visited: Vec<(Instruction, Option<usize>)>,
    seen: HashSet<u64>,
    /// Taken from the back. Guesses go in at the front.
    pending: VecDeque<(u64, Option<usize>)>,
}

impl<'a> Paths<'a> {
    pub fn from(code: Code<'a>, start: u64) -> Self {
        let pending = VecDeque::from([(start, None)]);
        Self { code, visited: Vec::new(), seen: HashSet::default(), pending }
    }

    /// The next path, up to and with the instruction that ends it.
    pub fn next(&mut self, budget: &mut usize) -> Option<(Exit, Vec<Instruction>)> {
        while let Some((address, before)) = self.pending.pop_back() {
            if !self.seen.insert(address) {
                continue;
            }
            *budget = budget.checked_sub(1)?;
            let Some(instruction) = self.code.sweep(address).next() else { continue };
            self.visited.push((instruction, before));
            if let Some(exit) = self.follow(&instruction) {
                let mut path: Vec<_> = self.backwards().copied().collect();
                *budget = budget.checked_sub(path.len() / 16)?;
                path.reverse();
                return Some((exit, path));
            }
        }
        None
    }

    fn backwards(&self) -> impl Iterator<Item = &Instruction> {
        std::iter::successors(self.visited.last(), |(_, before)| self.visited.get((*before)?))
            .map(|(instruction, _)| instruction)
    }

    fn follow(&mut self, instruction: &Instruction) -> Option<Exit> {
        let this = Some(self.visited.len() - 1);
        let (next, target) =
            ((instruction.next_ip(), this), (instruction.near_branch_target(), this));
        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Hlt => return Some(Exit::Halt),
            FlowControl::Return if instruction.stack_pointer_increment() == 8 => {
                return Some(Exit::Return);
            }
            FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => {
                return Some(Exit::Trap);
            }
            FlowControl::IndirectBranch if self.is_tail_call(instruction) => {
                return Some(Exit::TailCall);
            }
            // A call may never return. A computed jump is followed by one of its targets, or by
            // another function, and either has the frame that the true target has.
            FlowControl::Call | FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                self.pending.push_front(next)
            }
            FlowControl::UnconditionalBranch => self.pending.push_back(target),
            // The return is mostly at the end, so the way that leads further goes first.
            FlowControl::ConditionalBranch => {
                self.pending.extend([target.min(next), target.max(next)])
            }
            _ => self.pending.push_back(next),
        }
        None
    }

    /// A jump through a pointer in a table or an object, or one that follows an epilogue.
    fn is_tail_call(&self, jump: &Instruction) -> bool {
        let is_epilogue = |instruction: &Instruction| {
            matches!(instruction.mnemonic(), Mnemonic::Pop | Mnemonic::Leave)
                || instruction.mnemonic() == Mnemonic::Add
                    && instruction.op0_register() == Register::RSP
        };
        let is_through_pointer = jump.op0_kind() == OpKind::Memory
            && jump.memory_index() == Register::None
            && jump.memory_base() != Register::RSP;
        is_through_pointer || self.backwards().take(3).any(is_epilogue)
    }
}
