//! How to get from a frame to its caller.

use std::rc::Rc;

use super::cfi::GeneralRule;
use super::memory::Memory;
use super::registers::Registers;
use crate::arch::{CALLEE_SAVED, FP, IP, SP};
use crate::model::{Formula, FrameShape, GoRole};

#[derive(Clone, Debug)]
pub enum Rule {
    /// No unwind tables of the DWARF kind: the frame's shape, which may be unknown.
    Shape(FrameShape),
    /// The kernel's frame for a signal handler.
    Signal,
    Simple(SimpleRule),
    General(Rc<GeneralRule>),
    /// What the machine code does to the registers on its way out of the function.
    Traced(Rc<[(u8, Option<Formula>)]>),
    /// The root of a fiber. Nothing called it: it is where the fiber's first function returns to.
    FiberEntry,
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
    pub const UNKNOWN: Self = Self::Shape(FrameShape::Unknown);
    pub const ROOT: Self = Self::Shape(FrameShape::Root);
    /// Leads to no caller, so the stack is truncated after this frame.
    pub const STOP: Self =
        Self::Simple(SimpleRule { cfa_register: SP, cfa_offset: 0, saved: [0; _] });

    /// Whether this frame is a link in the frame pointer chain, or is presumed to be.
    pub(super) fn is_linked(&self) -> bool {
        match self {
            Self::Shape(FrameShape::Unknown | FrameShape::Linked) => true,
            Self::Shape(FrameShape::Go { depth, role }) => *depth != 0 && *role != GoRole::Callback,
            Self::Simple(rule) => (rule.cfa_register, rule.cfa_offset) == (FP, 16),
            _ => false,
        }
    }

    /// Turns `registers` into the caller's. They are left as they were on failure.
    ///
    /// A register that a rule does not mention keeps its value. Compiled callers rely only on the
    /// callee-saved ones, but assembly has conventions of its own: OpenSSL keeps a CFA in rax.
    #[inline]
    pub(super) fn step(&self, registers: &mut Registers, memory: &Memory) -> Option<()> {
        let sp = registers.get(SP)?;
        let caller = match *self {
            Self::Simple(rule) => {
                let cfa =
                    registers.get(rule.cfa_register)?.checked_add_signed(rule.cfa_offset.into())?;
                return_from(registers, memory, Some(cfa).filter(|&cfa| cfa > sp)?)?;
                for (register, words) in
                    CALLEE_SAVED.into_iter().zip(rule.saved).filter(|(_, words)| *words != 0)
                {
                    registers.set(register, memory.word(cfa.wrapping_sub(u64::from(words) * 8)));
                }
                return Some(());
            }
            Self::Shape(FrameShape::Unknown | FrameShape::Linked) => {
                let fp = registers.get(FP).filter(|&fp| fp >= sp && fp % 8 == 0)?;
                return leave_frame(registers, memory, fp.checked_add(16)?, 1);
            }
            Self::Shape(FrameShape::Sized { depth, saved_fp }) => {
                let cfa = sp.checked_add(u64::from(depth) + 8)?;
                return leave_frame(registers, memory, cfa, saved_fp);
            }
            Self::Signal => {
                let interrupted = Registers::at_signal(memory, sp);
                return interrupted.get(IP).map(|_| *registers = interrupted);
            }
            Self::General(ref rule) => rule.caller(registers, memory)?,
            Self::Traced(ref changes) => traced_caller(changes, registers, memory),
            Self::Shape(FrameShape::Root | FrameShape::Go { .. }) | Self::FiberEntry => {
                return None;
            }
        };
        (caller.get(IP).is_some() && caller.get(SP)? >= sp).then(|| *registers = caller)
    }
}

fn traced_caller(
    changes: &[(u8, Option<Formula>)],
    callee: &Registers,
    memory: &Memory,
) -> Registers {
    let evaluate = |formula: Formula| {
        formula.evaluate(callee.get(formula.register.try_into().ok()?)?, |at| memory.word(at))
    };
    let mut caller = *callee;
    for (register, formula) in changes {
        caller.set(*register, formula.and_then(evaluate));
    }
    caller
}

#[inline]
fn return_from(registers: &mut Registers, memory: &Memory, cfa: u64) -> Option<()> {
    let return_address = memory.word(cfa.checked_sub(8)?)?;
    registers.set(IP, Some(return_address));
    registers.set(SP, Some(cfa));
    Some(())
}

/// For a frame of which we know only where it ends, and that the frame pointer is saved `saved_fp`
/// words under the return address, or with 0 is still in its register.
#[inline]
pub(super) fn leave_frame(
    registers: &mut Registers,
    memory: &Memory,
    cfa: u64,
    saved_fp: u8,
) -> Option<()> {
    return_from(registers, memory, cfa)?;
    registers.keep(&[FP, SP, IP]);
    if saved_fp != 0 {
        registers.set(FP, memory.word(cfa.wrapping_sub(8 + u64::from(saved_fp) * 8)));
    }
    Some(())
}
