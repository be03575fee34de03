//! One JVM: what its samples wait for, and when that is asked.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashSet;

use super::blobs::BlobId;
use super::known::{Known, Stamps};
use super::machine::{Machine, NoMachine};
use super::reading::{JvmAnswer, JvmQuery, Wanted};
use super::walk::{Markers, Need, Walk};
use crate::capture::ProcessMemory;
use crate::model::{Attachment, Pid, Sample, Time, Uninterpreted, Unnamed, limits};
use crate::runtimes::{Answer, Instance, Query, Status};
use crate::unwind::{Code, Site};

/// Samples whose code only has to be seen again share a reading, until there are this many or the
/// first is this old. They are the ones that an exit can cost.
const SHARING_SAMPLES: usize = 12;
const LONGEST_SHARING: Duration = Duration::from_secs(1);

/// Agents are loaded before the interpreter is made, so a JVM may be asked this often in vain.
const WHILE_STARTING: u32 = 8;

pub struct Jvm(RefCell<State>);

#[derive(Default)]
struct State {
    pid: Pid,
    tid: Pid,
    attachment: Attachment,
    is_attachment_new: bool,
    machine: Option<(ProcessMemory, Machine)>,
    /// Why there is no machine, once that has been asked.
    refusal: Option<(Uninterpreted, String)>,
    refusals: u32,
    known: Known,
    markers: Markers,
    addresses: HashSet<u64>,
    methods: HashSet<u64>,
    blobs: HashSet<BlobId>,
    /// The samples whose needs are among those, or in the reading under way, by their times.
    waiting: BTreeSet<Time>,
    being_read: Option<(Time, BTreeSet<Time>)>,
    is_urgent: bool,
    /// The first sample since classes were last unloaded or redefined, and the count of unloadings then.
    calm_since: Option<Time>,
    unloadings: u32,
    /// A thread has ended while samples waited.
    may_be_exiting: bool,
    /// Samples up to this time get no further reading.
    given_up: Time,
    has_ended: bool,
}

impl Jvm {
    pub fn new(pid: Pid, attachment: Attachment) -> Self {
        Self(RefCell::new(State { pid, tid: pid, attachment, is_urgent: true, ..State::default() }))
    }
}

impl Instance for Jvm {
    fn code(&self, site: Site, sample: &Sample) -> Option<Code> {
        let state = &mut *self.0.borrow_mut();
        let is_final = sample.time <= state.given_up;
        let Some((_, machine)) = &state.machine else {
            (state.tid, state.is_urgent) = (sample.tid, state.is_urgent || !is_final);
            return (!is_final).then_some(Code::Pending);
        };
        if !machine.code_cache.contains(&site.address.0) {
            return None;
        }
        state.calm_since.get_or_insert(sample.time);
        let stamps = Stamps::of(sample, state.attachment.base.0);
        let (known, markers, stack) = (&state.known, &state.markers, sample.user.as_ref()?);
        let walk = Walk { machine, known, markers, stack, stamps, is_final };
        let need = match walk.frame(site) {
            Ok((name, next)) => return Some(Code::Described(name, next)),
            Err(need) => need,
        };
        if state.being_read.as_ref().is_some_and(|(_, samples)| samples.contains(&sample.time)) {
            return Some(Code::Pending);
        }
        let mut want = |need| match need {
            Need::Address(it) if state.addresses.len() < limits::JVM_QUERY_ADDRESSES => {
                state.addresses.insert(it)
            }
            Need::Method(it) if state.methods.len() < limits::JVM_QUERY_ADDRESSES => {
                state.methods.insert(it)
            }
            Need::Blob(blob) => state.blobs.insert(blob),
            _ => false,
        };
        want(need);
        if state.waiting.insert(sample.time) {
            let is_leftover =
                matches!(need, Need::Address(it) | Need::Method(it) if known.is_leftover(it));
            walk.guess_needs(is_leftover, |need| _ = want(need));
        }
        state.is_urgent |= !matches!(need, Need::Blob(_)) || state.waiting.len() >= SHARING_SAMPLES;
        Some(Code::Pending)
    }

