//! One process that runs V8: its isolates, what their samples wait for, and when that is asked.

use std::cell::{LazyCell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::abi::LOOSE_STAMPS;
use super::functions::FunctionId;
use super::known::{Known, Need};
use super::layout::Layout;
use super::reading::{V8Query, Wanted};
use super::walk::{Markers, Stamps, Walk, function_of};
use crate::capture::ProcessMemory;
use crate::model::{Address, Attachment, Pid, Sample, Time, Unnamed, limits};
use crate::runtimes::{Answer, Instance, Query};
use crate::unwind::{Code, Site};

/// How long an address at which no code was found is left alone. Most are no code at all.
const REST: Duration = Duration::from_secs(10);
/// An isolate that is only starting may be unreadable, so the pauses after failures grow from the one
/// to the other.
const AFTER_FAILURE: [Duration; 2] = [Duration::from_millis(4), Duration::from_millis(500)];

const LAST_SAMPLES: Duration = Duration::from_secs(1);

/// Its thread, and the value of its root register. Either alone may later be another's.
type IsolateId = (Pid, u64);

pub struct Node(RefCell<State>);

#[derive(Default)]
struct State {
    pid: Pid,
    base: Address,
    layout: Layout,
    memory: Option<ProcessMemory>,
    isolates: HashMap<IsolateId, Isolate>,
    markers: Markers,
    being_read: Option<IsolateId>,
    has_ended: bool,
    is_done: bool,
}

#[derive(Default)]
struct Isolate {
    known: Known,
    scripts_root: Option<u64>,
    wanted: Wanted,
    /// By their times: the samples whose needs are wanted or being read, and how many readings each has
    /// had. The first brings all of its functions, but only guesses at its code.
    waiting: BTreeSet<Time>,
    being_read: BTreeSet<Time>,
    readings: HashMap<Time, u8>,
    /// When each address was last asked about in vain.
    vain: HashMap<u64, Time>,
    asked: BTreeSet<u64>,
    /// Wanted and asked addresses at which a sample saw code. If there is none now, it was thrown away.
    wanted_code: BTreeSet<u64>,
    asked_code: BTreeSet<u64>,
    asked_functions: Vec<FunctionId>,
    /// The first question since a function or its code was last gone before it was read.
    calm_since: Option<Time>,
    given_up: Time,
    pause: Duration,
    ended: Option<Time>,
}

impl Node {
    pub fn new(pid: Pid, attachment: &Attachment) -> Self {
        let layout = bytemuck::try_pod_read_unaligned(&attachment.settings).unwrap_or_default();
        Self(RefCell::new(State { pid, base: attachment.base, layout, ..State::default() }))
    }

    #[inline]
    fn frame(
        &self,
        site: Site,
        sample: &Sample,
        step: impl Fn(&Walk) -> Result<Code, Need>,
    ) -> Option<Code> {
        let state = &mut *self.0.borrow_mut();
        let stack = sample.user.as_ref()?;
        let part = stack.interpreted.as_ref().filter(|it| it.base == state.base);
        let stamps = Stamps::new(part.map_or(&[], |it| &it.bytes));
        let id = (sample.tid, site.runtime_register.unwrap_or(0));
        // An isolate is kept only once it has a question. Other frames may have any root register.
        let (mut stranger, has_room) = (None, state.isolates.len() < limits::V8_ISOLATES);
        let isolate =
            state.isolates.get_mut(&id).unwrap_or_else(|| stranger.insert(Isolate::default()));
        // A later thread has its id and its memory, and numbers its own scripts.
        if isolate.ended.is_some_and(|ended| ended + LAST_SAMPLES < sample.time) {
            *isolate = Isolate::default();
        }
        let is_done = state.is_done || !has_room && isolate.scripts_root.is_none();
        let nothing = LazyCell::new(Known::default);
        let is_later_thread = isolate.ended.is_some_and(|ended| ended < sample.time);
        let (known, is_done) =
            if is_later_thread { (&*nothing, true) } else { (&isolate.known, is_done) };
        let may_ask = |need| !is_done && isolate.may_ask(need, sample.time);
        let (layout, markers) = (&state.layout, &state.markers);
        let walk =
            Walk { layout, known, markers, stack, stamps, time: sample.time, may_ask: &may_ask };
        let need = match step(&walk) {
            Ok(code) => return Some(code),
            Err(need) => need,
        };
        isolate.want(need, stamps, sample.time);
        state.isolates.extend(stranger.map(|isolate| (id, isolate)));
        Some(Code::Pending)
    }
}

impl Isolate {
    fn has_questions(&self) -> bool {
        !self.waiting.is_empty() && self.ended.is_none()
    }

    fn may_ask(&self, need: Need, time: Time) -> bool {
        let (most_readings, rests) = match need {
            Need::Function => (1, false),
            Need::Code(address) => (3, self.vain.get(&address).is_some_and(|&it| time < it + REST)),
            Need::Compilation(_) => (5, false),
        };
        time > self.given_up
            && self.ended.is_none()
            && !rests
            && self.readings.get(&time).is_none_or(|&it| it < most_readings)
    }

    fn want(&mut self, need: Need, stamps: Stamps, time: Time) {
        self.calm_since.get_or_insert(time);
        if self.being_read.contains(&time) {
            return;
        }
        let wanted = &mut self.wanted;
        wanted.add(need);
        if !self.waiting.insert(time) {
            return;
        }
        for (index, stamp) in stamps.all().enumerate() {
            let code = self.known.code(&stamp);
            if code.is_none() && stamp.compilation != 0 {
                wanted.addresses.insert(stamp.address);
                self.wanted_code.insert(stamp.address);
            }
            if let Some(need @ Need::Compilation(_)) = code.and_then(|it| it.need(&stamp, time)) {
                wanted.add(need);
            }
            let Some(id) = function_of(&stamp) else { continue };
            // The loose ones are mostly junk, and optimised code brings its own function.
            if index < LOOSE_STAMPS {
                continue;
            }
            if !self.known.functions.contains_key(&id) {
                wanted.functions.insert(id, stamp.script);
            }
            if index > LOOSE_STAMPS && code.is_none() && !self.vain.contains_key(&stamp.address) {
                wanted.addresses.insert(stamp.address);
            }
        }
    }
}

impl Instance for Node {
    fn code(&self, site: Site, sample: &Sample) -> Option<Code> {
        self.frame(site, sample, |walk| walk.generated(site))
    }

    fn builtin(&self, site: Site, sample: &Sample) -> Option<Code> {
        self.frame(site, sample, |walk| walk.builtin(site))
    }

    fn module(&self) -> &'static str {
        crate::profile::V8
    }

    fn due_query(&self, _: Time) -> Option<Query> {
        let state = &mut *self.0.borrow_mut();
        if state.being_read.is_some() || state.has_ended {
            return None;
        }
        let waiting = state.isolates.iter_mut().filter(|(_, it)| it.has_questions());
        let (&id, isolate) = waiting.min_by_key(|(_, it)| it.waiting.first().copied())?;
        isolate.being_read = std::mem::take(&mut isolate.waiting);
        isolate.asked = isolate.wanted.addresses.clone();
        isolate.asked_code = std::mem::take(&mut isolate.wanted_code);
        isolate.asked_functions = isolate.wanted.functions.keys().copied().collect();
        let mut wanted = std::mem::take(&mut isolate.wanted);
        (wanted.root_register, wanted.scripts_root) = (id.1, isolate.scripts_root);
        if wanted.has_new_code() {
            wanted.known_scripts = isolate.known.scripts.keys().copied().collect();
        }
        state.being_read = Some(id);
        let (memory, layout) = (state.memory.clone(), bytemuck::bytes_of(&state.layout).to_vec());
        Some(Query::V8(V8Query { task: (state.pid, id.0), memory, layout, wanted }))
    }

    /// An old process can have a worker thread that is new, and soon gone.
    fn is_settled(&self, time: Time) -> bool {
        let is_old = |it: &Isolate| it.calm_since.is_some_and(|calm| calm < time);
        self.0.borrow().isolates.values().all(|it| !it.has_questions() || is_old(it))
    }

    fn answered(&self, answer: Result<Answer, Unnamed>) {
        let state = &mut *self.0.borrow_mut();
        let Some(isolate) = state.being_read.take().and_then(|id| state.isolates.get_mut(&id))
        else {
            return;
        };
        let samples = std::mem::take(&mut isolate.being_read);
        let latest = samples.last().copied().unwrap_or_default();
        let reading = match answer {
            // After an exec, memory that was opened only now would be another program's.
            Ok(Answer::V8((memory, reading))) if state.memory.is_some() || !state.has_ended => {
                state.memory = Some(memory);
                Some(reading).filter(|it| it.scripts_root.is_some())
            }
            _ => None,
        };
        let Some(reading) = reading else {
            isolate.pause = (2 * isolate.pause).clamp(AFTER_FAILURE[0], AFTER_FAILURE[1]);
            isolate.given_up = isolate.given_up.max(latest + isolate.pause);
            return;
        };
        if !reading.is_cut {
            if isolate.asked_functions.iter().any(|id| !reading.functions.contains_key(id)) {
                isolate.calm_since = None;
            }
            isolate.readings.retain(|&time, _| latest.since(time) < REST);
            samples.into_iter().for_each(|time| *isolate.readings.entry(time).or_default() += 1);
            if isolate.vain.len() > limits::CACHED_ADDRESSES / 16 {
                isolate.vain.clear();
            }
            let is_read = |at: &u64| {
                reading
                    .code
                    .iter()
                    .any(|it| at.wrapping_sub(it.start) <= it.instructions.len() as u64)
            };
            for &address in isolate.asked.iter().filter(|it| !is_read(it)) {
                match isolate.asked_code.contains(&address) {
                    true => isolate.calm_since = None,
                    false => _ = isolate.vain.insert(address, latest),
                }
            }
        }
        isolate.scripts_root = reading.scripts_root;
        if isolate.known.bytes > limits::V8_BYTES {
            isolate.known.shrink(limits::V8_BYTES * 3 / 4);
        }
        isolate.known.learn(reading);
    }

    fn thread_ended(&self, tid: Pid, time: Time) {
        let isolates = &mut self.0.borrow_mut().isolates;
        // The last samples of one that has only just ended may still be on their way.
        isolates.retain(|_, it| it.ended.is_none_or(|ended| time.since(ended) < LAST_SAMPLES));
        for (_, isolate) in isolates.iter_mut().filter(|((thread, _), _)| *thread == tid) {
            isolate.ended.get_or_insert(time);
        }
    }

    /// A root register that led nowhere was a misreading.
    fn forget_before(&self, time: Time) {
        self.0.borrow_mut().isolates.retain(|_, it| {
            let is_false = it.scripts_root.is_none() && (Time(1)..time).contains(&it.given_up);
            !is_false && it.ended.is_none_or(|ended| time < ended)
        });
    }

    fn ended(&self, _: Time) {
        self.0.borrow_mut().has_ended = true;
    }

    fn let_go_if_done(&self, _: Time) -> bool {
        let mut state = self.0.borrow_mut();
        state.is_done = state.has_ended && state.being_read.is_none();
        state.is_done
    }

    fn bytes(&self) -> usize {
        self.0.borrow().isolates.values().map(|it| it.known.bytes).sum()
    }

    fn shrink(&self, bytes: usize) {
        let mut state = self.0.borrow_mut();
        let each = bytes / state.isolates.len().max(1);
        state
            .isolates
            .values_mut()
            .filter(|it| it.known.bytes > each)
            .for_each(|it| it.known.shrink(each));
    }
}
