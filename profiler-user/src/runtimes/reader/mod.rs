//! Reads a runtime whose frames are on the native stack, while its samples wait.
//!
//! The runtime's [`Unwinder`] says what a frame needs and how to read that. Here is all the rest:
//! when to ask, for whom, when to give up, and what to forget.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Answer, Due, Frames, Instance, News, Query, RUNTIMES};
use crate::capture::{ProcessMemory, ReadMemory, has_thread};
use crate::model::{Attachment, Pid, Sample, Time, Uninterpreted, Unnamed, UserStack, limits};
use crate::unwind::{Code, Site};

/// A runtime that is only starting may be unreadable, so the pauses after failures grow from the one
/// to the other.
const AFTER_FAILURE: [Duration; 2] = [Duration::from_millis(4), Duration::from_millis(500)];
const AFTER_UNKNOWN_BUILD: Duration = Duration::from_secs(10);
/// A thread's samples may still be on their way for this long after its end.
const LAST_SAMPLES: Duration = Duration::from_secs(1);
/// No sample waits for this long.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What is known of one heap of code: the process's, or one thread's.
pub trait Unwinder: 'static {
    type Question: Serialize + DeserializeOwned;
    type Reading: Serialize + DeserializeOwned;
    /// Whether each thread has heaps of its own, which a site's runtime register tells apart.
    const IS_PER_THREAD: bool;
    /// Whether it cannot tell its own generated code from others', and so is asked last.
    const CLAIMS_ALL_CODE: bool;

    fn new(attachment: &Attachment) -> Self;

    /// The step to the caller, if the code is this runtime's. For [`Code::Pending`] the sample has
    /// to join the waiters, and its needs go into the next question.
    fn frame(&mut self, frame: &SampledFrame, waiters: &mut Waiters) -> Option<Code>;

    /// Also says whether the question is of new code.
    fn question(&mut self) -> (Self::Question, bool);

    /// Runs in a worker. `None` if the process is gone.
    fn read(memory: &impl ReadMemory, question: Self::Question) -> Option<Self::Reading>;

    fn learn(&mut self, reading: Self::Reading) -> Result<Learnt, Refusal>;

    fn bytes(&self) -> usize;

    fn shrink(&mut self, bytes: usize);
}

/// A frame that is to be stepped out of.
pub struct SampledFrame<'a> {
    pub site: Site,
    /// It is in the evaluator in the runtime's file, and not in generated code.
    pub is_in_file: bool,
    pub time: Time,
    pub stack: &'a UserStack<'a>,
    /// What the runtime's walker wrote at the sample, if it was attached by then.
    pub stamps: &'a [u8],
}

#[derive(Default)]
pub struct Learnt {
    /// The runtime's release and its walker's settings, where only the running process can tell.
    pub release: String,
    pub settings: Option<Vec<u8>>,
    /// Something was left out for want of room, so the reading counts against no sample.
    pub is_cut: bool,
}

/// Why a runtime cannot be read, and the details.
pub type Refusal = (Uninterpreted, String);

/// The samples that wait for one heap, by their times.
#[derive(Default)]
pub struct Waiters {
    for_next: BTreeSet<Time>,
    for_this: BTreeSet<Time>,
    readings: HashMap<Time, u8>,
    /// Samples up to this time get no further reading.
    given_up: Time,
}

#[derive(PartialEq)]
pub enum Joined {
    /// All that the sample may come to need should go into the question, so that one reading serves it.
    First,
    Again,
    /// The reading under way is for this sample already.
    BeingRead,
}

impl Waiters {
    pub fn may_join(&self, time: Time) -> bool {
        time > self.given_up
    }

    /// How many readings the sample has had.
    pub fn readings(&self, time: Time) -> u8 {
        self.readings.get(&time).copied().unwrap_or(0)
    }

