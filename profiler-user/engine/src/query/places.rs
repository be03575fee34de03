//! Where a program waits, or first touches memory.
//!
//! The leaves of such stacks are the same few functions of the kernel and the C library in every
//! program. So a sample goes by its system call and by the nearest of the program's own functions.

use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use super::layers::{Layer, Ownership};
use super::located::Located;
use super::{Columns, FrameKind, Frames, Libraries, Options, Shown};
use crate::model::{EventKind, WaitState};
use crate::profile::{APP, IDLE, Measure, Parsed, STATE, Sample};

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
/// A thread that sleeps in one of these waits for a peer, and not for a timer or for work.
const TRANSFERS: [&str; 8] = ["poll", "read", "recv", "write", "send", "connect", "flock", "fcntl"];
/// How a runtime's timers wait.
const TIMERS: [&str; 3] = ["futex", "nanosleep", "clock_nanosleep"];

/// Views for people show the first of these, and fold the others.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "lowercase")]
pub enum Activity {
    #[default]
    Active,
    /// Asleep outside the program's own code or in `accept`, or alone in one place most of the time.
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
}

/// What a set of labels says of its samples.
struct Sleeper {
    process: Arc<str>,
    state: State,
    is_idle: bool,
    /// Numbers that stand for them within one profile.
    thread: usize,
    pid: usize,
    cgroup: usize,
}

impl Activity {
    pub const ALL: [Self; 3] = [Self::Active, Self::Background, Self::Idle];

    /// Where in [`crate::profile::Sample::judged`] its two bits are, for each measure.
    fn shift(measure: &Measure) -> u8 {
        if *measure == Measure::wall() { 2 } else { 0 }
    }

    /// Of a sample in a profile that has been judged.
    pub fn of(sample: &Sample, measure: &Measure) -> Self {
        let bits = if measure.has_waits() { sample.judged >> Self::shift(measure) } else { 0 };
        Self::ALL.get(usize::from(bits & 3)).copied().unwrap_or_default()
    }

    /// With none given, any is.
    #[inline]
    pub fn is_among(self, wanted: &[Self]) -> bool {
        wanted.is_empty() || wanted.contains(&self)
    }
}

impl State {
    pub const ALL: [Self; 4] = [
        Self::Running,
        Self::Waiting(WaitState::Runnable),
        Self::Waiting(WaitState::Uninterruptible),
        Self::Waiting(WaitState::Sleeping),
    ];

    pub(super) fn called(name: &str) -> Self {
        Self::ALL.into_iter().find(|it| it.name() == name).unwrap_or_default()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "",
            Self::Running => "running",
            Self::Waiting(state) => state.into(),
        }
    }
}

impl Places {
    /// Gives each of one profile's samples its place and its activity. `known` has the places of the
    /// profile's rows, as far as they have been looked up.
    pub(super) fn assign(
        &mut self,
        samples: &mut [Shown],
        profile: &Parsed,
        (located, frames): (&Located, &Frames),
        measure: &Measure,
        known: &mut Vec<Option<u32>>,
    ) {
        known.resize(profile.rows(), None);
        let new = samples.iter().filter(|it| known[it.sample.row as usize].is_none());
        let mut new: Vec<_> = new.map(|it| Shown { ..*it }).collect();
        if !new.is_empty() {
            let (found, mut positions) =
                (find(&mut new, profile, (located, frames), measure), HashMap::default());
            for Shown { sample, place, activity, .. } in new {
                known[sample.row as usize] =
                    Some(*positions.entry((place, activity)).or_insert_with(|| {
                        self.all.insert_full(Place { activity, ..found[place as usize].clone() }).0
                            as u32
                    }));
            }
        }
        for shown in samples {
            shown.place = known[shown.sample.row as usize].unwrap_or_default();
            shown.activity = self.all[shown.place as usize].activity;
        }
    }
}

/// Gives each sample its activity, and its position among the places that are returned.
fn find(
    samples: &mut [Shown],
    profile: &Parsed,
    (located, frames): (&Located, &Frames),
    measure: &Measure,
) -> IndexSet<Place, RandomState> {
    let sleepers = sleepers(profile);
    let cpu = profile.column(&EventKind::Cpu.into()).filter(|_| measure.has_waits());
    let (mut found, mut stack) = (IndexSet::<Place, RandomState>::default(), Vec::new());
    for shown in &mut *samples {
        let Sleeper { process, state, .. } = &sleepers[shown.sample.label_set as usize];
        let is_running = cpu.is_some_and(|cpu| profile.values(shown.sample)[cpu] != 0);
        stack.clear();
        stack.extend(located.stack(profile.stack(shown.sample)));
        let place = Place::of(&stack, frames, if is_running { State::Running } else { *state });
        shown.place = found.insert_full(Place { process: process.clone(), ..place }).0 as u32;
        shown.activity = Activity::of(shown.sample, measure);
    }
    if !profile.is_judged {
        judge(samples, &sleepers, &found, frames, profile.duration);
    }
    found
}

