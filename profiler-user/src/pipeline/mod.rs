//! Time-ordered events in, a profile for each window out.
//!
//! Plain synchronous code with no I/O and no clock: what it needs it asks for, as a [`Request`],
//! so a test can script any order of events and replies. It is lent a clock only to take its own
//! work in slices.

mod counting;
mod go_labels;
mod growth;
mod labelling;
mod live;
mod losses;
mod meter;
mod moments;
mod naming;
mod rests;
mod shedding;
mod stays;
mod task;
#[cfg(test)]
mod tests;
mod unwinding;
mod vitals;
mod waiting;
mod waits;
mod window;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use growth::Growth;
use rests::Rests;
use task::Task;
use vitals::Ledger;
use waiting::{ProcessView, Waiting};
use waits::{Peers, Waits};
use window::Window;

use crate::model::{
    Attachment, Blocked, Budget, EVENTS, EventKind, Input, Missed, Pid, Record, Sample, Time,
    UserFrame, limits,
};
use crate::process::{Allowance, Files, Membership, Outbox, Processes, Reply, Request};
use crate::profile::{Counts, Labels, Loss, Matcher, Profile, Rule};
use crate::runtimes::{Loaded, Weaver};
use crate::symbols::KernelNames;

const SWEEP_EVERY: Duration = Duration::from_millis(50);
const FORGET_EVERY: Duration = Duration::from_secs(1);
const NEW_CODE_LASTS: Duration = Duration::from_millis(200);
/// How long waiting samples are tried again before the rings get their turn.
const LONGEST_RETRYING: Duration = Duration::from_millis(10);
/// The least that a window waits for the kernel's names, unless it may not wait at all. A file's
/// can be found later by its build ID, but the kernel's addresses hold for this boot only.
const KERNEL_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Default)]
pub struct Settings {
    pub events: Vec<EventKind>,
    pub period: Duration,
    /// Whether samples get the label `tid`.
    pub has_tids: bool,
    /// Whether each sample's time is kept.
    pub keeps_moments: bool,
    /// Labels of every sample.
    pub labels: Labels,
    pub rules: Vec<Rule>,
    pub conditions: Vec<Matcher>,
    pub own_cgroups: Vec<Membership>,
    /// The profiler's own PID, if it will start a command.
    pub launcher: Option<Pid>,
    pub most_held_files: usize,
    pub budget: Budget,
    /// Without it, waiting samples are all tried again in one go.
    pub clock: Option<fn() -> Time>,
}

pub struct Finished {
    pub profile: Profile,
    pub counts: Counts,
}

pub struct Progress {
    pub samples: u64,
    pub lost: u64,
    pub processes: usize,
    pub held_files: usize,
}

pub struct Pipeline {
    settings: Settings,
    outbox: Outbox,
    processes: Processes,
    files: Files,
    kernel: KernelNames,
    waiting: Waiting,
    waits: Waits,
    /// It learns as each window is named.
    peers: RefCell<Peers>,
    rests: Rests,
    growth: Growth,
    ledger: Ledger,
    window: Window,
    /// Closed windows that wait for their names, oldest first.
    closed: VecDeque<Window>,
    /// When sampling stopped, or 0. A runtime may write its names only as it exits.
    ended: Time,
    now: Time,
    swept: Time,
    forgot: Time,
    /// A reply has come since the waiting samples were last tried.
    news: bool,
    /// Waiting samples that have yet to be tried in the round under way.
    to_retry: usize,
    /// How many names a file may keep when the next window is finished.
    most_names: usize,
    /// For the costly unwinding of all processes together.
    allowance: Rc<Allowance>,
    weaver: Weaver,
    /// The frames of the sample at hand, and the runtimes whose files they are in.
    frames: Vec<UserFrame>,
    in_stack: Vec<Loaded>,
}

impl Pipeline {
    /// `wall_clock` is `start` in nanoseconds since 1970.
    pub fn new(settings: Settings, start: Time, wall_clock: i64) -> Self {
        let outbox = Outbox::default();
        Self {
            processes: Processes::new(
                settings.launcher,
                settings.own_cgroups.clone(),
                outbox.clone(),
            ),
            files: Files::new(settings.most_held_files, outbox.clone()),
            outbox,
            allowance: Rc::default(),
            settings,
            kernel: KernelNames::default(),
            waiting: Waiting::default(),
            waits: Waits::new(start),
            peers: RefCell::default(),
            rests: Rests::default(),
            growth: Growth::default(),
            ledger: Ledger::new(start),
            window: Window::new(0, start, wall_clock),
            closed: VecDeque::new(),
            ended: Time(0),
            now: start,
            swept: start,
            forgot: start,
            news: false,
            to_retry: 0,
            most_names: limits::CACHED_ADDRESSES,
            weaver: Weaver::default(),
            in_stack: Vec::new(),
            frames: Vec::new(),
        }
    }

