//! One JVM: what its samples need to have read.

use super::known::{Known, Stamps};
use super::machine::{Machine, NoMachine};
use super::reading::{JvmQuestion, JvmReading, Wanted};
use super::walk::{Markers, Need, Walk};
use crate::capture::ReadMemory;
use crate::model::{Attachment, Uninterpreted};
use crate::runtimes::reader::{Joined, Learnt, Refusal, SampledFrame, Unwinder, Waiters};
use crate::unwind::Code;

/// Agents are loaded before the interpreter is made, so a JVM may be asked this often in vain.
const TRIES_WHILE_STARTING: u32 = 8;

#[derive(Default)]
pub struct Jvm {
    symbols: Vec<u64>,
    machine: Option<Machine>,
    tries: u32,
    known: Known,
    markers: Markers,
    wanted: Wanted,
}

impl Unwinder for Jvm {
    type Question = JvmQuestion;
    type Reading = JvmReading;
    const IS_PER_THREAD: bool = false;
    const CLAIMS_ALL_CODE: bool = false;

    fn new(attachment: &Attachment) -> Self {
        Self { symbols: attachment.symbols.iter().map(|it| it.0).collect(), ..Self::default() }
    }

    fn frame(&mut self, frame: &SampledFrame, waiters: &mut Waiters) -> Option<Code> {
        let Self { machine, known, markers, wanted, .. } = self;
        let is_final = !waiters.may_join(frame.time);
        let Some(machine) = machine else {
            return (!is_final).then(|| waiters.join(frame.time)).map(|_| Code::Pending);
        };
        machine.code_cache.contains(&frame.site.address.0).then_some(())?;
        let stamps = Stamps::new(frame.time, frame.stamps);
        let walk = Walk { machine, known, markers, stack: frame.stack, stamps, is_final };
        let need = match walk.frame(frame.site) {
            Ok((name, next)) => return Some(Code::Described(name, next)),
            Err(need) => need,
        };
        let joined = waiters.join(frame.time);
        if joined != Joined::BeingRead {
            wanted.add(need);
        }
        if joined == Joined::First {
            let is_leftover =
                matches!(need, Need::Address(it) | Need::Method(it) if known.is_leftover(it));
            walk.guess_needs(is_leftover, |need| wanted.add(need));
        }
        Some(Code::Pending)
    }

    fn question(&mut self) -> (JvmQuestion, bool) {
        let Some(machine) = &self.machine else {
            self.tries = self.tries.saturating_add(1);
            let (symbols, is_new) = (self.symbols.clone(), self.tries <= TRIES_WHILE_STARTING);
            return (JvmQuestion::Machine { symbols, is_new }, true);
        };
        let wanted = std::mem::take(&mut self.wanted);
        let is_of_new_code = !wanted.addresses.is_empty();
        (JvmQuestion::Code(Box::new(machine.clone()), wanted), is_of_new_code)
    }

    fn read(memory: &impl ReadMemory, question: JvmQuestion) -> Option<JvmReading> {
        question.read(memory)
    }

    fn learn(&mut self, reading: JvmReading) -> Result<Learnt, Refusal> {
        match reading {
            JvmReading::Code(reading) => {
                if let Some(Machine { interpreter, .. }) = &mut self.machine {
                    interpreter.end = interpreter.start.saturating_add(reading.interpreter_bytes);
                }
                self.known.learn(reading);
            }
            JvmReading::Machine(Ok(machine)) => self.machine = Some(*machine),
            JvmReading::Machine(Err(NoMachine::Lacks(name))) => {
                return Err((Uninterpreted::UnknownBuild, format!("it lacks {name}")));
            }
            JvmReading::Machine(Err(NoMachine::Starting)) => {}
        }
        let not_started = || (Uninterpreted::NotAttached, "it has not started".into());
        let machine = self.machine.as_ref().ok_or_else(not_started)?;
        Ok(Learnt {
            release: machine.release.clone(),
            settings: Some(machine.settings()),
            is_cut: false,
        })
    }

    fn bytes(&self) -> usize {
        self.known.bytes
    }

    fn shrink(&mut self, bytes: usize) {
        self.known.shrink(bytes);
    }
}