    fn module(&self) -> &'static str {
        crate::profile::JVM
    }

    fn status(&self) -> Status {
        let state = self.0.borrow();
        match (&state.machine, &state.refusal) {
            (Some((_, machine)), _) => Ok(machine.release.clone()),
            (None, Some(refusal)) => Err(refusal.clone()),
            (None, None) => Err((Uninterpreted::NotAttached, String::new())),
        }
    }

    fn take_attachment(&self) -> Option<Attachment> {
        let mut state = self.0.borrow_mut();
        (std::mem::take(&mut state.is_attachment_new) && !state.has_ended)
            .then(|| state.attachment.clone())
    }

    fn due_query(&self, now: Time) -> Option<Query> {
        let state = &mut *self.0.borrow_mut();
        let is_overdue = state.waiting.first().is_some_and(|&it| now.since(it) >= LONGEST_SHARING);
        if state.being_read.is_some() || state.has_ended || !(state.is_urgent || is_overdue) {
            return None;
        }
        (state.is_urgent, state.may_be_exiting) = (false, false);
        let query = match &state.machine {
            Some(_) if state.waiting.is_empty() => return None,
            Some((memory, machine)) => {
                let wanted = Wanted {
                    addresses: state.addresses.drain().collect(),
                    methods: state.methods.drain().collect(),
                    blobs: state.blobs.drain().collect(),
                };
                JvmQuery::Code(memory.clone(), Box::new(machine.clone()), wanted)
            }
            None => JvmQuery::Machine {
                pid: state.pid,
                tid: state.tid,
                symbols: state.attachment.symbols.iter().map(|it| it.0).collect(),
                is_new: state.refusals < WHILE_STARTING,
            },
        };
        state.being_read = Some((now, std::mem::take(&mut state.waiting)));
        Some(Query::HotSpot(query))
    }

    fn is_settled(&self, time: Time) -> bool {
        let state = self.0.borrow();
        !state.may_be_exiting && state.calm_since.is_some_and(|calm| calm < time)
    }

    fn answered(&self, answer: Result<Answer, Unnamed>) {
        let state = &mut *self.0.borrow_mut();
        let asked = state.being_read.take().map_or(Time(0), |(asked, _)| asked);
        match answer {
            Ok(Answer::HotSpot(JvmAnswer::Code(reading))) => {
                if let Some((_, Machine { interpreter, .. })) = &mut state.machine {
                    interpreter.end = interpreter.start.saturating_add(reading.interpreter_bytes);
                }
                let unloadings = reading.moment.unloadings;
                let has_unloaded =
                    std::mem::replace(&mut state.unloadings, unloadings) != unloadings;
                if state.known.learn(reading) || has_unloaded {
                    state.calm_since = None;
                }
            }
            // After an exec, that memory would be another program's.
            Ok(Answer::HotSpot(JvmAnswer::Machine(memory, Ok(machine)))) if !state.has_ended => {
                state.machine = Some((memory, *machine));
            }
            Ok(Answer::HotSpot(JvmAnswer::Machine(_, Err(NoMachine::Lacks(name))))) => {
                state.refuse((Uninterpreted::UnknownBuild, format!("it lacks {name}")), asked);
            }
            Ok(_) => state.refuse((Uninterpreted::NotAttached, "it has not started".into()), asked),
            Err(reason) => state.refuse((Uninterpreted::NotAttached, reason.code().into()), asked),
        }
        if let Some(settings) = state.machine.as_ref().map(|(_, machine)| machine.settings()) {
            state.is_attachment_new |= settings != state.attachment.settings;
            state.attachment.settings = settings;
        }
    }

    fn catch_up(&self, _: Time) {
        let mut state = self.0.borrow_mut();
        state.is_urgent |= !state.waiting.is_empty();
    }

    /// A JVM stops its threads before it exits.
    fn thread_ended(&self, _: Pid, time: Time) {
        self.catch_up(time);
        let state = &mut *self.0.borrow_mut();
        state.may_be_exiting |= !state.waiting.is_empty();
    }

    fn ended(&self, _: Time) {
        self.0.borrow_mut().has_ended = true;
    }

    fn let_go_if_done(&self, _: Time) -> bool {
        let mut state = self.0.borrow_mut();
        let is_done = state.has_ended && state.being_read.is_none();
        if is_done {
            state.given_up = Time(u64::MAX);
        }
        is_done
    }

    fn bytes(&self) -> usize {
        self.0.borrow().known.bytes
    }

    fn shrink(&self, bytes: usize) {
        self.0.borrow_mut().known.shrink(bytes);
    }
}

impl State {
    /// Later samples try again, though not at once.
    fn refuse(&mut self, refusal: (Uninterpreted, String), asked: Time) {
        let pause = match refusal.0 {
            Uninterpreted::UnknownBuild => Duration::from_secs(10),
            _ if self.refusals >= WHILE_STARTING => Duration::from_millis(200),
            _ => Duration::ZERO,
        };
        self.refusals = self.refusals.saturating_add(1);
        (self.refusal, self.given_up) = (Some(refusal), self.given_up.max(asked + pause));
    }
}
