//! Who was sampled, for which event, and the labels that say so.

use std::hash::{Hash, Hasher};
use std::rc::Rc;

use super::Settings;
use super::go_labels::GoLabels;
use super::waits::{Length, Part};
use crate::launch::OWN_NAME;
use crate::model::{Cause, Comm, EventKind, NsPid, Pid, Sample, WaitState, text};
use crate::process::{Executable, Lifetime, Process, ProcessLabels};
use crate::profile::{self, GO_PREFIX, Labels, ROLE, STATE, WAIT_LABELS};

/// Labels that are known with the first sample. The others can come later.
const EARLY_LABELS: [&str; 5] = ["pid", "ns_pid", "tid", "comm", "thread"];

/// Which of the labels that can come late are there.
pub type Progress = (Option<bool>, [bool; 7]);

#[derive(Clone)]
pub struct Task {
    pub event: EventKind,
    pub pid: Pid,
    ns_pid: NsPid,
    /// Absent unless it is to be a label.
    tid: Option<Pid>,
    pub comm: Comm,
    thread: Comm,
    /// Absent while the process's title has not been read.
    role: Option<&'static str>,
    pub is_kernel_thread: bool,
    pub executable: Rc<Executable>,
    process_labels: Rc<ProcessLabels>,
    pub lifetime: Rc<Lifetime>,
    own: SampleLabels,
}

/// What can differ from one sample of a thread to the next.
#[derive(Clone, Default)]
struct SampleLabels {
    go: Option<Rc<GoLabels>>,
    wait: Option<(WaitState, Cause)>,
    /// The length of a sleep that may turn out to be idle.
    sleep: Option<Length>,
}

impl SampleLabels {
    fn key(&self) -> impl Hash + Eq + '_ {
        (&self.go, &self.wait, self.sleep.as_ref().map(Rc::as_ptr))
    }

    fn add_to(&self, labels: &mut Labels) {
        self.wait.as_ref().inspect(|&&(state, _)| labels.text(STATE, <&str>::from(state)));
        for (key, value) in self.go.iter().flat_map(|labels| &labels.pairs) {
            labels.text(&format!("{GO_PREFIX}{key}"), &**value);
        }
    }
}

impl Task {
    pub fn new(sample: &Sample, process: &Process, settings: &Settings) -> Self {
        let Sample { event, pid, ns_pid, comm, thread, is_kernel_thread, .. } = *sample;
        Self {
            event,
            pid,
            ns_pid,
            tid: settings.has_tids.then_some(sample.tid),
            comm,
            thread,
            role: sample.role.or(process.role),
            own: SampleLabels::default(),
            is_kernel_thread,
            executable: process.executable.clone(),
            process_labels: process.process_labels.clone(),
            lifetime: process.lifetime.clone(),
        }
    }

    pub fn in_goroutine(&self, labels: GoLabels) -> Self {
        Self { own: SampleLabels { go: Some(labels.into()), ..self.own.clone() }, ..self.clone() }
    }

    pub fn lacks_go_labels(&self) -> bool {
        self.own.go.as_ref().is_some_and(|labels| labels.is_partial)
    }

    pub fn in_wait(&self, part: &Part, cause: Cause) -> Self {
        let (wait, sleep) = (Some((part.state, cause)), part.sleep.clone());
        Self { own: SampleLabels { wait, sleep, ..self.own.clone() }, ..self.clone() }
    }

    /// The same thread, kept from its CPU.
    pub fn runnable(&self) -> Self {
        let wait = Some((WaitState::Runnable, Cause::Unknown));
        Self {
            event: EventKind::Wait,
            own: SampleLabels { wait, ..SampleLabels::default() },
            ..self.clone()
        }
    }

    /// Absent for any other sample, and for a waker's.
    pub fn wait(&self) -> Option<(WaitState, &Cause)> {
        self.own.wait.as_ref().map(|(state, cause)| (*state, cause))
    }

