//! Turns a row of DWARF call frame information into a rule.

use std::cell::Cell;
use std::rc::Rc;

use bytes::Bytes;
use gimli::{
    BaseAddresses, CfaRule, Encoding, EvaluationResult, LittleEndian, Location, Register,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};

use super::memory::Memory;
use super::registers::Registers;
use super::rule::{Rule, SimpleRule};
use crate::arch::Processor;
use crate::binary::{CfiReader, entry_at};
use crate::model::{CfiSection, Claim, ElfAddress};

/// Real expressions have about ten operations.
const EXPRESSION_STEPS: usize = 64;
/// A compiler's frameless functions are mostly smaller, and assembly that saves registers larger.
const SUSPECT_FRAMELESS_BYTES: u64 = 128;

thread_local! {
    static EFFORT: Cell<usize> = const { Cell::new(0) };
}

/// The bytes of unwind instructions that this thread has run since it last asked.
#[inline]
pub fn take_effort() -> usize {
    EFFORT.take()
}

pub struct Described {
    pub rule: Rule,
    /// Set when the machine code should bear the rule out first.
    pub claim: Option<Claim>,
}

/// A row with expressions or unusual registers: PLT stubs, realigned stacks, assembler.
#[derive(Debug)]
pub struct GeneralRule {
    section: Bytes,
    encoding: Encoding,
    cfa: CfaRule<usize>,
    registers: Vec<(u8, RegisterRule<usize>)>,
}

pub fn rule_at<'a, S: UnwindSection<CfiReader<'a>>>(
    cpu: &Processor,
    section: &S,
    indexed: &CfiSection,
    address: ElfAddress,
    relative: u32,
    context: &mut UnwindContext<usize>,
) -> Option<Described> {
    let entry = entry_at(section, indexed, address, relative)?;
    let bytes = entry.entry_len() + entry.cie().entry_len();
    EFFORT.set(EFFORT.get().saturating_add(bytes));
    let described = |rule| Some(Described { rule, claim: None });
    if entry.is_signal_trampoline() {
        return described(Rule::Signal);
    }
    let bases = BaseAddresses::default().set_eh_frame(indexed.address.0);
    let row = entry.unwind_info_for_address(section, &bases, context, address.0).ok()?;
    if row.register(Register(return_column(cpu).into())) == Some(RegisterRule::Undefined) {
        return described(Rule::ROOT);
    }
    let registers =
        row.registers().filter(|(register, _)| usize::from(register.0) < cpu.in_pt_regs.len());
    let registers = registers.map(|(register, rule)| (register.0 as u8, rule.clone()));
    let Some(simple) = simplified(cpu, row.cfa(), registers.clone()) else {
        return described(Rule::General(Rc::new(GeneralRule {
            section: indexed.bytes.clone(),
            encoding: entry.cie().encoding(),
            cfa: row.cfa().clone(),
            registers: registers.collect(),
        })));
    };
    let function = entry.initial_address()..entry.end_address();
    let is_empty = function == (row.start_address()..row.end_address())
        && (simple.cfa_register, simple.cfa_offset)
            == (cpu.sp, if cpu.link.is_some() { 0 } else { 8 });
    let claim = (is_empty && entry.len() >= SUSPECT_FRAMELESS_BYTES)
        .then_some(Claim::Frameless(ElfAddress(function.start)..ElfAddress(function.end)));
    Some(Described { rule: Rule::Simple(simple), claim })
}

/// The column of a row that has the return address.
fn return_column(cpu: &Processor) -> u8 {
    cpu.link.unwrap_or(cpu.ip)
}

fn simplified(
    cpu: &Processor,
    cfa: &CfaRule<usize>,
    registers: impl Iterator<Item = (u8, RegisterRule<usize>)>,
) -> Option<SimpleRule> {
    let &CfaRule::RegisterAndOffset { register, offset } = cfa else { return None };
    let mut simple = SimpleRule {
        cfa_register: register.0.try_into().ok()?,
        cfa_offset: offset.try_into().ok()?,
        return_address: 0,
        saved: Default::default(),
    };
    for (register, rule) in registers {
        match (
            cpu.callee_saved.iter().zip(&mut simple.saved).find(|(saved, _)| **saved == register),
            rule,
        ) {
            (Some(_), RegisterRule::SameValue) => {}
            (Some((_, words)), RegisterRule::Offset(offset @ -2040..=-8)) if offset % 8 == 0 => {
                *words = (offset / -8) as u8
            }
            (None, RegisterRule::SameValue) if Some(register) == cpu.link => {}
            (None, RegisterRule::Offset(offset @ -2040..=-8))
                if register == return_column(cpu) && offset % 8 == 0 =>
            {
                simple.return_address = (offset / -8) as u8
            }
            _ => return None,
        }
    }
    (simple.return_address != 0 || cpu.link.is_some()).then_some(simple)
}

impl GeneralRule {
    /// A measure of what a step costs.
    pub fn expression_bytes(&self) -> usize {
        let of_registers = self.registers.iter().map(|(_, rule)| match rule {
            RegisterRule::Expression(it) | RegisterRule::ValExpression(it) => it.length,
            _ => 0,
        });
        let of_cfa = if let CfaRule::Expression(it) = &self.cfa { it.length } else { 0 };
        of_registers.fold(of_cfa, usize::saturating_add)
    }

    pub fn caller(&self, callee: &Registers, memory: &Memory) -> Option<Registers> {
        let get = |register: Register| callee.get(register.0.try_into().ok()?);
        let cfa = match &self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                get(*register)?.checked_add_signed(*offset)?
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None, &get, memory)?,
        };
        let evaluate = |expression| self.evaluate(expression, Some(cfa), &get, memory);
        let mut caller = *callee;
        caller.set_sp(Some(cfa));
        for (register, rule) in &self.registers {
            let value = match rule {
                RegisterRule::SameValue => callee.get(*register),
                RegisterRule::Offset(offset) => memory.word(cfa.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => cfa.checked_add_signed(*offset),
                RegisterRule::Register(other) => get(*other),
                RegisterRule::Expression(expression) => {
                    evaluate(expression).and_then(|at| memory.word(at))
                }
                RegisterRule::ValExpression(expression) => evaluate(expression),
                _ => None,
            };
            caller.set(*register, value);
        }
        caller.set(callee.processor.ip, caller.get(return_column(callee.processor)));
        let moved = (caller.ip()?, caller.sp()) != (callee.ip()?, callee.sp());
        moved.then_some(caller)
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        cfa: Option<u64>,
        register: &impl Fn(Register) -> Option<u64>,
        memory: &Memory,
    ) -> Option<u64> {
        let bytes = self.section.get(expression.offset..)?.get(..expression.length)?;
        let mut evaluation =
            gimli::Expression(CfiReader::new(bytes, LittleEndian)).evaluation(self.encoding);
        // An operation is a byte at least, so only a loop runs out.
        evaluation.set_max_iterations(bytes.len().min(EXPRESSION_STEPS) as u32);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate().ok()?;
        loop {
            state = match state {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register: wanted, .. } => {
                    evaluation.resume_with_register(Value::Generic(register(wanted)?)).ok()?
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory.word(address)?)).ok()?
                }
                _ => return None,
            };
        }
        match evaluation.as_result().first()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }
}
