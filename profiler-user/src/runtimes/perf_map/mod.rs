//! Code that a process generates and describes itself, in a perf map or a jitdump.

mod code_map;
mod dump;
mod files;
mod generators;
mod map;
mod messages;
mod rules;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

pub use code_map::JitFunction;
use code_map::{CodeMap, Traced};
pub use files::read_jit_files;
pub use generators::Generator;
pub use messages::{Cursor, JitChange, JitEnd, JitFiles, JitQuery, JitUpdate};
use rules::Rules;
#[cfg(feature = "fuzzing")]
pub use {dump::DumpClock, dump::DumpHeader, map::parse_perf_map};

use super::{Answer, Due, Instance, News, Query};
use crate::model::{Address, Handle, Pid, Sample, Time, Unnamed, limits};
use crate::unwind::{Rule, generated_rule};

/// The least time between reads for samples that wait, and between reads that nothing waits for.
const URGENT: Duration = Duration::from_millis(50);
const ROUTINE: Duration = Duration::from_secs(1);
const SELDOM: Duration = Duration::from_secs(10);
/// After an exit record, the time for the program's last samples to arrive.
const LAST_SAMPLES: Duration = Duration::from_millis(200);

/// A jitdump that the process has mapped, and that may not have been found yet.
pub trait MappedDump {
    fn is_being_located(&self) -> bool;
    fn handle(&self) -> Option<Handle>;
}

pub struct Jit {
    pid: Pid,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    born: Time,
    tid: Option<Pid>,
    end: JitEnd,
    generator: Option<Generator>,
    has_sought_generator: bool,
    files: JitFiles,
    mapped_dump: Option<Rc<dyn MappedDump>>,
    map: CodeMap,
    dump: CodeMap,
    rules: Rules,
    problem: Option<Unnamed>,
    /// When each address was last sampled.
    sampled: BTreeMap<Address, Time>,
    last_sampled: Time,
    to_trace: Vec<Rc<JitFunction>>,
    /// The functions that the read under way traces.
    reading: Option<Vec<Rc<JitFunction>>>,
    /// When the latest round of reading began, and when the latest that is complete did.
    asked: Option<Time>,
    read_to: Time,
    /// Something waits for a round that begins after this time.
    needed: Time,
    /// A window waits for one, or the files may be about to go.
    at_once: bool,
    /// The latest round only got hold of the files, because there was no sample yet.
    only_holding: bool,
    has_more: bool,
    /// When the round began that last found new lines in the perf map.
    grew: Option<Time>,
    /// The round is over, but what it brought is not all in the maps yet.
    is_taking_in: bool,
    is_done: bool,
}

impl Jit {
    pub fn new(pid: Pid, born: Time) -> Self {
        Self { pid, state: RefCell::new(State { born, ..State::default() }) }
    }

    pub fn set_dump(&self, dump: Rc<dyn MappedDump>) {
        let mut state = self.state.borrow_mut();
        (state.mapped_dump, state.files.dump) = (Some(dump), None);
    }

    pub fn generator(&self) -> Option<Generator> {
        self.state.borrow().generator
    }

    pub fn set_generator(&self, find: impl FnOnce() -> Option<Generator>) {
        let mut state = self.state.borrow_mut();
        if !std::mem::replace(&mut state.has_sought_generator, true) {
            state.generator = find();
        }
    }

    pub fn has_dump(&self) -> bool {
        let state = self.state.borrow();
        state.mapped_dump.is_some() || !state.dump.is_empty()
    }

    /// Whether a sample needs to keep its time. One that has none gets an address's first name.
    pub fn may_have_names(&self) -> bool {
        let state = self.state.borrow();
        self.has_dump() || !state.map.is_empty() || state.files.map.is_some()
    }

    /// Has the files read, in case they name this address.
    fn note_sampled(&self, address: Address, sample: &Sample) {
        let state = &mut *self.state.borrow_mut();
        (state.tid, state.files.ns_pid) = (Some(sample.tid), Some(sample.ns_pid));
        state.born = state.born.max(sample.incarnation.started);
        if std::mem::replace(&mut state.last_sampled, sample.time) == Time(0) {
            (state.at_once, state.needed) = (true, sample.time);
        }
        if state.sampled.len() < limits::CACHED_ADDRESSES {
            state.sampled.insert(address, sample.time);
        }
    }

