//! Where a program waits, or first touches memory.
//!
//! The leaves of such stacks are the same few functions of the kernel and the C library in every
//! program. So a sample goes by its system call and by the nearest of the program's own functions.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::frames::LocationFrames;
use super::layers::Layer;
use super::{FrameKind, Frames, Shown};
use crate::model::{EventKind, WaitState};
use crate::profile::{IDLE, Parsed, STATE};

/// How many of the program's functions tell places apart. PostgreSQL names its lock in the fifth.
const DEPTH: usize = 6;
const SYSTEM_CALLS: [&str; 4] = ["__x64_sys_", "__arm64_sys_", "__do_sys_", "__se_sys_"];
/// What the kernel's functions say of a call that could be about anything.
const SUBJECTS: [(&str, &[&str]); 3] = [
    ("socket", &["sock_", "inet_", "tcp_", "udp_", "unix_"]),
    ("pipe", &["pipe_", "anon_pipe_"]),
    (PAGE_FAULT, &["handle_mm_fault"]),
];
const PAGE_FAULT: &str = "page fault";
/// A thread that sleeps in one of these waits for a peer, and not for a timer or for work.
const TRANSFERS: [&str; 7] = ["read", "recv", "write", "send", "connect", "flock", "fcntl"];

/// Views for people show the first of these, and fold the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Activity {
    #[default]
    Active,
    /// Asleep outside the program's own code, or alone in one place for most of a window.
    Background,
    /// With the label `idle`.
    Idle,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    /// Of memory, and of lost samples.
    #[default]
    Unknown,
    Running,
    Waiting(WaitState),
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub activity: Activity,
    pub state: State,
    pub process: Arc<str>,
    /// The frame of the system call, or else the kernel's innermost.
    call: Option<u32>,
    subject: Option<&'static str>,
    /// Innermost first: the library's function that the program called, then the program's own.
    pub frames: Vec<u32>,
    /// The innermost of the program's own.
    pub own: Option<u32>,
}

#[derive(Default)]
pub struct Places {
    pub all: IndexSet<Place, RandomState>,
    /// For a timeline, which needs only the activity.
    is_coarse: bool,
}

/// What a set of labels says of its samples.
struct Sleeper {
    process: Arc<str>,
    state: State,
    is_idle: bool,
    /// Numbers that stand for them within one profile.
    thread: usize,
    cgroup: usize,
}

impl Activity {
    pub const ALL: [Self; 3] = [Self::Active, Self::Background, Self::Idle];
}

impl State {
    pub const ALL: [Self; 4] = [
        Self::Running,
        Self::Waiting(WaitState::Runnable),
        Self::Waiting(WaitState::Uninterruptible),
        Self::Waiting(WaitState::Sleeping),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::Running => "running",
            Self::Waiting(state) => state.into(),
        }
    }
}

impl Places {
    pub(super) fn new(is_coarse: bool) -> Self {
        Self { is_coarse, ..Self::default() }
    }

    /// Gives each of one profile's samples its place.
    pub(super) fn assign(
        &mut self,
        samples: &mut [Shown],
        profile: &Parsed,
        located: &LocationFrames,
        frames: &Frames,
    ) {
        let sleepers = sleepers(profile);
        let sleeper = |shown: &Shown| &sleepers[shown.sample.label_set as usize];
        let cpu = profile.column(&EventKind::Cpu.into());
        let (mut found, mut stack) = (IndexSet::<Place, RandomState>::default(), Vec::new());
        // By place and cgroup, since each container may run the same program.
        let mut stays = HashMap::<_, (Option<usize>, i64)>::default();
        for shown in &mut *samples {
            let Sleeper { process, state, thread, cgroup, .. } = sleeper(shown);
            let is_running = cpu.is_some_and(|cpu| profile.values(shown.sample)[cpu] != 0);
            stack.clear();
            stack.extend(located.stack(profile.stack(shown.sample)));
            let place = Place::of(&stack, frames, if is_running { State::Running } else { *state });
            shown.place = found.insert_full(Place { process: process.clone(), ..place }).0 as u32;
            let (only, time) = stays.entry((shown.place, *cgroup)).or_insert((Some(*thread), 0));
            (*only, *time) = (only.filter(|it| it == thread), time.saturating_add(shown.value));
        }

        let mut known = HashMap::default();
        for shown in samples {
            let (place, sleeper) = (&found[shown.place as usize], sleeper(shown));
            let (only, time) = stays[&(shown.place, sleeper.cgroup)];
            // The upper bound is for threads that share a name, where there is no `tid`.
            let threads = time as f64 / profile.duration as f64;
            let is_alone = only.is_some() && (0.8..1.2).contains(&threads);
            let activity = match place.state {
                _ if sleeper.is_idle => Activity::Idle,
                State::Waiting(WaitState::Sleeping)
                    if place.own.is_none() || (is_alone && !place.is_transfer(frames)) =>
                {
                    Activity::Background
                }
                _ => Activity::Active,
            };
            shown.place = *known.entry((shown.place, activity)).or_insert_with(|| {
                let place = if self.is_coarse { Place::default() } else { place.clone() };
                self.all.insert_full(Place { activity, ..place }).0 as u32
            });
        }
    }
}

