//! How to get from a frame to its caller.

use std::rc::Rc;

use super::Caller;
use super::cfi::GeneralRule;
use super::memory::Memory;
use super::registers::Registers;
use crate::arch::{MOST_CALLEE_SAVED, Processor};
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

/// What nearly all call frame information comes to.
#[derive(Clone, Copy, Debug)]
pub struct SimpleRule {
    pub cfa_register: u8,
    pub cfa_offset: i32,
    /// How many words below the CFA the return address is, or 0 if it is in the link register.
    pub return_address: u8,
    /// For each callee-saved register, how many words below the CFA it is saved, or 0.
    pub saved: [u8; MOST_CALLEE_SAVED],
}

impl SimpleRule {
    /// How far below the CFA the frame pointer is saved, if the return address is right above it.
    fn record(&self, cpu: &Processor) -> Option<u64> {
        let words = cpu.callee_saved.iter().zip(self.saved).find(|(it, _)| **it == cpu.fp)?.1;
        (words > 1 && words - 1 == self.return_address).then_some(u64::from(words) * 8)
    }

    #[inline]
    fn cfa(&self, registers: &Registers) -> Option<u64> {
        match registers.is_sp_vague && self.cfa_register == registers.processor.sp {
            // Such a frame's own record is where its frame pointer points.
            true => registers.fp()?.checked_add(self.record(registers.processor)?),
            false => registers.get(self.cfa_register)?.checked_add_signed(self.cfa_offset.into()),
        }
    }

    /// As [`Rule::step`], which also fails if the return address is not `wanted`.
    #[inline(always)]
    pub(super) fn step(
        &self,
        registers: &mut Registers,
        memory: &Memory,
        wanted: impl Fn(u64) -> bool,
    ) -> Option<()> {
        let frame @ (_, cfa) = (registers.sp()?, self.cfa(registers)?);
        let address = return_address(registers, memory, frame, self.return_address.into());
        registers.return_to(address.filter(|&it| wanted(it))?, cfa);
        for (&register, &words) in registers.processor.callee_saved.iter().zip(&self.saved) {
            if words != 0 {
                registers.set(register, memory.word(cfa.wrapping_sub(u64::from(words) * 8)));
            }
        }
        Some(())
    }
}

impl Rule {
    pub const UNKNOWN: Self = Self::Shape(FrameShape::Unknown);
    pub const ROOT: Self = Self::Shape(FrameShape::Root);
    /// Leads to no caller, so the stack is truncated after this frame.
    pub const STOP: Self = Self::Simple(SimpleRule {
        cfa_register: u8::MAX,
        cfa_offset: 0,
        return_address: 1,
        saved: [0; _],
    });

    /// Whether this frame is a link in the frame pointer chain, or is presumed to be.
    pub(super) fn is_linked(&self, cpu: &Processor) -> bool {
        match self {
            Self::Shape(FrameShape::Unknown | FrameShape::Linked) => true,
            Self::Shape(FrameShape::Go { depth, role }) => *depth != 0 && *role != GoRole::Callback,
            Self::Simple(rule) => match cpu.link {
                Some(_) => rule.record(cpu).is_some(),
                None => (rule.cfa_register, rule.cfa_offset) == (cpu.fp, 16),
            },
            Self::Shape(FrameShape::Spilled { saved_fp, saved_link, .. }) => {
                *saved_fp > 1 && saved_fp - 1 == *saved_link
            }
            _ => false,
        }
    }

    pub fn caller(&self, mut registers: Registers, memory: &Memory) -> Option<Caller> {
        self.step(&mut registers, memory)?;
        Some(Caller { ip: registers.ip()?, sp: registers.sp()?, fp: registers.fp() })
    }

    /// Turns `registers` into the caller's. They are left as they were on failure.
    ///
    /// A register that a rule does not mention keeps its value. Compiled callers rely only on the
    /// callee-saved ones, but assembly has conventions of its own: OpenSSL keeps a CFA in rax.
    #[inline]
    pub(super) fn step(&self, registers: &mut Registers, memory: &Memory) -> Option<()> {
        let sp = registers.sp()?;
        let caller = match *self {
            Self::Simple(ref rule) => return rule.step(registers, memory, |_| true),
            Self::Shape(FrameShape::Unknown | FrameShape::Linked) => {
                let fp = registers.fp().filter(|&fp| fp >= sp && fp % 8 == 0)?;
                leave_frame(registers, memory, fp.checked_add(16)?, [2, 1])?;
                registers.is_sp_vague = registers.processor.link.is_some();
                return Some(());
            }
            Self::Shape(FrameShape::Sized { depth, saved_fp }) => {
                let saved_fp = if saved_fp == 0 { 0 } else { u16::from(saved_fp) + 1 };
                let cfa = sp.checked_add(u64::from(depth) + 8)?;
                return leave_frame(registers, memory, cfa, [saved_fp, 1]);
            }
            Self::Shape(FrameShape::Spilled { words, saved_fp, saved_link }) => {
                let (base, words) = match registers.is_sp_vague {
                    true => {
                        (registers.fp().filter(|_| self.is_linked(registers.processor))?, saved_fp)
                    }
                    false => (sp, words),
                };
                let cfa = base.checked_add(u64::from(words) * 8)?;
                return leave_frame(registers, memory, cfa, [saved_fp, saved_link]);
            }
            Self::Signal => {
                let interrupted = Registers::at_signal(registers.processor, memory, sp);
                return interrupted.ip().map(|_| *registers = interrupted);
            }
            Self::General(ref rule) => rule.caller(&exact(registers), memory)?,
            Self::Traced(ref changes) => traced_caller(changes, &exact(registers), memory),
            Self::Shape(FrameShape::Root | FrameShape::Go { .. }) | Self::FiberEntry => {
                return None;
            }
        };
        let (return_address, caller_sp) = (caller.ip()?, caller.sp().filter(|&it| it >= sp)?);
        *registers = caller;
        registers.return_to(return_address, caller_sp);
        Some(())
    }
}

fn exact(registers: &Registers) -> Registers {
    let mut exact = *registers;
    exact.set_sp(registers.sp().filter(|_| !registers.is_sp_vague));
    exact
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

/// It is `words` below the CFA, or with 0 in the link register. Only then can a frame be empty.
#[inline(always)]
fn return_address(
    registers: &Registers,
    memory: &Memory,
    (sp, cfa): (u64, u64),
    words: u16,
) -> Option<u64> {
    match words {
        0 if cfa >= sp => registers.link(),
        1.. if cfa > sp => memory.word(cfa.checked_sub(u64::from(words) * 8)?),
        _ => None,
    }
}

/// For a frame of which we know only where it ends, and how many words below that the frame pointer
/// and the return address are. With 0, each is still in its register.
#[inline]
fn leave_frame(
    registers: &mut Registers,
    memory: &Memory,
    cfa: u64,
    [saved_fp, saved_link]: [u16; 2],
) -> Option<()> {
    let address = return_address(registers, memory, (registers.sp()?, cfa), saved_link)?;
    registers.return_to(address, cfa);
    registers.keep_pointers();
    if saved_fp != 0 {
        registers.set_fp(memory.word(cfa.wrapping_sub(u64::from(saved_fp) * 8)));
    }
    Some(())
}