    /// The unwind rule at a sampled address. Without tables, that is the frame pointer. `None` if
    /// the sample is to wait for an answer.
    pub fn rule(&self, address: Address, sample: &Sample) -> Option<Rule> {
        self.note_sampled(address, sample);
        let state = &mut *self.state.borrow_mut();
        let can_learn = !state.is_done
            && !matches!(state.problem, Some(Unnamed::Stalled | Unnamed::WorkerKilled));
        let Some(placed) = state.at(address, sample.time).cloned() else {
            let has_source = state.files.map.is_some()
                || state.mapped_dump.is_some()
                || state.read_to == Time(0);
            if can_learn && has_source && state.read_to < sample.time {
                state.needed = state.needed.max(sample.time);
                return None;
            }
            return Some(Rule::UNKNOWN);
        };
        let offset = address.0 - placed.range.start.0;
        let is_small = placed.range.end.0 - placed.range.start.0 <= limits::JIT_TRACED_BYTES as u64;
        let traced = &mut *placed.traced.borrow_mut();
        match (placed.code.tables.as_deref(), &*traced) {
            (Some(tables), _) => Some(state.rules.at(address, &placed, tables)),
            (_, Traced::Done(tables)) => Some(generated_rule(tables.as_deref(), offset)),
            _ if !can_learn || !is_small || !state.dump.is_empty() => {
                Some(generated_rule(None, offset))
            }
            (_, Traced::Asked) => None,
            (_, Traced::NotAsked) => {
                *traced = Traced::Asked;
                state.to_trace.push(placed.clone());
                None
            }
        }
    }

    pub fn at(&self, address: Address, time: Time) -> Result<Rc<JitFunction>, Unnamed> {
        let state = self.state.borrow();
        let has_source = !state.map.is_empty() || !state.dump.is_empty();
        let lacking = if has_source { Unnamed::NotInJitMap } else { Unnamed::Anonymous };
        state.at(address, time).cloned().ok_or(state.problem.unwrap_or(lacking))
    }

    pub fn is_read_to(&self, time: Time) -> bool {
        let state = self.state.borrow();
        state.is_done || state.read_to >= time
    }

    fn due_query(&self, now: Time) -> Option<Query> {
        let state = &mut *self.state.borrow_mut();
        if state.reading.is_some()
            || state.is_behind()
            || state.mapped_dump.as_ref().is_some_and(|dump| dump.is_being_located())
        {
            return None;
        }
        let since = state.asked.map_or(Duration::MAX, |asked| now.since(asked));
        let is_awaited = state.needed > state.read_to && state.last_sampled > Time(0);
        // Each window's end still looks for a map.
        let is_unlikely = state.needs_no_map() && now.since(state.born) >= SELDOM;
        // A sample between two looks gets no name if its address gets another line meanwhile.
        let routine = match state.grew {
            Some(grew) if now.since(grew) < SELDOM => URGENT,
            _ if is_unlikely => SELDOM,
            _ => ROUTINE,
        };
        let is_due = state.asked.is_none()
            || !state.to_trace.is_empty()
            || (is_awaited && (state.at_once || since >= URGENT))
            || (state.last_sampled > state.read_to && since >= routine);
        if !state.has_more && !is_due {
            return None;
        }
        if !state.has_more {
            (state.asked, state.at_once) = (Some(now), false);
        }
        if state.files.dump.is_none() {
            let file = state.mapped_dump.as_ref().and_then(|dump| dump.handle());
            state.files.dump = file.map(Cursor::at_start);
        }
        state.only_holding = state.last_sampled == Time(0);
        let tracing = state.reading.insert(std::mem::take(&mut state.to_trace));
        Some(Query::PerfMap(JitQuery {
            pid: self.pid,
            tid: state.tid.unwrap_or(self.pid),
            born: state.born,
            end: state.end,
            files: state.files.clone(),
            hold_only: state.only_holding,
            to_trace: tracing.iter().map(|placed| placed.range.clone()).collect(),
        }))
    }

    fn answered(&self, answer: Result<Answer, Unnamed>) {
        let result = answer.and_then(Answer::into_perf_map);
        let state = &mut *self.state.borrow_mut();
        let was_killed = matches!(result, Err(Unnamed::WorkerKilled));
        let update = result.unwrap_or_else(|reason| JitUpdate {
            files: state.files.clone(),
            problem: Some(reason),
            ..JitUpdate::default()
        });
        let mut traced = update.traced.into_iter();
        for placed in state.reading.take().into_iter().flatten() {
            let done = Traced::Done(traced.next().flatten().map(Box::new));
            placed.traced.replace(if was_killed { Traced::NotAsked } else { done });
        }
        let is_outdated = |problem: &Unnamed| {
            problem.may_pass() || (*problem == Unnamed::JitStale && !update.map.is_empty())
        };
        state.problem = update.problem.or(state.problem.filter(|problem| !is_outdated(problem)));
        state.files =
            JitFiles { ns_pid: state.files.ns_pid.or(update.files.ns_pid), ..update.files };
        state.grew = if update.map.is_empty() { state.grew } else { state.asked };
        state.map.enqueue(update.map);
        state.dump.enqueue(update.dump);
        state.has_more = update.has_more;
        state.is_taking_in = !state.has_more && !state.only_holding;
    }