fn sleepers(profile: &Parsed) -> Vec<Sleeper> {
    let (mut threads, mut cgroups) = (IndexSet::new(), IndexSet::new());
    let sleeper = |set: &Vec<_>| {
        let label = |key| profile.label(set, key);
        let state = label(STATE);
        Sleeper {
            process: label("comm").into(),
            state: State::ALL.into_iter().find(|it| it.name() == state).unwrap_or_default(),
            is_idle: label(IDLE) == "true",
            thread: threads.insert_full(["pid", "tid", "thread"].map(label)).0,
            cgroup: cgroups.insert_full(label("cgroup")).0,
        }
    };
    profile.label_sets.iter().map(sleeper).collect()
}

impl Place {
    /// `stack` runs from the leaf.
    fn of(stack: &[u32], frames: &Frames, state: State) -> Self {
        let in_kernel =
            stack.iter().take_while(|&&it| frames.kind(it) == FrameKind::Kernel).count();
        let (kernel, user) = stack.split_at(in_kernel);
        // Where a thread was when it wanted a CPU is no cause, and would only make many small rows.
        if matches!(state, State::Running | State::Waiting(WaitState::Runnable)) {
            let (nearest, own) = nearest(user, frames, 1);
            let frames = own.or(nearest.first().or(stack.first()).copied()).into_iter().collect();
            return Self { state, frames, own, ..Self::default() };
        }
        let names = || kernel.iter().map(|&frame| frames.name(frame));
        let is_about = |starts: &[&str]| names().any(|it| starts.iter().any(|s| it.starts_with(s)));
        let subject = SUBJECTS.iter().find(|(_, starts)| is_about(starts)).map(|&(word, _)| word);
        let call = kernel.iter().rev().find(|&&it| system_call(frames.name(it)).is_some());
        let call = call.or(kernel.first().filter(|_| subject != Some(PAGE_FAULT))).copied();
        let (frames, own) = nearest(user, frames, DEPTH);
        Self { state, call, subject, frames, own, ..Self::default() }
    }

    /// Such as `futex` or `read (socket)`.
    pub fn call(&self, frames: &Frames) -> String {
        let name = self.call.map(|frame| frames.name(frame));
        match (name.map(|name| system_call(name).unwrap_or(name)), self.subject) {
            (Some(call), Some(subject)) => format!("{call} ({subject})"),
            (call, subject) => call.or(subject).unwrap_or_default().to_owned(),
        }
    }

    fn is_transfer(&self, frames: &Frames) -> bool {
        let call = self.call.and_then(|frame| system_call(frames.name(frame)));
        call.is_some_and(|call| TRANSFERS.iter().any(|start| call.starts_with(start)))
    }
}

fn system_call(function: &str) -> Option<&str> {
    SYSTEM_CALLS.iter().find_map(|start| function.strip_prefix(start))
}

/// The frames of a place, and the first of them that is the program's own.
fn nearest(stack: &[u32], frames: &Frames, depth: usize) -> (Vec<u32>, Option<u32>) {
    let is_managed = |frame| matches!(frames.kind(frame), FrameKind::Interpreted | FrameKind::Jit);
    let is_named = |&frame: &u32| frames.kind(frame) != FrameKind::Unnamed;
    // Among interpreted frames, the native ones are the interpreter's.
    let has_managed = stack.iter().any(|&frame| is_managed(frame));
    let is_program = |&frame: &u32| {
        !has_managed || is_managed(frame) || frames.kind(frame) == FrameKind::Missing
    };
    let is_own = |frame: &u32| is_program(frame) && frames.layer(*frame) == Layer::Own;
    let is_above_libc = |frame: &u32| is_named(frame) && frames.layer(*frame) != Layer::System;

    let first = stack.iter().position(|frame| is_own(frame) && is_named(frame));
    let Some(first) = first.or_else(|| stack.iter().position(is_own)) else {
        let standard = stack.iter().copied().filter(|it| is_program(it) && is_above_libc(it));
        return (standard.take(depth).collect(), None);
    };
    let (callees, callers) = (stack[..first].iter().copied(), stack[first + 1..].iter().copied());
    let called = callees.clone().rfind(|frame| is_program(frame) && is_named(frame));
    let called = called.or_else(|| callees.clone().find(is_above_libc));
    let callers = callers.filter(|frame| is_own(frame) && is_named(frame)).take(depth - 1);
    (called.into_iter().chain([stack[first]]).chain(callers).collect(), Some(stack[first]))
}