    pub fn join(&mut self, time: Time) -> Joined {
        match self.for_this.contains(&time) {
            true => Joined::BeingRead,
            false if self.for_next.insert(time) => Joined::First,
            false => Joined::Again,
        }
    }

    fn close(&mut self) {
        *self = Self { given_up: Time(u64::MAX), ..Self::default() };
    }
}

/// An [`Unwinder`], as the registry has it.
pub struct Unwinding {
    pub(super) start: fn(Pid, Attachment) -> Rc<dyn Reader>,
    read: fn(&dyn ReadMemory, &[u8]) -> Option<Vec<u8>>,
    pub(super) claims_all_code: bool,
}

impl Unwinding {
    pub const fn by<U: Unwinder>() -> Self {
        Self {
            start: |pid, attachment| Rc::new(RefCell::new(State::<U>::new(pid, attachment))),
            read: |memory, question| {
                postcard::to_stdvec(&U::read(&memory, postcard::from_bytes(question).ok()?)?).ok()
            },
            claims_all_code: U::CLAIMS_ALL_CODE,
        }
    }
}

/// One such runtime in one process.
pub trait Reader: Instance {
    fn code(&self, site: Site, is_in_file: bool, sample: &Sample) -> Option<Code>;

    /// Its release, or why it cannot be read.
    fn status(&self) -> Result<String, Refusal>;
}

#[derive(Debug, Serialize, Deserialize)]
pub struct MemoryQuery {
    runtime: u16,
    pid: Pid,
    tid: Pid,
    is_of_thread: bool,
    memory: Option<ProcessMemory>,
    question: Bytes,
}

impl MemoryQuery {
    pub fn answer_from(&self, memory: &dyn ReadMemory) -> Result<Bytes, Unnamed> {
        let Some(Frames::Unwound(runtime)) =
            RUNTIMES.get(usize::from(self.runtime)).map(|it| &it.frames)
        else {
            return Err(Unnamed::Corrupt);
        };
        Ok((runtime.read)(memory, &self.question).ok_or(Unnamed::Unmapped)?.into())
    }

    pub(super) fn run(self) -> Result<Answer, Unnamed> {
        let memory =
            self.memory.clone().map_or_else(|| ProcessMemory::open(self.pid, self.tid), Ok)?;
        let reading = self.answer_from(&memory)?;
        // The next thread often gets the same memory for its heap, and the same numbers in it.
        if self.is_of_thread && !has_thread(self.pid, self.tid) {
            return Err(Unnamed::Unmapped);
        }
        Ok(Answer::Memory(self.memory.is_none().then_some(memory), reading))
    }
}

/// A thread and the value of its runtime register. Either alone may later be another's.
type HeapId = (Pid, u64);
const OF_PROCESS: HeapId = (Pid(0), 0);

struct Heap<U> {
    known: U,
    waiters: Waiters,
    /// The thread that was last sampled in it.
    tid: Pid,
    has_been_read: bool,
    pause: Duration,
    thread_ended: Option<Time>,
}

struct State<U> {
    pid: Pid,
    attachment: Attachment,
    is_attachment_new: bool,
    /// It stays that of the program that it was opened on.
    memory: Option<ProcessMemory>,
    status: Result<String, Refusal>,
    heaps: HashMap<HeapId, Heap<U>>,
    /// This answers for a heap of which nothing is known, and is kept only once it has a question.
    /// A frame that is not the runtime's may have any value in the register.
    stranger: Heap<U>,
    /// The heap that is being read, and since when.
    being_read: Option<(HeapId, Time)>,
    has_ended: bool,
}

impl<U: Unwinder> Heap<U> {
    fn new(attachment: &Attachment, tid: Pid) -> Self {
        let (known, waiters) = (U::new(attachment), Waiters::default());
        Self {
            known,
            waiters,
            tid,
            has_been_read: false,
            pause: Duration::ZERO,
            thread_ended: None,
        }
    }

