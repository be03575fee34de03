//! Works out a frame by following the machine code from an address to its function's return.
//!
//! A path that runs past a call which never returns, into the next function, needs no guard here as
//! it does on x86-64: that call has lost the link register, so the path has nowhere to return to.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::decode::{Flow, Instruction, Machine, SIGNAL_RETURN};
use super::registers::{IP, LR, SP};
use crate::arch::Code;
use crate::model::{Claim, ElfAddress, Formula, Trace, TraceQuery, TracedFrame, limits};

/// What a caller needs back: the callee-saved registers, and where it is.
const RESTORED: [usize; 13] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, SP as _, IP as _];

pub fn trace(code: Code, query: &TraceQuery) -> Trace {
    let (address, inside) = (query.address.0, query.inside());
    let here = |frame| Trace { code: inside..ElfAddress(inside.0.saturating_add(1)), frame };
    let before = Instruction::at(code, address.wrapping_sub(4)).map(Instruction::flow);
    let is_planted = query.is_return_address && !matches!(before, Some(Flow::Call(_)));
    match &query.claim {
        _ if is_planted && starts_fiber(code, address) => here(TracedFrame::FiberEntry),
        _ if is_planted => here(TracedFrame::AsDescribed),
        Claim::FunctionStart => here(TracedFrame::AsDescribed),
        Claim::Frameless(function) if is_frameless(code, function.start.0..function.end.0) => {
            Trace { code: function.clone(), frame: TracedFrame::AsDescribed }
        }
        _ => here(way_out(code, query).map_or(TracedFrame::AsDescribed, TracedFrame::Returns)),
    }
}

fn sweep(code: Code, start: u64) -> impl Iterator<Item = Instruction> {
    std::iter::successors(Instruction::at(code, start), move |it| Instruction::at(code, it.next()))
}

/// What `makecontext` and Boost.Context have a fiber return to: a jump or a call within a few
/// instructions, with no frame made and nothing to return to.
fn starts_fiber(code: Code, start: u64) -> bool {
    let mut machine = Machine::new();
    let mut before_leaving = sweep(code, start).take(5).take_while(|it| it.word != SIGNAL_RETURN);
    let leaves = before_leaving.find(|it| {
        it.execute(&mut machine);
        !matches!(it.flow(), Flow::Next | Flow::Branch(_))
    });
    leaves.is_some_and(|it| matches!(it.flow(), Flow::Call(Some(_))))
        && machine.get(SP.into()) == Formula::of(SP.into())
}

fn is_frameless(code: Code, function: std::ops::Range<u64>) -> bool {
    let mut machine = Machine::new();
    let inside = sweep(code, function.start).take_while(|it| it.address < function.end);
    inside.take(limits::TRACE_STEPS).all(|it| {
        it.execute(&mut machine);
        machine.get(SP.into()) == Formula::of(SP.into())
    })
}

/// The caller's registers, by the first path that ends in a return to a known address.
fn way_out(code: Code, query: &TraceQuery) -> Option<Vec<(u8, Option<Formula>)>> {
    let mut budget = limits::TRACE_STEPS;
    let mut came_from = HashMap::<u64, Option<Instruction>>::default();
    // Taken from the back. Guesses go in at the front.
    let mut pending = VecDeque::from([(query.address.0, None)]);
    while let Some((address, before)) = pending.pop_back() {
        let instruction = Instruction::at(code, address);
        let Some(it) = instruction.filter(|_| !came_from.contains_key(&address)) else { continue };
        budget = budget.checked_sub(1)?;
        came_from.insert(address, before);
        let to = |address| (address, Some(it));
        match it.flow() {
            Flow::Next => pending.push_back(to(it.next())),
            Flow::Jump(target) => pending.push_back(to(target)),
            // The return is mostly at the end, so the way that leads further goes first.
            Flow::Branch(to_it) => {
                pending.extend([to_it.min(it.next()), to_it.max(it.next())].map(to))
            }
            // By convention a tail call goes through x16 or x17.
            Flow::Return | Flow::Indirect(16 | 17) => {
                let back = |it: &Instruction| *came_from.get(&it.address)?;
                let path: Vec<_> = std::iter::successors(Some(it), back).collect();
                budget = budget.checked_sub(path.len())?;
                if let Some(changes) = run(path.into_iter().rev(), query.is_return_address) {
                    return Some(changes);
                }
            }
            // A computed jump is followed by one of its targets, which has the true target's frame.
            Flow::Call(_) | Flow::Indirect(_) => pending.push_front(to(it.next())),
            Flow::Trap => {}
        }
    }
    None
}

fn run(
    path: impl Iterator<Item = Instruction>,
    has_called: bool,
) -> Option<Vec<(u8, Option<Formula>)>> {
    let mut machine = Machine::new();
    if has_called {
        machine.set(LR.into(), None);
    }
    path.for_each(|instruction| instruction.execute(&mut machine));
    machine.set(IP.into(), Some(machine.get(LR.into())));
    machine.set(LR.into(), None);
    (machine.is_known(IP.into()) && machine.is_known(SP.into())).then(|| machine.changes(&RESTORED))
}
