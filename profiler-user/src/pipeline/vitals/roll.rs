//! The processes of one window, added up by their labels once those are known.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use foldhash::HashMap;

use super::lives::{Life, Lives};
use crate::model::{Pid, ProcessReading, QuotaReading, limits};
use crate::pipeline::window::Window;
use crate::pipeline::{Settings, Task};
use crate::profile::vitals::{History, Omitted, ServiceLabels, Stretch, Vitals};
use crate::profile::is_fleeting;

/// So many ended processes wait for labels that may come late. Older ones go by those that they have.
const MOST_WAITING: usize = 1024;
/// The row of the processes whose labels found no room.
const OTHERS: u64 = 0;

/// By cgroup, with only the window's part of the time.
pub type Throttling = HashMap<u64, QuotaReading>;

#[derive(Default)]
pub struct Roll {
    living: Vec<Member>,
    ended: VecDeque<Member>,
    sums: Sums,
    /// Present once the window's census has been taken.
    pub(super) throttling: Option<Throttling>,
    pub unread: u64,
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
    /// How far its labels had come, and their row, which is absent if `--where` rules them out.
    row: Cell<Option<(u16, Option<u64>)>>,
}

#[derive(Clone, Default)]
struct Sums {
    /// By a hash of their labels.
    rows: HashMap<u64, Row>,
    lives: Lives,
    /// Members of [`OTHERS`].
    unlabelled: u64,
}

#[derive(Clone, Default)]
struct Row {
    labels: ServiceLabels,
    figures: Stretch,
    cgroups: BTreeSet<u64>,
}

impl Subject {
    pub fn new(task: Task) -> Self {
        Self { task, row: Cell::new(None) }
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
        self.living.iter().chain(&self.ended).for_each(|member| sums.add(member, settings));
        let milliseconds = |time| window.dated(time) / 1_000_000;
        let start = milliseconds(window.start);
        let end = milliseconds(window.end).max(start + 1);
        let Sums { rows, lives, unlabelled } = sums;
        let omitted = Omitted { readings: self.unread, labels: unlabelled, events: lives.omitted };
        let mut events = lives.events(|row| &rows[&row].labels, milliseconds);
        let services = rows.into_iter().map(|(key, Row { labels, figures, cgroups })| {
            let limits = cgroups.iter().filter_map(|cgroup| throttling.get(cgroup));
            // Two limits can hold a process back at once, so their times do not add up.
            let worst = limits.max_by_key(|it| (it.throttled, Reverse(it.millicores)));
            let stretch = Stretch {
                start,
                end,
                kib_milliseconds: figures.peak_kib.saturating_mul(end.abs_diff(start)),
                throttled: worst.map_or(0, |it| it.throttled),
                millicores: worst.map_or(0, |it| it.millicores),
                ..figures
            };
            let events = events.remove(&key).unwrap_or_default();
            (labels, History { stretches: vec![stretch], events })
        });
        Vitals::of_window(services, omitted)
    }
}

impl Sums {
    fn add(&mut self, Member { subject, life, waited, quotas }: &Member, settings: &Settings) {
        let Some(key) = self.row_of(subject, settings) else { return };
        let Row { figures, cgroups, .. } = self.rows.entry(key).or_default();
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
        self.lives.add(key, life);
    }

    fn row_of(&mut self, subject: &Subject, settings: &Settings) -> Option<u64> {
        let progress = subject.task.progress_of_labels();
        if let Some((_, row)) = subject.row.get().filter(|it| it.0 == progress)
            && row.is_none_or(|row| self.rows.contains_key(&row))
        {
            return row;
        }
        let all = subject.task.labels(settings);
        if !settings.conditions.iter().all(|condition| condition.holds(&all)) {
            subject.row.set(Some((progress, None)));
            return None;
        }
        let keys = all.iter().map(|(key, _)| key).filter(|key| !is_fleeting(key));
        let labels: ServiceLabels = keys.map(|key| (key.clone(), all.get(key).into())).collect();
        let row = BuildHasherDefault::<DefaultHasher>::default().hash_one(&labels);
        subject.row.set(Some((progress, Some(row))));
        if self.rows.len() >= limits::COUNTED_LABEL_SETS && !self.rows.contains_key(&row) {
            self.unlabelled += 1;
            return Some(OTHERS);
        }
        self.rows.entry(row).or_insert_with(|| Row { labels, ..Row::default() });
        Some(row)
    }
}