/// Whether a thread is alone in its place, and so its activity, shows only in the whole of a window.
fn judge(
    samples: &mut [Shown],
    sleepers: &[Sleeper],
    places: &IndexSet<Place, RandomState>,
    frames: &Frames,
    duration: i64,
) {
    let sleeper = |shown: &Shown| &sleepers[shown.sample.label_set as usize];
    let mut threads = HashMap::<_, HashSet<_>>::default();
    sleepers.iter().for_each(|it| _ = threads.entry(it.pid).or_default().insert(it.thread));
    // Each container may run the same program, and each process with threads the same timer.
    let among = |shown: &Shown| {
        let (Sleeper { pid, cgroup, .. }, place) = (sleeper(shown), &places[shown.place as usize]);
        let is_timer = threads[pid].len() > 1 && place.is_in_one_of(&TIMERS, frames);
        (shown.place, *cgroup, is_timer.then_some(*pid))
    };
    // The thread that was at a place, if only one was, and for how long.
    let mut stays = HashMap::<_, (Option<usize>, i64)>::default();
    let mut totals = HashMap::<_, i64>::default();
    for shown in &*samples {
        let thread = sleeper(shown).thread;
        let total = totals.entry(thread).or_default();
        *total = total.saturating_add(shown.value);
        let (only, time) = stays.entry(among(shown)).or_insert((Some(thread), 0));
        (*only, *time) = (only.filter(|&it| it == thread), time.saturating_add(shown.value));
    }
    for shown in samples {
        let (only, time) = stays[&among(shown)];
        // Without a `tid`, threads of one name have one total, and may be many at one place.
        let life = totals[&sleeper(shown).thread].min(duration);
        let is_alone = only.is_some() && (0.8..1.2).contains(&(time as f64 / life as f64));
        shown.activity = match places[shown.place as usize].is_background(is_alone, frames) {
            _ if sleeper(shown).is_idle => Activity::Idle,
            true => Activity::Background,
            false => Activity::Active,
        };
    }
}

/// Notes each sample's activity, before a filter or a sum makes it too late to tell.
pub fn judge_activities(window: &mut Parsed, libraries: &Libraries) {
    let measures = [EventKind::Wait.into(), Measure::wall()];
    if !window.is_judged && window.column(&measures[0]).is_some() {
        let mut frames =
            Frames::new(&Options { libraries: libraries.clone(), ..Options::default() });
        let (located, mut judged) = (Located::of(window, &mut frames), vec![0; window.rows()]);
        for measure in &measures {
            let Some(columns) = Columns::of(measure, window) else { continue };
            let mut samples = Shown::all(window, &columns);
            find(&mut samples, window, (&located, &frames), measure);
            for Shown { sample, activity, .. } in samples {
                judged[sample.row as usize] |= (activity as u8) << Activity::shift(measure);
            }
        }
        window.samples.iter_mut().for_each(|sample| sample.judged = judged[sample.row as usize]);
    }
    window.is_judged = true;
}

fn sleepers(profile: &Parsed) -> Vec<Sleeper> {
    let (mut threads, mut names) = (IndexSet::new(), IndexSet::new());
    let sleeper = |set: &Vec<_>| {
        let label = |key| profile.label(set, key);
        Sleeper {
            process: label(if label(APP).is_empty() { "comm" } else { APP }).into(),
            state: State::called(&label(STATE)),
            is_idle: label(IDLE) == "true",
            thread: threads.insert_full(["pid", "tid", "thread"].map(label)).0,
            pid: names.insert_full(label("pid")).0,
            cgroup: names.insert_full(label("cgroup")).0,
        }
    };
    profile.label_sets.iter().map(sleeper).collect()
}

