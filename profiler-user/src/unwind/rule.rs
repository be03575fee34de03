//! How to get from a frame to its caller.

use std::rc::Rc;

use super::cfi::GeneralRule;
use super::memory::Memory;
use super::x86_64::{CALLEE_SAVED, FP, IP, Registers, SP};
use crate::model::Shape;

#[derive(Clone, Debug)]
pub enum Rule {
    /// No unwind tables of the DWARF kind: the frame's shape, which may be unknown.
    Shape(Shape),
    /// The kernel's frame for a signal handler.
    Signal,
    Simple(SimpleRule),
    General(Rc<GeneralRule>),
}

/// What nearly all call frame information comes to. The return address is just below the CFA.
#[derive(Clone, Copy, Debug)]
pub struct SimpleRule {
    pub cfa_register: u8,
    pub cfa_offset: i32,
    /// For each callee-saved register, how many words below the CFA it is saved, or 0.
    pub saved: [u8; CALLEE_SAVED.len()],
}

impl Rule {
    pub const UNKNOWN: Self = Self::Shape(Shape::Unknown);
    pub const ROOT: Self = Self::Shape(Shape::Root);
    /// Leads to no caller, so the stack is truncated after this frame.
    pub const STOP: Self =
        Self::Simple(SimpleRule { cfa_register: SP, cfa_offset: 0, saved: [0; 6] });

    /// Whether this frame is a link in the frame pointer chain, or is presumed to be.
    pub(super) fn is_linked(&self) -> bool {
        match self {
            Self::Shape(Shape::Unknown | Shape::Linked | Shape::SwitchesStack) => true,
            Self::Shape(Shape::SizedAndLinked { .. }) => true,
            Self::Simple(rule) => (rule.cfa_register, rule.cfa_offset) == (FP, 16),
            Self::Shape(Shape::Root | Shape::Sized { .. }) | Self::Signal | Self::General(_) => {
                false
            }
        }
    }

    /// Turns `registers` into the caller's. They are left as they were on failure.
    #[inline]
    pub(super) fn step(&self, registers: &mut Registers, memory: &Memory) -> Option<()> {
        let sp = registers.get(SP)?;
        let (cfa, saved_fp) = match *self {
            Self::Simple(rule) => {
                let cfa =
                    registers.get(rule.cfa_register)?.checked_add_signed(rule.cfa_offset.into())?;
                leave(registers, memory, cfa, &CALLEE_SAVED)?;
                for (register, words) in
                    CALLEE_SAVED.into_iter().zip(rule.saved).filter(|(_, words)| *words != 0)
                {
                    registers.set(register, memory.word(cfa.wrapping_sub(u64::from(words) * 8)));
                }
                return Some(());
            }
            Self::General(ref rule) => {
                let caller = rule.caller(registers, memory)?;
                return (caller.get(SP)? >= sp).then(|| *registers = caller);
            }
            Self::Signal => {
                let interrupted = Registers::at_signal(memory, sp);
                return interrupted.get(IP).map(|_| *registers = interrupted);
            }
            Self::Shape(Shape::Root) => return None,
            Self::Shape(Shape::SwitchesStack) => {
                let fp = registers.get(FP)?;
                let (caller_fp, return_address) =
                    (memory.word(fp)?, memory.word(fp.checked_add(8)?)?);
                for (register, value) in
                    [(FP, caller_fp), (IP, return_address), (SP, fp.checked_add(16)?)]
                {
                    registers.set(register, Some(value));
                }
                return Some(());
            }
            Self::Shape(Shape::Unknown | Shape::Linked) => {
                (registers.get(FP).filter(|&fp| fp >= sp && fp % 8 == 0)?.checked_add(16)?, 1)
            }
            Self::Shape(Shape::Sized { depth, saved_fp }) => {
                (sp.checked_add(u64::from(depth) + 8)?, saved_fp)
            }
            Self::Shape(Shape::SizedAndLinked { depth, .. }) => {
                (sp.checked_add(u64::from(depth) + 8)?, 1)
            }
        };
        leave(registers, memory, cfa, &[FP])?;
        if saved_fp != 0 {
            registers.set(FP, memory.word(cfa.wrapping_sub(8 + u64::from(saved_fp) * 8)));
        }
        Some(())
    }
}

#[inline]
fn leave(registers: &mut Registers, memory: &Memory, cfa: u64, kept: &[u8]) -> Option<()> {
    if cfa <= registers.get(SP)? {
        return None;
    }
    let return_address = memory.word(cfa.checked_sub(8)?)?;
    registers.keep(kept);
    registers.set(IP, Some(return_address));
    registers.set(SP, Some(cfa));
    Some(())
}
