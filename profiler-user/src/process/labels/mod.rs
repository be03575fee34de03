//! Where a process runs, and which service it is. It comes with an exec or a sample, so a process
//! that has exited keeps it.

mod cgroup;
mod launch;

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};

use cgroup::CgroupLabels;
pub use cgroup::Membership;
use foldhash::HashMap;
pub use launch::{Launch, ScriptSearches};

use super::Request;
use super::backoff::Backoff;
use crate::launch::{OWN_NAME, declared_service};
use crate::model::{DeclaredService, PodName, Sample, Time};
use crate::profile::{APP, Labels, SERVICE_NAME};

/// One set of cgroups.
#[derive(Default)]
struct Placement {
    cgroups: CgroupLabels,
    pod: RefCell<PodName>,
}

impl Placement {
    fn lacks_names(&self) -> bool {
        !self.cgroups.pod_uid.is_empty() && self.pod.borrow().container.is_empty()
    }
}

/// One program in one set of cgroups. Its parts are filled in when a sample brings them.
#[derive(Clone, Default)]
pub struct ProcessLabels {
    cgroup_set: u64,
    placement: OnceCell<Rc<Placement>>,
    pub(super) launch: Rc<Launch>,
    /// From the environment as a sample found it, which a new title may have overwritten.
    service: OnceCell<DeclaredService>,
}

impl ProcessLabels {
    /// For a child or a new program, which is in the same cgroups until a sample says otherwise.
    pub(super) fn inherited(&self, launch: Rc<Launch>) -> Rc<Self> {
        Rc::new(Self { launch, service: OnceCell::new(), ..self.clone() })
    }

    pub fn is_settled(&self) -> bool {
        self.launch.is_known()
            && !self.launch.awaits_folder.get()
            && self.service.get().is_some()
            && self.placement.get().is_some_and(|placement| !placement.lacks_names())
    }

    /// Which of its parts have been filled in.
    pub fn progress(&self) -> [bool; 7] {
        let pod = self.placement.get().map(|placement| placement.pod.borrow());
        [
            self.launch.program.borrow().is_some(),
            self.launch.service.get().is_some(),
            self.launch.awaits_folder.get(),
            self.service.get().is_some(),
            pod.is_some(),
            pod.as_ref().is_some_and(|it| !it.pod.is_empty()),
            pod.as_ref().is_some_and(|it| !it.container.is_empty()),
        ]
    }

    pub fn is_nsprof(&self) -> bool {
        self.launch.is_nsprof()
    }

    /// `fallback` is the service's name if nothing here gives one.
    pub fn add_labels(&self, labels: &mut Labels, fallback: &str) {
        let placement = self.placement.get().cloned().unwrap_or_default();
        let (cgroups, pod) = (&placement.cgroups, placement.pod.borrow());
        labels.text("cgroup", &cgroups.cgroup);
        labels.text("unit", &cgroups.unit);
        labels.text("container_id", &cgroups.container_id);
        labels.text("pod_uid", &cgroups.pod_uid);
        labels.text("namespace", &pod.namespace);
        labels.text("pod", &pod.pod);
        labels.text("container", &pod.container);
        let program = self.launch.program.borrow().clone().unwrap_or_default();
        labels.unless_given(APP, &program.app);
        let declared = |name: fn(&DeclaredService) -> &str| {
            let sources = self.launch.service.get().into_iter().chain(self.service.get());
            sources.map(name).find(|name| !name.is_empty())
        };
        let in_pod =
            (!pod.container.is_empty()).then(|| format!("{}/{}", pod.namespace, pod.container));
        let names = [
            self.is_nsprof().then_some(OWN_NAME),
            declared(|it| &it.name),
            declared(|it| &it.attribute),
            in_pod.as_deref(),
            cgroups.service(),
            Some(program.name.as_str()).filter(|name| !name.is_empty()),
        ];
        labels.text(SERVICE_NAME, names.into_iter().flatten().next().unwrap_or(fallback));
    }
}

/// The sets of cgroups that are in use, and their Kubernetes names.
#[derive(Default)]
pub struct Placements {
    own: Vec<Membership>,
    by_text: HashMap<Box<[u8]>, Weak<Placement>>,
    nameless: Vec<Weak<Placement>>,
    retry: Backoff,
    is_listing: bool,
}

impl Placements {
    /// `own` are the profiler's cgroups.
    pub fn new(own: Vec<Membership>) -> Self {
        Self { own, ..Self::default() }
    }

    /// Earlier samples keep the labels that they were taken in.
    pub(super) fn update(&mut self, labels: &mut Rc<ProcessLabels>, sample: &Sample) {
        let placement =
            sample.description.as_ref().map(|description| self.placement(&description.cgroups));
        let has_moved = placement
            .as_ref()
            .zip(labels.placement.get())
            .is_some_and(|(now, before)| !Rc::ptr_eq(now, before));
        if has_moved || labels.cgroup_set != sample.cgroup_set {
            *labels = Rc::new(ProcessLabels {
                cgroup_set: sample.cgroup_set,
                placement: OnceCell::new(),
                ..ProcessLabels::clone(labels)
            });
        }
        if let Some(placement) = placement {
            labels.placement.get_or_init(|| placement);
        }
        if let Some(environment) =
            sample.description.as_ref().and_then(|description| description.environment.as_ref())
        {
            labels.service.get_or_init(|| declared_service(&environment.bytes));
        }
    }

    fn placement(&mut self, text: &[u8]) -> Rc<Placement> {
        if let Some(known) = self.by_text.get(text).and_then(Weak::upgrade) {
            return known;
        }
        if self.by_text.len() == self.by_text.capacity() {
            self.by_text.retain(|_, placement| placement.strong_count() > 0);
        }
        let placement = Rc::new(Placement {
            cgroups: CgroupLabels::of(&cgroup::memberships(text), &self.own),
            ..Placement::default()
        });
        self.by_text.insert(text.into(), Rc::downgrade(&placement));
        if placement.lacks_names() {
            self.nameless.push(Rc::downgrade(&placement));
            self.retry = Backoff::default();
        }
        placement
    }

    /// The kubelet writes a container's names only after it has started.
    pub fn due_request(&mut self, now: Time) -> Option<Request> {
        let is_due = !self.nameless.is_empty() && !self.is_listing && self.retry.take_turn(now);
        self.is_listing |= is_due;
        is_due.then_some(Request::ListPods)
    }

    pub fn is_listing(&self) -> bool {
        self.is_listing
    }

    /// `names` are by container id, or its beginning, and by pod UID.
    pub fn listed(&mut self, names: &std::collections::HashMap<String, PodName>) {
        self.is_listing = false;
        self.nameless.retain(|placement| {
            let Some(placement) = placement.upgrade() else { return false };
            let id = &placement.cgroups.container_id;
            if let Some(found) = (1..=id.len())
                .rev()
                .find_map(|length| names.get(id.get(..length)?))
                .or_else(|| names.get(&placement.cgroups.pod_uid))
            {
                placement.pod.replace(found.clone());
            }
            placement.lacks_names()
        });
    }
}
