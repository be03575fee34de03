//! Where a program waits, or first touches memory.
//!
//! The leaves of such stacks are the same few functions of the kernel and the C library in every
//! program. So a sample goes by its system call and by the nearest of the program's own functions.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::layers::{Layer, Ownership};
use super::located::Located;
use super::{Activity, FrameKind, Frames, Shown, State};
use crate::model::{EventKind, WaitKind};
use crate::profile::proto::Label;
use crate::profile::{APP, EVENT_LOOP, Measure, PEER, Parsed, SERVICE_NAME};

/// How many of the program's functions tell places apart. PostgreSQL names its lock in the fifth.
const DEPTH: usize = 6;
/// An entry point that only jumps on leaves no frame, so the last ones stand in for it.
const SYSTEM_CALLS: [&str; 6] =
    ["__x64_sys_", "__arm64_sys_", "__do_sys_", "__se_sys_", "__sys_", "ksys_"];
/// What the kernel's functions say of a call that could be about anything.
const SUBJECTS: [(&str, &[&str]); 3] = [
    ("socket", &["sock_", "inet_", "tcp_", "udp_", "unix_"]),
    ("pipe", &["pipe_", "anon_pipe_"]),
    (PAGE_FAULT, &["handle_mm_fault"]),
];
const PAGE_FAULT: &str = "page fault";

/// What a set of labels says of a place.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Setting {
    pub activity: Activity,
    pub state: State,
    /// Its service, and its app or else its process's name.
    pub owner: Arc<[String; 2]>,
    pub peer: Arc<str>,
    pub holds_event_loop: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Place {
    pub setting: Setting,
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
}

impl Setting {
    pub(super) fn of(profile: &Parsed, set: &[Label], activity: Activity) -> Self {
        let label = |key| profile.label(set, key);
        let program = label(if label(APP).is_empty() { "comm" } else { APP });
        let owner = match label(SERVICE_NAME) {
            service if service.is_empty() => [program, String::new()],
            service => [service, program],
        };
        let state = State::of(profile, set);
        // Without the wait event, the label is the user's own.
        let peer =
            if state == State::Waiting(WaitKind::Peer) { label(PEER) } else { String::new() };
        let holds_event_loop = !label(EVENT_LOOP).is_empty();
        Self { activity, state, owner: owner.into(), peer: peer.into(), holds_event_loop }
    }
}

impl Places {
    /// Gives each of one profile's samples its place. `known` has the places of the profile's rows, as
    /// far as they have been looked up.
    pub(super) fn assign(
        &mut self,
        samples: &mut [Shown],
        profile: &Parsed,
        (located, frames): (&Located, &Frames),
        measure: &Measure,
        known: &mut Vec<Option<u32>>,
    ) {
        known.resize(profile.rows(), None);
        let cpu = profile.column(&EventKind::Cpu.into()).filter(|_| measure.has_waits());
        let (mut settings, mut stack) = (vec![None; profile.label_sets.len()], Vec::new());
        for Shown { sample, place, activity, .. } in samples {
            *place = *known[sample.row as usize].get_or_insert_with(|| {
                let set = sample.label_set as usize;
                let mut setting = settings[set]
                    .get_or_insert_with(|| {
                        Setting::of(profile, &profile.label_sets[set], *activity)
                    })
                    .clone();
                if cpu.is_some_and(|cpu| profile.values(sample)[cpu] != 0) {
                    setting.state = State::Running;
                }
                stack.clear();
                stack.extend(located.stack(profile.stack(sample)));
                self.all.insert_full(Place::of(&stack, frames, setting.state).in_setting(setting)).0
                    as u32
            });
        }
    }
}

impl Place {
    /// It has no setting yet. `stack` runs from the leaf.
    pub(super) fn of(stack: &[u32], frames: &Frames, state: State) -> Self {
        let (user, call) = match state {
            // Where a thread was when it wanted a CPU is no cause, and would only make many small rows.
            State::Waiting(WaitKind::Cpu | WaitKind::Quota) => return Self::default(),
            State::Running => (split(stack, frames).1, entry(split(stack, frames).0, frames)),
            _ => return Self::with_callers(stack, frames),
        };
        let (nearest, own) = nearest(user, frames, 1);
        let frames = own.or(nearest.first().or(stack.first()).copied()).into_iter().collect();
        Self { call, frames, own, ..Self::default() }
    }

    pub(super) fn with_callers(stack: &[u32], frames: &Frames) -> Self {
        let (kernel, user) = split(stack, frames);
        let names = || kernel.iter().map(|&frame| frames.bare_name(frame));
        let is_about = |starts: &[&str]| names().any(|it| starts.iter().any(|s| it.starts_with(s)));
        let subject = SUBJECTS.iter().find(|(_, starts)| is_about(starts)).map(|&(word, _)| word);
        let innermost = kernel.first().filter(|_| subject != Some(PAGE_FAULT)).copied();
        let (call, (frames, own)) =
            (entry(kernel, frames).or(innermost), nearest(user, frames, DEPTH));
        Self { call, subject, frames, own, ..Self::default() }
    }

    pub(super) fn in_setting(self, setting: Setting) -> Self {
        Self { setting, ..self }
    }

    pub fn is_for(&self, kind: WaitKind) -> bool {
        self.setting.state == State::Waiting(kind)
    }

    /// The function whose callers it leads to.
    pub fn function(&self) -> Option<u32> {
        self.own.or(self.frames.first().copied())
    }

    /// Such as `futex` or `read (socket)`.
    pub fn call(&self, frames: &Frames) -> String {
        let name = self.call.map(|frame| frames.bare_name(frame));
        match (name.map(|name| system_call(name).unwrap_or(name)), self.subject) {
            (Some(call), Some(subject)) => format!("{call} ({subject})"),
            (call, subject) => call.or(subject).unwrap_or_default().into(),
        }
    }
}