impl Place {
    /// `stack` runs from the leaf.
    pub(super) fn of(stack: &[u32], frames: &Frames, state: State) -> Self {
        let in_kernel =
            stack.iter().take_while(|&&it| frames.kind(it) == FrameKind::Kernel).count();
        let (kernel, user) = stack.split_at(in_kernel);
        let call = kernel.iter().rev().find(|&&it| system_call(frames.bare_name(it)).is_some());
        // Where a thread was when it wanted a CPU is no cause, and would only make many small rows.
        if matches!(state, State::Running | State::Waiting(WaitState::Runnable)) {
            let (nearest, own) = nearest(user, frames, 1);
            let frames = own.or(nearest.first().or(stack.first()).copied()).into_iter().collect();
            return Self { state, call: call.copied(), frames, own, ..Self::default() };
        }
        let names = || kernel.iter().map(|&frame| frames.bare_name(frame));
        let is_about = |starts: &[&str]| names().any(|it| starts.iter().any(|s| it.starts_with(s)));
        let subject = SUBJECTS.iter().find(|(_, starts)| is_about(starts)).map(|&(word, _)| word);
        let call = call.or(kernel.first().filter(|_| subject != Some(PAGE_FAULT))).copied();
        let (frames, own) = nearest(user, frames, DEPTH);
        Self { state, call, subject, frames, own, ..Self::default() }
    }

    pub fn with_activity(&self, activity: Activity) -> Self {
        Self { activity, ..self.clone() }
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
            (call, subject) => call.or(subject).unwrap_or_default().to_owned(),
        }
    }

    /// Among folded threads, the lower comes first: a deadlock matters more than a pool of any size.
    pub fn rank(&self, frames: &Frames) -> u8 {
        match self.own {
            _ if self.activity == Activity::Active => 0,
            Some(_) if self.is_at_lock(frames) => 0,
            Some(_) => 1,
            None => 2,
        }
    }

    fn is_background(&self, is_alone: bool, frames: &Frames) -> bool {
        let is_held_up = || self.is_in_one_of(&TRANSFERS, frames) || self.is_at_lock(frames);
        self.state == State::Waiting(WaitState::Sleeping)
            && (self.own.is_none()
                || self.is_in_one_of(&["accept"], frames)
                || (is_alone && !is_held_up()))
    }

    fn is_at_lock(&self, frames: &Frames) -> bool {
        self.frames.first().is_some_and(|&frame| is_of_lock(frames.bare_name(frame)))
    }

    fn is_in_one_of(&self, calls: &[&str], frames: &Frames) -> bool {
        let call = self.call.and_then(|frame| system_call(frames.bare_name(frame)));
        call.is_some_and(|call| calls.iter().any(|start| call.starts_with(start)))
    }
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
    use crate::profile::{Builder, Labels, MappedCode};
    use crate::query::{Aggregate, Library, Need, Side};

    /// Each thread, by its PID, sleeps through the window in a system call under a stack, whose
    /// frames run from the root. `NAME@FILE` is Python's. Gives each place's activity and frames.
    fn places(threads: &[(i64, &str, &str)]) -> Vec<(Activity, String)> {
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
            (place.activity, names.join(" "))
        };
        sum.places.all.iter().map(described).collect()
    }

    /// A lone thread is taken for a timer, unless it waits for a peer or a lock. So is each of
    /// several processes' timer threads, but not a crowd of threads or of whole processes.
    #[test]
    fn background_threads() {
        use Activity::{Active, Background};
        let activities = |threads| Vec::from_iter(places(threads).into_iter().map(|it| it.0));
        assert_eq!(activities(&[(1, "writer", "epoll_wait")]), [Background]);
        assert_eq!(activities(&[(1, "ask", "recvfrom"), (2, "f;spin_lock", "futex")]), [Active; 2]);
        assert_eq!(activities(&[(1, "backend", "futex"), (2, "backend", "futex")]), [Active]);
        assert_eq!(activities(&[(1, "worker", "futex"); 2]), [Active]);
        assert_eq!(activities(&[(1, "serve", "accept4"); 2]), [Background]);
        assert_eq!(activities(&[(1, "runtime.stopm", "futex"); 2]), [Background]);
        let [tick, ask] = [("tick", "nanosleep"), ("ask", "epoll_wait")];
        let servers = [(1, tick), (1, ask), (2, tick), (2, ask)].map(|(pid, it)| (pid, it.0, it.1));
        assert_eq!(activities(&servers), [Background, Active]);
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
        let frames = |caller| places(&[(1, &stack(caller), "read")]).remove(0).1;
        assert_eq!(frames("fetch@/srv/shop.py"), "get fetch <module>");
        assert_eq!(frames("fetch@/venv/site-packages/shop.py"), "readinto send get fetch <module>");
    }
}