    /// Whether it serves a client of a database.
    pub fn is_session(&self) -> bool {
        self.role == Some("backend")
    }

    /// Whether it is a process in our namespace.
    pub fn is_visible(&self) -> bool {
        self.pid != Pid(0)
    }

    /// The same thread, on a CPU.
    pub fn running(&self) -> Self {
        Self { event: EventKind::Cpu, own: SampleLabels::default(), ..self.clone() }
    }

    /// `after` is in nanoseconds.
    pub fn is_idle(&self, after: u64) -> bool {
        self.own.sleep.as_ref().is_some_and(|length| length.get() >= after)
    }

    fn key(&self) -> impl Hash + Eq + '_ {
        (
            self.event,
            self.pid,
            self.ns_pid,
            self.comm,
            self.thread,
            (self.role, self.tid),
            self.own.key(),
            Rc::as_ptr(&self.executable),
            Rc::as_ptr(&self.process_labels),
        )
    }

    pub fn labels(&self, settings: &Settings) -> Labels {
        let mut labels = settings.labels.clone();
        labels.number("pid", self.pid.0.into());
        labels.number("ns_pid", self.ns_pid.0.into());
        self.tid.inspect(|tid| labels.number("tid", tid.0.into()));
        labels.text("comm", self.called(&self.comm));
        labels.text("thread", self.called(&self.thread));
        if let Some((path, backing)) = self.executable.get() {
            let module = backing.module();
            let path = module.as_ref().map_or(&**path, |module| module.info.path(path));
            labels.text("exe", text::from_bytes(path));
            if let Ok(module) = &module {
                labels.text("build_id", &module.info.identity.build_id);
            }
        }
        let program =
            labels.get(if self.executable.get().is_some() { "exe" } else { "comm" }).into_owned();
        let base_name = program.rsplit('/').next().unwrap_or_default();
        self.process_labels
            .add_labels(&mut labels, if self.is_kernel_thread { "kernel" } else { base_name });
        labels.unless_given(ROLE, self.role.unwrap_or_default());
        self.own.add_to(&mut labels);
        profile::apply_rules(&settings.rules, &mut labels);
        labels
    }

    /// Ours are started through `/proc/self/exe`, and can be sampled before they have renamed themselves.
    fn called(&self, name: &Comm) -> String {
        match text::until_nul(name) {
            b"exe" if self.process_labels.is_nsprof() => OWN_NAME.into(),
            name => text::from_bytes(name),
        }
    }

    pub fn has_all_labels(&self) -> bool {
        self.process_labels.is_settled()
            && (self.is_kernel_thread || self.executable.get().is_some())
    }

    /// While this stays the same, so do its labels.
    pub fn progress_of_labels(&self) -> Progress {
        let file = self.executable.get().map(|(_, file)| file.module().is_ok());
        (file, self.process_labels.progress())
    }

    /// Whether `--where` rules the task out, whatever is learnt about it later.
    pub fn is_ruled_out(&self, settings: &Settings) -> bool {
        if settings.conditions.is_empty() {
            return false;
        }
        let labels = self.labels(settings);
        let is_settled = |key: &str| match key {
            _ if key.starts_with(GO_PREFIX) || settings.rules.iter().any(|it| it.sets(key)) => {
                false
            }
            ROLE => self.role.is_some(),
            // Finding the file can correct its path.
            "exe" if self.executable.get().is_some_and(|(_, file)| file.is_being_located()) => {
                false
            }
            _ if WAIT_LABELS.contains(&key) && self.event == EventKind::Wait => false,
            "exe" | "build_id" => !labels.get(key).is_empty(),
            _ => {
                EARLY_LABELS.contains(&key)
                    || (self.process_labels.is_settled() && self.executable.get().is_some())
            }
        };
        settings
            .conditions
            .iter()
            .any(|condition| is_settled(&condition.key) && !condition.holds(&labels))
    }
}

impl Hash for Task {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl PartialEq for Task {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Task {}