    fn let_go_if_done(&self, now: Time) -> bool {
        let mut state = self.state.borrow_mut();
        let is_idle = state.reading.is_none() && !state.has_more && !state.is_behind();
        state.is_done = is_idle
            && matches!(state.end, JitEnd::At(end) if (state.only_holding || state.read_to >= end) && now.since(end) >= LAST_SAMPLES);
        if state.is_done {
            (state.files, state.mapped_dump) = (JitFiles::default(), None);
        }
        state.is_done
    }

    fn forget_before(&self, time: Time) {
        let state = &mut *self.state.borrow_mut();
        for map in [&mut state.map, &mut state.dump].into_iter().filter(|map| !map.is_empty()) {
            map.forget_before(time);
        }
        state.rules.forget_dropped_code();
        state.sampled.retain(|_, sampled| *sampled >= time);
    }
}

impl Instance for Jit {
    fn advance(&self, now: Time) -> Due {
        Due { query: self.due_query(now), is_done: self.let_go_if_done(now), ..Due::default() }
    }

    fn tell(&self, news: News) {
        match news {
            News::Answer(answer) => self.answered(answer),
            News::ForgetBefore(time) => self.forget_before(time),
            // The files are read at once: a later holder of the PID may write them anew.
            News::MayHaveEnded(time) => {
                let mut state = self.state.borrow_mut();
                (state.end, state.needed, state.at_once) = (JitEnd::Perhaps(time), time, true);
            }
            // The program was gone by then, if an exit record has not already said when.
            News::Ended(time) => {
                let mut state = self.state.borrow_mut();
                let end = if let JitEnd::Perhaps(exited) = state.end { exited } else { time };
                (state.end, state.needed, state.at_once) =
                    (JitEnd::At(end), state.needed.max(time), true);
            }
            News::WindowCloses(time) if !self.state.borrow().sampled.is_empty() => {
                let mut state = self.state.borrow_mut();
                (state.needed, state.at_once) = (time, true);
            }
            News::WindowCloses(_) | News::ThreadEnded(..) => {}
        }
    }

    fn bytes(&self) -> usize {
        self.state.borrow().bytes()
    }

    fn shrink(&self, bytes: usize) {
        let mut state = self.state.borrow_mut();
        if bytes > 0 {
            return state.shrink(bytes);
        }
        state.map.clear();
        state.dump.clear();
    }

    fn has_work(&self) -> bool {
        let state = self.state.borrow();
        state.map.has_work() || state.dump.has_work()
    }

    fn work(&self) -> bool {
        let state = &mut *self.state.borrow_mut();
        let sampled = &state.sampled;
        for map in [&mut state.map, &mut state.dump] {
            map.work(|range| sampled.range(range.clone()).next().is_some());
            if std::mem::take(&mut map.is_cut) {
                state.problem = Some(Unnamed::JitOverLimit);
                state.rules = Rules::default();
            }
        }
        if state.bytes() > limits::JIT_BYTES {
            state.shrink(limits::JIT_BYTES);
        }
        let is_complete = !state.is_behind() && std::mem::take(&mut state.is_taking_in);
        if is_complete {
            state.read_to = state.asked.unwrap_or_default();
        }
        is_complete
    }
}

impl State {
    fn bytes(&self) -> usize {
        self.map.bytes() + self.dump.bytes()
    }

    /// It has none, and its runtime is one whose memory is read.
    fn needs_no_map(&self) -> bool {
        self.files.map.is_none()
            && self.mapped_dump.is_none()
            && self.generator.is_some_and(|it| it.read_as.is_some())
    }

    fn is_behind(&self) -> bool {
        self.map.is_behind() || self.dump.is_behind()
    }

    /// The larger map makes room for the other.
    fn shrink(&mut self, limit: usize) {
        let mut maps = [&mut self.map, &mut self.dump];
        maps.sort_by_key(|map| map.bytes());
        let [smaller, larger] = maps;
        larger.shrink(limit.saturating_sub(smaller.bytes()));
    }

    /// A jitdump has exact times, but need not have all the code.
    fn at(&self, address: Address, time: Time) -> Option<&Rc<JitFunction>> {
        self.dump.at(address, time).or_else(|| self.map.at(address, time))
    }
}