    pub fn push(&mut self, event: Input) {
        match event {
            Input::Sample(sample) => self.sample(sample),
            Input::Lost(first, samples) => self.lost(first, samples),
            Input::Reading(reading) => self.take_reading(reading),
            Input::Record(_, Record::NotGrowth { tid, time }) => self.take_back(tid, time),
            Input::Record(_, Record::ModuleLoaded { name }) => {
                self.kernel.module_loaded(Some(name))
            }
            Input::Record(time, Record::KernelCode { range, name, loaded }) => {
                self.kernel.generated(time, range, name, loaded)
            }
            Input::Record(_, Record::WaitBalance { .. } | Record::MissingTicks { .. })
                if self.waits.end.is_some() => {}
            Input::Record(_, Record::Stolen { tid, nanoseconds }) => {
                self.window.add_stolen(tid, nanoseconds, &self.settings)
            }
            Input::Record(_, Record::WaitBalance { tid, nanoseconds }) => {
                self.window.balance(tid, nanoseconds)
            }
            Input::Record(_, Record::MissingTicks { tid, ticks }) => {
                self.window.add_unsampled(tid, ticks, &self.settings)
            }
            Input::Record(time, record) => {
                if let Record::Gap { until } = record {
                    self.window.counts.record_gaps += 1;
                    self.kernel.records_lost(until);
                }
                self.processes.apply(time, record, &mut self.files);
            }
        }
    }

    /// Each parked thread, and when its wait began. It comes before any sample that is newer.
    pub fn listed_parked(&mut self, waits: impl Iterator<Item = (Pid, Time)>) {
        self.waits.listed(waits, self.now);
    }

    /// For a sample without user memory. `false` says that its stack has to be read first.
    pub fn count_parked(&mut self, sample: &Sample) -> bool {
        let needs_no_stack = sample.user.is_none()
            || self.waits.known_stack(sample).is_some()
            || self.view(sample).is_none_or(|view| view.task.is_ruled_out(&self.settings));
        if needs_no_stack {
            self.sample(sample);
        }
        needs_no_stack
    }

    /// The attachments of a process's runtimes whose locks record their owners.
    pub fn with_lock_owners(&self, pid: Pid) -> Vec<Attachment> {
        self.processes.with_lock_owners(pid)
    }

    /// What some process's locks record, as the open window is about to close.
    pub fn note_blocked(&mut self, blocked: Vec<Blocked>) {
        self.window.others.blocked.extend(blocked);
    }

    pub fn has_waiting_parked(&self) -> bool {
        self.waiting.samples().any(Sample::is_parked)
    }

    /// Whether some parked thread's stack is worth reading again at once.
    pub fn take_second_look(&mut self) -> bool {
        std::mem::take(&mut self.waits.wants_second_look)
    }

    /// Waits count only up to this time.
    pub fn end_waits(&mut self, end: Time) {
        self.waits.end = Some(end);
    }

    /// Every record from before the reply was made must have been pushed.
    pub fn reply(&mut self, reply: Reply) {
        self.news = true;
        match reply {
            Reply::Scanned(pid, scan) => self.processes.scanned(pid, scan, &mut self.files),
            Reply::Surveyed => self.processes.surveyed(),
            Reply::Gone(pid, time) => self.processes.gone(pid, time),
            Reply::Resident(pid, bytes) => self.resident_read(pid, bytes),
            Reply::Parked(..) | Reply::Locks(_) => {}
            Reply::Located(ticket, result) => {
                if let Some((pid, address)) = self.files.located(ticket, result, self.now) {
                    self.processes.notice_runtime(pid, address);
                }
            }
            Reply::Tables(ticket, result) => self.files.tables_read(ticket, result, self.now),
            Reply::Traced(ticket, result) => self.files.rules.traced(ticket, result),
            Reply::Named(ticket, result) => self.files.named(ticket, result),
            Reply::KernelNamed(addresses, result) => self.kernel.learn(addresses, result, self.now),
            Reply::TextCompared(ticket, result) => {
                let processes = &self.processes;
                self.files.compared(ticket, result, |pid, mapping| processes.has_kept(pid, mapping))
            }
            Reply::RuntimeRead(ticket, result) => {
                self.processes.instances.answered(ticket, result.map(|answer| *answer))
            }
            Reply::Pods(names) => self.processes.placements.listed(&names),
            Reply::ScriptNamed(ticket, name) => self.processes.scripts.end(ticket, name),
            Reply::DebugFileArrived(build_id) => self.files.debug_file_arrived(&build_id),
        }
    }

    pub fn missed(&mut self, missed: Missed) {
        let counts = &mut self.window.counts;
        for (event, tally) in EVENTS.iter().zip(missed.ring_full) {
            counts.lose(Loss::RingFull, event.kind, tally);
        }
        counts.unfollowed += missed.unfollowed;
        counts.skipped_ticks += missed.skipped;
        counts.stolen += missed.stolen;
        counts.throttles += missed.throttles;
        self.ledger.unread += missed.exits;
        if missed.modules > 0 {
            self.kernel.module_loaded(None);
        }
    }