/// The kernel's frames, and the user's.
fn split<'a>(stack: &'a [u32], frames: &Frames) -> (&'a [u32], &'a [u32]) {
    stack.split_at(stack.iter().take_while(|&&it| frames.kind(it) == FrameKind::Kernel).count())
}

/// The frame of the system call.
fn entry(kernel: &[u32], frames: &Frames) -> Option<u32> {
    kernel.iter().copied().rfind(|&frame| system_call(frames.bare_name(frame)).is_some())
}

fn system_call(function: &str) -> Option<&str> {
    SYSTEM_CALLS.iter().find_map(|start| function.strip_prefix(start))
}

fn is_of_lock(function: &str) -> bool {
    let name = function.to_lowercase().replace("block", "").replace("clock", "");
    ["lock", "mutex", "monitor::enter"].iter().any(|word| name.contains(word))
}

/// The frames of a place, and the first of them that is the program's own.
fn nearest(stack: &[u32], frames: &Frames, depth: usize) -> (Vec<u32>, Option<u32>) {
    let ownership = Ownership::in_stack(stack, frames);
    let has_managed = ownership.has_managed;
    let is_named = |&frame: &u32| frames.kind(frame) != FrameKind::Unnamed;
    let is_program = |&frame: &u32| ownership.is_program(frame);
    let is_own = |&frame: &u32| ownership.is_own(frame);
    let is_above_libc = |frame: &u32| is_named(frame) && frames.layer(*frame) != Layer::System;

    let first = stack.iter().position(|frame| is_own(frame) && is_named(frame));
    let Some(first) = first.or_else(|| stack.iter().position(is_own)) else {
        let standard = stack.iter().copied().filter(|it| is_program(it) && is_above_libc(it));
        let standard: Vec<_> = standard.take(depth).collect();
        return (
            if standard.is_empty() {
                stack.iter().copied().take(depth).collect()
            } else {
                standard
            },
            None,
        );
    };
    let (callees, callers) = (stack[..first].iter().copied(), stack[first + 1..].iter().copied());
    let called = callees.clone().rfind(|frame| {
        if has_managed { is_program(frame) && is_above_libc(frame) } else { is_named(frame) }
    });
    let natives = || callees.clone().filter(is_above_libc);
    let called = called.or_else(|| natives().find(|&it| is_of_lock(frames.bare_name(it))));
    let called = called.or_else(|| natives().next());
    let callers = callers.filter(|frame| is_own(frame) && is_named(frame)).take(depth - 1);
    (called.into_iter().chain([stack[first]]).chain(callers).collect(), Some(stack[first]))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Address, Function, Tally};
    use crate::profile::{Builder, Labels, MappedCode, STATE};
    use crate::query::{Aggregate, Libraries, Library, Need, Options, Side};

    /// Each thread, by its PID, sleeps through the window in a system call under a stack, whose
    /// frames run from the root. `NAME@FILE` is Python's. Gives each place's frames.
    fn places(threads: &[(i64, &str, &str)]) -> Vec<String> {
        let mut builder = Builder::new(&[EventKind::Wait], Duration::ZERO);
        for (tid, &(pid, stack, call)) in (1..).zip(threads) {
            let mut labels = Labels::default();
            [("pid", pid), ("tid", tid)].into_iter().for_each(|(key, id)| labels.number(key, id));
            labels.text(STATE, "sleeping");
            let mut location = |frame: &str, address| {
                let (name, file) = frame.split_once('@').unwrap_or((frame, ""));
                let path = if file.is_empty() { "/app" } else { "[python]" }.into();
                let function = Function { file: file.into(), ..Function::called(name) };
                let module = MappedCode { path, ..MappedCode::default() };
                builder.location(&module, Address(address), &[function.into()])
            };
            let mut locations = vec![location(&format!("__x64_sys_{call}"), u64::MAX)];
            locations.extend(stack.rsplit(';').map(|frame| location(frame, 1)));
            let labels = builder.labels(&labels);
            builder.add(labels, locations, EventKind::Wait, Tally { samples: 1, weight: 1000 });
        }
        let mut profile = Parsed::of(&builder.finish(1, Duration::from_nanos(1000))).unwrap();
        let (standard_sources, installed_sources) = (&["/lib/python3."][..], &["-packages/"][..]);
        let python = Library { standard_sources, installed_sources, ..Library::NONE };
        let libraries = Libraries::from_iter([("[python]", &python)]);
        let mut sum =
            Aggregate::new(Options { libraries, needs: vec![Need::Table], ..Options::default() });
        sum.add(&mut profile, Side::Current).unwrap();
        let described = |place: &Place| {
            let names: Vec<_> = place.frames.iter().map(|&frame| sum.frames.name(frame)).collect();
            names.join(" ")
        };
        sum.places.all.iter().map(described).collect()
    }

    /// Libraries shrink to the call that the program made, unless the program is one of them.
    #[test]
    fn libraries_are_one_frame() {
        let packages = "/usr/lib/python3/dist-packages";
        let stack = |caller: &str| {
            let libraries = format!("get@{packages}/a.py;send@{packages}/b.py");
            format!(
                "<module>@/bin/shop;{caller};{libraries};readinto@/usr/lib/python3.11/socket.py"
            )
        };
        let frames = |caller| places(&[(1, &stack(caller), "read")]).remove(0);
        assert_eq!(frames("fetch@/srv/shop.py"), "get fetch <module>");
        assert_eq!(frames("fetch@/venv/site-packages/shop.py"), "readinto send get fetch <module>");
    }
}
