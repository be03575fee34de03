//! The processes of one window, added up by their labels once those are known.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use foldhash::HashMap;

use super::lives::{Life, Lives};
use crate::model::{Pid, ProcessReading, QuotaReading, limits};
use crate::pipeline::task::Progress;
use crate::pipeline::window::Window;
use crate::pipeline::{Settings, Task};
use crate::profile::vitals::{Figures, Omitted, Service, ServiceLabels, Vitals};
use crate::profile::{SERVICE_NAME, is_fleeting};

/// So many ended processes wait for labels that may come late. Older ones go by those that they have.
const MOST_WAITING: usize = 1024;

/// By cgroup, with only the window's part of the time.
pub type Throttling = HashMap<u64, QuotaReading>;

#[derive(Default)]
pub struct Roll {
    living: Vec<Member>,
    ended: VecDeque<Member>,
    sums: Sums,
    /// Present once the window's census has been taken.
    pub(super) throttling: Option<Throttling>,
    pub(super) unread: u64,
}

/// One process's part in a window.
pub struct Member {
    subject: Rc<Subject>,
    life: Life,
    waited: u64,
    quotas: Rc<[QuotaReading]>,
}

/// A process's labels. Working them out for every window would cost more than the census.
pub struct Subject {
    pub task: Task,
    /// They are absent if `--where` rules them out.
    known: RefCell<Option<(Progress, Option<ServiceLabels>)>>,
}

#[derive(Clone, Default)]
struct Sums {
    rows: HashMap<ServiceLabels, Row>,
    lives: Lives,
    /// Processes whose labels found no room.
    unlabelled: u64,
}

#[derive(Clone, Default)]
struct Row {
    figures: Figures,
    cgroups: BTreeSet<u64>,
}

impl Subject {
    pub fn new(task: Task) -> Self {
        Self { task, known: RefCell::default() }
    }

    fn labels(&self, settings: &Settings) -> Option<ServiceLabels> {
        let (progress, mut known) = (self.task.progress_of_labels(), self.known.borrow_mut());
        known.take_if(|it| it.0 != progress);
        let work_out = || {
            let all = self.task.labels(settings);
            let keys = all.iter().map(|(key, _)| key).filter(|key| !is_fleeting(key));
            let is_wanted = settings.conditions.iter().all(|condition| condition.holds(&all));
            is_wanted.then(|| keys.map(|key| (key.clone(), all.get(key).into())).collect())
        };
        known.get_or_insert_with(|| (progress, work_out())).1.clone()
    }
}

impl Member {
    pub fn new(reading: &ProcessReading, subject: Rc<Subject>, is_new: bool, waited: u64) -> Self {
        Self { subject, life: Life::of(reading, is_new), waited, quotas: reading.quotas.clone() }
    }
}

impl Roll {
    pub(super) fn add(&mut self, member: Member, settings: &Settings) {
        if member.life.end.is_none() {
            return self.living.push(member);
        }
        if self.ended.len() == MOST_WAITING {
            self.ended.pop_front().inspect(|oldest| self.sums.add(oldest, settings));
        }
        self.ended.push_back(member);
    }

    /// To a process that has just ended.
    pub(super) fn add_wait(&mut self, pid: Pid, waited: u64) {
        if let Some(member) = self.ended.iter_mut().rfind(|it| it.life.pid == pid) {
            member.waited = member.waited.saturating_add(waited);
        }
    }

    /// A window without a census has none: its figures would be of the ended processes alone.
    pub fn vitals(&self, window: &Window, settings: &Settings) -> Vitals {
        let Some(throttling) = &self.throttling else { return Vitals::default() };
        let mut sums = self.sums.clone();
        self.ended.iter().chain(&self.living).for_each(|member| sums.add(member, settings));
        let Sums { rows, lives, unlabelled } = sums;
        let omitted = Omitted { readings: self.unread, labels: unlabelled, events: lives.omitted };
        let mut events = lives.events(|time| window.dated(time) / 1_000_000);
        let milliseconds = (window.end.since(window.start).as_secs_f64() * 1e3).round() as u64;

        // A service can have several sets of labels in one cgroup, whose time must count once in its sum.
        let (mut rows, mut counted) = (Vec::from_iter(&rows), BTreeSet::new());
        rows.sort_unstable_by_key(|&(labels, row)| (Reverse(row.figures.waited), labels));
        let services = rows.into_iter().map(|(labels, Row { figures, cgroups })| {
            let quotas = cgroups.iter().filter_map(|cgroup| throttling.get(cgroup));
            // Two quotas can hold a process back at once, so their times do not add up.
            let worst = quotas.max_by_key(|it| (it.throttled, Reverse(it.millicores)));
            let unclaimed =
                worst.filter(|it| counted.insert((it.cgroup, labels.get(SERVICE_NAME))));
            let figures = Figures {
                kib_milliseconds: figures.peak_kib.saturating_mul(milliseconds),
                throttled: unclaimed.map_or(0, |it| it.throttled),
                millicores: worst.map_or(0, |it| it.millicores),
                ..*figures
            };
            (labels.clone(), Service { figures, events: events.remove(labels).unwrap_or_default() })
        });
        Vitals::of_window(services, omitted)
    }
}

impl Sums {
    fn add(&mut self, Member { subject, life, waited, quotas }: &Member, settings: &Settings) {
        let Some(mut labels) = subject.labels(settings) else { return };
        if self.rows.len() >= limits::COUNTED_LABEL_SETS && !self.rows.contains_key(&labels) {
            (labels, self.unlabelled) = (ServiceLabels::default(), self.unlabelled + 1);
        }
        self.lives.add(&labels, life);
        let Row { figures, cgroups } = self.rows.entry(labels).or_default();
        figures.starts += u64::from(life.is_new);
        figures.waited = figures.waited.saturating_add(*waited);
        match life.end {
            None => figures.peak_kib += life.resident >> 10,
            Some((_, ending)) => {
                figures.ends += 1;
                figures.kills += u64::from(ending.signal != 0);
                figures.oom_kills += u64::from(ending.is_for_memory);
            }
        }
        // One set of labels has one cgroup, but for those in another hierarchy.
        if cgroups.len() < limits::QUOTAS_OF_A_SERVICE {
            cgroups.extend(quotas.iter().map(|it| it.cgroup));
        }
    }
}
