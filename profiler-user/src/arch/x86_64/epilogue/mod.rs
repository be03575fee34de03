//! Works out a frame by following the machine code from an address to its function's return.
//!
//! Hand-written assembly often has no unwind information, or an empty entry that says it has no
//! frame. In a stripped file nothing shows where such a function begins. Its way out, though, undoes
//! all that it did to the stack, wherever the sample landed.

mod machine;
mod paths;
#[cfg(test)]
mod tests;

use std::ops::Range;

use iced_x86::{FlowControl, Instruction};

use self::machine::{Machine, SP};
use self::paths::{Exit, Paths};
use crate::arch::Code;
use crate::model::{Claim, ElfAddress, Trace, TraceQuery, TracedFrame, limits};

/// How deep to follow calls, to see whether they return.
const CALL_DEPTH: u8 = 3;

pub fn trace(code: Code, query: &TraceQuery) -> Trace {
    let address = query.address.0;
    let here = |frame| {
        let inside = query.inside();
        Trace { code: inside..ElfAddress(inside.0.saturating_add(1)), frame }
    };
    let mut tracer = Tracer { code, budget: limits::TRACE_STEPS, machine: Machine::new() };
    let call = query.is_return_address.then(|| code.call_before(address));
    match (&query.claim, call) {
        (_, Some(None)) if tracer.only_halts(address) => return here(TracedFrame::FiberEntry),
        (Claim::FunctionStart, _) | (_, Some(None)) => return here(TracedFrame::AsDescribed),
        (Claim::Frameless(function), _) if tracer.is_frameless(function) => {
            return Trace { code: function.clone(), frame: TracedFrame::AsDescribed };
        }
        _ => {}
    }
    let Some(path) = tracer.way_out(address, call.flatten(), 0) else {
        return here(TracedFrame::AsDescribed);
    };
    let changes = tracer.machine.changes();
    let unchanged = path.iter().take_while(|it| tracer.machine.leaves_alone(it, &changes));
    let last = unchanged.last().map_or(address, Instruction::next_ip);
    Trace {
        code: query.inside()..ElfAddress(last.saturating_add(1)),
        frame: TracedFrame::Returns(changes),
    }
}

struct Tracer<'a> {
    code: Code<'a>,
    /// Instructions that may still be read.
    budget: usize,
    machine: Machine,
}

impl Tracer<'_> {
    /// A path from `start` out of its function, with the machine as it is after that. `call` is the
    /// one that returns to `start`.
    fn way_out(
        &mut self,
        start: u64,
        call: Option<Instruction>,
        depth: u8,
    ) -> Option<Vec<Instruction>> {
        let mut paths = Paths::from(self.code, start);
        while let Some((exit, path)) = paths.next(&mut self.budget) {
            // A jump through a table, as in a PLT stub, does not show that a callee returns.
            if !(exit == Exit::Return || exit == Exit::TailCall && depth == 0) {
                continue;
            }
            self.budget = self.budget.checked_sub(path.len())?;
            let mut machine = Machine::new();
            let mut calls: Vec<_> = call.iter().map(|call| (*call, machine.get(SP))).collect();
            for instruction in &path[..path.len() - 1] {
                if is_call(instruction) {
                    calls.push((*instruction, machine.get(SP)));
                }
                machine.execute(instruction);
            }
            // A path that runs past a call which never returns, into the next function, finds the
            // return address just where the stack pointer was at that call.
            let end = machine.get(SP);
            let mut suspects = calls.iter().filter(|(_, at_call)| *at_call == end);
            if machine.pop_return_address() && suspects.all(|(call, _)| self.returns(call, depth)) {
                self.machine = machine;
                return Some(path);
            }
        }
        None
    }

    fn returns(&mut self, call: &Instruction, depth: u8) -> bool {
        match call.flow_control() {
            FlowControl::Call => {
                depth < CALL_DEPTH
                    && self.way_out(call.near_branch_target(), None, depth + 1).is_some()
            }
            // A library's function may be `exit`. One that is chosen at run time hardly ever is.
            _ => !call.is_ip_rel_memory_operand(),
        }
    }

    /// What `makecontext` and Boost.Context have a fiber return to: a call of `exit`, then `hlt`.
    fn only_halts(&mut self, start: u64) -> bool {
        const LONGEST: usize = 32;
        let (mut paths, mut budget) = (Paths::from(self.code, start), LONGEST);
        let exits: Vec<_> = std::iter::from_fn(|| paths.next(&mut budget)).collect();
        let halts = |(exit, path): &(Exit, Vec<Instruction>)| {
            *exit == Exit::Halt && path.iter().rev().nth(1).is_some_and(is_call)
        };
        budget > 0 && !exits.is_empty() && exits.iter().all(halts)
    }

    fn is_frameless(&mut self, function: &Range<ElfAddress>) -> bool {
        let instructions = self.code.sweep(function.start.0).take(limits::TRACE_STEPS);
        let mut inside = instructions.take_while(|it| it.ip() < function.end.0);
        inside.all(|it| !self.machine.moves_stack_pointer(&it))
    }
}

/// To the decoder, `syscall` is a call too.
fn is_call(instruction: &Instruction) -> bool {
    instruction.is_call_near() || instruction.is_call_near_indirect()
}