    fn learn(&mut self, reading: &[u8]) -> Result<Learnt, Refusal> {
        let reading = postcard::from_bytes(reading).map_err(|_| refusal(Unnamed::Corrupt))?;
        let learnt = self.known.learn(reading)?;
        let Waiters { for_this, readings, .. } = &mut self.waiters;
        if let Some(&latest) = for_this.last().filter(|_| !learnt.is_cut) {
            readings.retain(|&time, _| latest.since(time) < LONGEST_WAIT);
            for &time in &*for_this {
                readings.entry(time).and_modify(|it| *it = it.saturating_add(1)).or_insert(1);
            }
        }
        self.has_been_read = true;
        Ok(learnt)
    }

    /// Later samples try again, though not at once.
    fn give_up(&mut self, asked: Time, reason: Uninterpreted) {
        self.pause = (2 * self.pause).clamp(AFTER_FAILURE[0], AFTER_FAILURE[1]);
        let pause =
            if reason == Uninterpreted::UnknownBuild { AFTER_UNKNOWN_BUILD } else { self.pause };
        self.waiters.given_up = self.waiters.given_up.max(asked + pause);
    }
}

fn refusal(reason: Unnamed) -> Refusal {
    (Uninterpreted::NotAttached, reason.code().into())
}

impl<U: Unwinder> State<U> {
    fn new(pid: Pid, attachment: Attachment) -> Self {
        let (mut heaps, mut status) = (HashMap::default(), Ok(String::new()));
        // Until the process has been read, its walker cannot be attached.
        if attachment.settings.is_empty() {
            let mut heap = Heap::<U>::new(&attachment, pid);
            heap.waiters.join(Time(0));
            heaps.insert(OF_PROCESS, heap);
            status = Err((Uninterpreted::NotAttached, String::new()));
        }
        let stranger = Heap::new(&attachment, pid);
        let (memory, being_read) = (None, None);
        Self {
            pid,
            attachment,
            is_attachment_new: false,
            memory,
            status,
            heaps,
            stranger,
            being_read,
            has_ended: false,
        }
    }

    fn answered(&mut self, answer: Result<Answer, Unnamed>) {
        let Some((id, asked)) = self.being_read.take() else { return };
        let Some(heap) = self.heaps.get_mut(&id) else { return };
        let learnt = match answer {
            // After an exec, memory that was opened only now would be another program's.
            Ok(Answer::Memory(opened, reading)) if opened.is_none() || !self.has_ended => {
                self.memory = self.memory.take().or(opened);
                heap.learn(&reading)
            }
            other => Err(refusal(other.err().unwrap_or(Unnamed::Unmapped))),
        };
        heap.waiters.for_this.clear();
        match learnt {
            Ok(Learnt { release, settings, .. }) => {
                self.status = Ok(release);
                if let Some(settings) = settings.filter(|it| *it != self.attachment.settings) {
                    (self.attachment.settings, self.is_attachment_new) = (settings, true);
                }
            }
            Err(refusal) => {
                heap.give_up(asked, refusal.0);
                if self.status.is_err() {
                    self.status = Err(refusal);
                }
            }
        }
    }

    fn due_query(&mut self, now: Time) -> Option<(Query, bool)> {
        let waiting = self.heaps.iter_mut().filter(|(_, it)| !it.waiters.for_next.is_empty());
        let (&id, heap) = waiting.min_by_key(|(_, it)| it.waiters.for_next.first().copied())?;
        heap.waiters.for_this = std::mem::take(&mut heap.waiters.for_next);
        let (question, is_of_new_code) = heap.known.question();
        let query = MemoryQuery {
            runtime: self.attachment.runtime,
            pid: self.pid,
            tid: heap.tid,
            is_of_thread: U::IS_PER_THREAD,
            memory: self.memory.clone(),
            question: postcard::to_stdvec(&question).ok()?.into(),
        };
        self.being_read = Some((id, now));
        Some((Query::Memory(query), is_of_new_code))
    }
}