    /// Does what is due. Every event up to `now` must have been pushed.
    pub fn advance(&mut self, now: Time) {
        self.now = now;
        let sweep = now.since(self.swept) >= SWEEP_EVERY;
        self.news |= self.processes.instances.work() || sweep;
        self.retry_waiting();
        self.outbox.send(self.kernel.due_request(now));
        self.files.rules.advance(now);
        self.check_copies();
        self.processes.instances.advance(now);
        self.outbox.send(self.processes.placements.due_request(now));
        if sweep {
            self.swept = now;
            self.processes.probe(now);
            self.outbox.send(self.growth.due_requests(now));
            self.files.sweep(now);
        }
        if now.since(self.forgot) >= FORGET_EVERY {
            self.forgot = now;
            self.files.forget_unused(now);
            self.rests.forget_old(now);
        }
    }

    /// Whether [`Self::advance`] stopped early, so as not to keep the rings waiting.
    pub fn has_work_left(&self) -> bool {
        self.to_retry > 0
            || (self.news && self.has_waiting_samples())
            || self.processes.instances.has_work()
    }

    fn retry_waiting(&mut self) {
        if self.to_retry == 0 && std::mem::take(&mut self.news) {
            self.to_retry = self.waiting.len();
        }
        let clock = self.settings.clock.unwrap_or(Time::default);
        let until = clock() + LONGEST_RETRYING;
        while self.to_retry > 0 && clock() < until {
            self.to_retry -= 1;
            self.retry_oldest(self.waiting.oldest_is_overdue(self.now));
        }
    }

    pub fn take_requests(&mut self) -> Vec<Request> {
        self.outbox.take()
    }

    pub fn has_waiting_samples(&self) -> bool {
        self.waiting.len() > 0
    }

    /// Whether a runtime runs code that has to be read before it is freed or its process exits.
    pub fn is_meeting_new_code(&self) -> bool {
        self.now.since(self.processes.instances.met_new_code) < NEW_CODE_LASTS
    }

    pub fn has_closed_windows(&self) -> bool {
        !self.closed.is_empty()
    }

    /// Sampling has stopped, so no runtime should wait for more samples to share a reading.
    pub fn catch_up(&mut self) {
        self.processes.instances.catch_up(self.now);
    }

    /// Takes the waiting samples as they are, since there will be no later window.
    pub fn close_last_window(&mut self, end: Time, wall_clock: i64) {
        while self.has_waiting_samples() {
            self.retry_oldest(true);
        }
        self.ended = end;
        self.close_window(end, wall_clock);
    }

    /// Ends the open window at `end` and opens the next. Samples that still wait go to that one.
    pub fn close_window(&mut self, end: Time, wall_clock: i64) {
        let next = Window::new(self.window.number + 1, end, wall_clock);
        let mut window = std::mem::replace(&mut self.window, next);
        window.end = end;
        window.counts.evictions = std::mem::take(&mut self.files.evictions);
        self.closed.push_back(window);
        self.processes.instances.catch_up(end);
        self.processes.instances.advance(self.now.max(end));
        self.files.name_all();
        self.kernel.close_window();
        self.outbox.send(self.kernel.due_request(self.now));
    }

    /// The oldest closed window, once its names are in or it has waited for `patience`.
    pub fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        let window = self.closed.front()?;
        let waited = self.now.since(window.end);
        let awaits_kernel =
            !patience.is_zero() && waited < KERNEL_PATIENCE && self.kernel.is_naming(window.number);
        if waited < patience || awaits_kernel {
            if window.has_late_files() {
                self.files.name_all();
            }
            if self.is_awaited(window) {
                return None;
            }
        }
        let finished = self.profile_of(window);
        self.retire_oldest();
        Some(finished)
    }

    fn profile_of(&self, window: &Window) -> Finished {
        let idle_after = self.waits.idle_after(self.closed.back().unwrap_or(window).end);
        naming::to_profile(
            window,
            &self.kernel,
            &self.settings,
            idle_after,
            &mut self.peers.borrow_mut(),
        )
    }

    fn is_awaited(&self, window: &Window) -> bool {
        self.kernel.is_naming(window.number)
            || self.processes.placements.is_listing()
            || window.awaits_replies(window.end.max(self.ended))
    }

    fn retire_oldest(&mut self) {
        let Some(window) = self.closed.pop_front() else { return };
        // A window under review gets its names back in a moment; one that is written out cannot.
        let may_trim = self.closed.is_empty() || window.shown != live::Shown::NotYet;
        if may_trim
            && window.trim_names(std::mem::replace(&mut self.most_names, limits::CACHED_ADDRESSES))
        {
            self.closed.iter().chain([&self.window]).for_each(Window::want_all);
        }
        let longest_wait = waiting::LONGEST_WAIT.as_nanos() as u64;
        self.processes.instances.forget_before(Time(window.end.0.saturating_sub(longest_wait)));
    }

    pub fn progress(&self) -> Progress {
        Progress {
            samples: self.window.samples,
            lost: self.window.counts.total_lost(),
            processes: self.processes.count(),
            held_files: self.files.held(),
        }
    }
}
