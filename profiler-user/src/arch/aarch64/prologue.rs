//! Works out a function's frame at each instruction, by following its machine code from its start.

use std::collections::{BTreeMap, VecDeque};

use super::decode::{Flow, Instruction, Machine, SIGNAL_RETURN, SYSTEM_CALL};
use super::registers::{AT_ENTRY, FP, LR, SP};
use crate::arch::{Code, FunctionTracer};
use crate::model::{Formula, FrameShape, Shapes, limits};

/// What is known on arriving at an instruction. Places count from the stack pointer at the entry.
#[derive(Clone, Copy)]
struct State {
    sp: Option<i32>,
    /// Where the frame pointer points, if that is into this frame.
    fp: Option<i32>,
    /// The caller's frame pointer, and the return address.
    kept: [Kept; 2],
    /// A system call has been made, which a new thread may have come back from.
    may_be_new_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kept {
    InRegister,
    At(i32),
    Lost,
}

const ENTRY: State =
    State { sp: Some(0), fp: None, kept: [Kept::InRegister; 2], may_be_new_thread: false };

impl State {
    fn after(self, instruction: Instruction) -> Self {
        let entry = Formula::of(SP.into());
        let formula = |place: Option<i32>| entry.plus(place?.into());
        let place =
            |it: Formula| (it.register == entry.register && it.loads == 0).then_some(it.offsets[0]);
        let mut machine = Machine::new();
        machine.set(SP.into(), formula(self.sp));
        for (register, kept) in [FP, LR].into_iter().zip(self.kept) {
            if let Kept::At(at) = kept {
                machine.store(formula(Some(at)), Some(Formula::of(register.into())));
            }
            if kept != Kept::InRegister {
                machine.set(register.into(), formula(self.fp).filter(|_| register == FP));
            }
        }
        let before = [FP, LR].map(|register| machine.get(register.into()));
        instruction.execute(&mut machine);
        let kept = |which: usize| {
            let register = [FP, LR][which];
            let (original, now) = (Formula::of(register.into()), machine.get(register.into()));
            match machine.place_of(original).and_then(place) {
                _ if now == original && before[which] != original => Kept::InRegister,
                Some(at) => Kept::At(at),
                None if now == original => Kept::InRegister,
                None => Kept::Lost,
            }
        };
        Self {
            sp: place(machine.get(SP.into())),
            fp: place(machine.get(FP.into())),
            kept: [0, 1].map(kept),
            may_be_new_thread: self.may_be_new_thread || instruction.word == SYSTEM_CALL,
        }
    }

    fn shape(self) -> FrameShape {
        let words = |place: i32| u16::try_from(place.checked_neg()? / 8).ok();
        let saved = |kept| match kept {
            Kept::InRegister => Some(0),
            Kept::At(place) => words(place).filter(|&words| words != 0),
            Kept::Lost => None,
        };
        let is_linked =
            self.fp.is_some_and(|fp| self.kept == [Kept::At(fp), Kept::At(fp.saturating_add(8))]);
        match (self.sp.and_then(words), self.kept.map(saved)) {
            // Only a thread's first frame calls without keeping its return address.
            _ if self.kept[1] == Kept::Lost && self.may_be_new_thread => FrameShape::Root,
            (Some(words), [Some(saved_fp), Some(saved_link)]) => {
                FrameShape::Spilled { words, saved_fp, saved_link }
            }
            _ if is_linked => FrameShape::Linked,
            _ => FrameShape::Unknown,
        }
    }
}

/// glibc's `clone` ends its description before the system call, which returns in two threads.
pub fn begins_with_system_call(code: &[u8]) -> bool {
    code.starts_with(&SYSTEM_CALL.to_le_bytes())
}

/// The shapes of code at address 0 that leaves only by returning. Runtimes have others make and
/// unmake their frames, so nothing less can be trusted.
pub fn self_contained(code: &[u8]) -> Option<Shapes> {
    let (shapes, returns) = Tracer::new().shapes(0, code, false)?;
    let flow = |at| Instruction::at(Code { start: 0, bytes: code }, at).map(Instruction::flow);
    let stays_inside = shapes.iter().all(|(range, shape)| match flow(range.start) {
        Some(Flow::Jump(target) | Flow::Branch(target)) => target < code.len() as u64,
        flow => !matches!(flow, Some(Flow::Indirect(_))) && *shape != FrameShape::Root,
    });
    (returns && stays_inside).then_some(shapes)
}

pub struct Tracer {
    budget: usize,
    /// The targets of the calls that were met.
    called: Vec<u64>,
}

impl FunctionTracer for Tracer {
    fn shapes(&mut self, start: u64, bytes: &[u8], is_sized: bool) -> Option<(Shapes, bool)> {
        let code = Code { start, bytes };
        Instruction::at(code, start).filter(|first| first.word != SIGNAL_RETURN)?;
        let (mut shapes, mut returns) = (BTreeMap::new(), false);
        let (mut pending, mut after_ends, mut at_switch) =
            (VecDeque::from([(start, ENTRY)]), Vec::new(), None);
        // The cases of a `switch` are reached through a table, with the frame as it was there.
        while let Some((address, state)) =
            pending.pop_back().or_else(|| after_ends.pop().zip(at_switch.filter(|_| is_sized)))
        {
            let instruction = Instruction::at(code, address);
            let Some(it) = instruction.filter(|_| !shapes.contains_key(&address)) else { continue };
            self.budget = self.budget.checked_sub(1)?;
            let after = state.after(it);
            // A return address is looked up in its call, which is what shows that this is a root.
            let calls_as_root =
                matches!(it.flow(), Flow::Call(_)) && after.shape() == FrameShape::Root;
            let shape = if calls_as_root { FrameShape::Root } else { state.shape() };
            // A return address counts as the byte before it. After a function's last instruction it
            // is no return into that function, but may be into a signal's trampoline.
            let goes_on = matches!(it.flow(), Flow::Next | Flow::Branch(_) | Flow::Call(_));
            shapes.insert(address, (address..it.next() - u64::from(!goes_on), shape));
            match it.flow() {
                // A thread's first frame ends with the system call that ends the thread.
                Flow::Next if shape == FrameShape::Root && it.word == SYSTEM_CALL => {}
                Flow::Next => pending.push_back((it.next(), after)),
                Flow::Return if shape != AT_ENTRY => return None,
                Flow::Branch(target) => pending.extend([(target, after), (it.next(), after)]),
                // A call may never return, so what follows it is visited only if nothing else leads there.
                Flow::Call(target) => {
                    self.called.extend(target);
                    pending.push_front((it.next(), after));
                }
                flow => {
                    returns |= flow == Flow::Return;
                    after_ends.push(it.next());
                    if let Flow::Jump(target) = flow {
                        pending.push_back((target, after));
                    } else if let Flow::Indirect(_) = flow {
                        at_switch = at_switch.filter(|it: &State| it.sp != Some(0)).or(Some(state));
                    }
                }
            }
        }
        Some((shapes.into_values().collect(), returns))
    }

    fn take_called(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.called)
    }
}

impl Tracer {
    pub fn new() -> Self {
        Self { budget: limits::TRACED_INSTRUCTIONS, called: Vec::new() }
    }
}