impl<U: Unwinder> Reader for RefCell<State<U>> {
    fn code(&self, site: Site, is_in_file: bool, sample: &Sample) -> Option<Code> {
        let State { attachment, heaps, stranger, has_ended, .. } = &mut *self.borrow_mut();
        let (stack, time) = (sample.user.as_ref()?, sample.time);
        let walked = stack.walked_by(attachment.runtime, attachment.base);
        let frame = SampledFrame {
            site,
            is_in_file,
            time,
            stack,
            stamps: walked.map_or(&[], |it| &it.bytes),
        };
        let id = match U::IS_PER_THREAD {
            true => (sample.tid, site.runtime_register.unwrap_or(0)),
            false => OF_PROCESS,
        };
        // A later thread can have the id and the memory of one that has ended.
        let is_taken = match heaps.get_mut(&id) {
            Some(heap) if heap.thread_ended.is_none_or(|ended| time <= ended) => {
                heap.tid = sample.tid;
                return heap.known.frame(&frame, &mut heap.waiters);
            }
            heap => heap.and_then(|it| it.thread_ended).is_some_and(|it| time <= it + LAST_SAMPLES),
        };
        let is_closed = is_taken || *has_ended || heaps.len() >= limits::RUNTIME_HEAPS;
        (stranger.tid, stranger.waiters.given_up) =
            (sample.tid, Time(if is_closed { u64::MAX } else { 0 }));
        let code = stranger.known.frame(&frame, &mut stranger.waiters);
        if matches!(code, Some(Code::Pending)) {
            heaps.insert(id, std::mem::replace(stranger, Heap::new(attachment, sample.tid)));
        }
        code
    }

    fn status(&self) -> Result<String, Refusal> {
        self.borrow().status.clone()
    }
}

impl<U: Unwinder> Instance for RefCell<State<U>> {
    fn advance(&self, now: Time) -> Due {
        let state = &mut *self.borrow_mut();
        if state.has_ended {
            let is_done = state.being_read.is_none();
            state.heaps.values_mut().filter(|_| is_done).for_each(|heap| heap.waiters.close());
            return Due { is_done, ..Due::default() };
        }
        let attachment =
            std::mem::take(&mut state.is_attachment_new).then(|| state.attachment.clone());
        let (query, is_of_new_code) =
            state.being_read.is_none().then(|| state.due_query(now)).flatten().unzip();
        Due { query, is_of_new_code: is_of_new_code == Some(true), attachment, is_done: false }
    }

    fn tell(&self, news: News) {
        let state = &mut *self.borrow_mut();
        match news {
            News::Answer(answer) => state.answered(answer),
            News::Ended(_) => state.has_ended = true,
            News::ThreadEnded(tid, time) if U::IS_PER_THREAD => {
                state
                    .heaps
                    .retain(|_, it| it.thread_ended.is_none_or(|at| time.since(at) < LAST_SAMPLES));
                for heap in state.heaps.values_mut().filter(|heap| heap.tid == tid) {
                    heap.thread_ended.get_or_insert(time);
                    heap.waiters.close();
                }
            }
            // A register that led nowhere was a misreading.
            News::ForgetBefore(time) if U::IS_PER_THREAD => state.heaps.retain(|_, it| {
                let is_false = !it.has_been_read && (Time(1)..time).contains(&it.waiters.given_up);
                !is_false && it.thread_ended.is_none_or(|ended| time < ended)
            }),
            _ => {}
        }
    }

    fn bytes(&self) -> usize {
        self.borrow().heaps.values().map(|heap| heap.known.bytes()).sum()
    }

    fn shrink(&self, bytes: usize) {
        let heaps = &mut self.borrow_mut().heaps;
        let each = bytes / heaps.len().max(1);
        heaps
            .values_mut()
            .filter(|it| it.known.bytes() > each)
            .for_each(|it| it.known.shrink(each));
    }
}

#[cfg(test)]
mod tests;
