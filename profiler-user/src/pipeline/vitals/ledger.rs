//! Remembers each running count, so that a window gets only what was added during it.

use std::rc::Rc;

use foldhash::HashMap;

use super::roll::{Member, Subject, Throttling};
use crate::model::{Census, Pid, ProcessReading, QuotaReading, ThreadReading, Time, limits};
use crate::pipeline::Task;

#[derive(Default)]
pub struct Ledger {
    /// When the recording began, and when the last census was taken.
    began: Time,
    since: Time,
    threads: Book<(u64, Time), u64>,
    processes: Book<Pid, Account>,
    cgroups: Book<u64, Throttle>,
    /// Readings for which there was no room.
    pub unread: u64,
}

#[derive(Default)]
struct Account {
    /// Of its threads, since it was last a member of a window.
    waited: u64,
    /// Present once it has been one: when it began.
    started: Option<Time>,
    subject: Option<Rc<Subject>>,
    ended: Option<Time>,
}

struct Throttle {
    counted: u64,
    latest: QuotaReading,
}

/// Each entry has the number of windows that have closed since its last use. It outlasts one census that
/// misses it, since a task that is exiting is in none, and its last reading comes later.
struct Book<K, V>(HashMap<K, (V, u8)>);

impl<K, V> Default for Book<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + std::hash::Hash, V> Book<K, V> {
    /// `None` if it is new and there is no room.
    fn entry(&mut self, key: K, new: impl FnOnce() -> V) -> Option<&mut V> {
        (self.0.len() < limits::COUNTED_TASKS || self.0.contains_key(&key)).then_some(())?;
        let (value, age) = self.0.entry(key).or_insert_with(|| (new(), 0));
        *age = 0;
        Some(value)
    }

    fn forget_unused(&mut self) {
        self.0.retain(|_, (_, age)| std::mem::replace(age, *age + 1) < 2);
        self.0.shrink_to(2 * self.0.len());
    }
}

impl Ledger {
    pub fn new(start: Time) -> Self {
        Self { began: start, since: start, ..Self::default() }
    }

    pub(super) fn read_all(&mut self, census: &Census, now: Time) {
        for thread in census.threads.iter().filter(|it| it.started <= now) {
            let unknown = self.uncounted_part(thread);
            match self.threads.entry((thread.task, thread.started), || unknown) {
                Some(counted) => {
                    let counted = std::mem::replace(counted, thread.waited);
                    self.add_wait(thread, counted);
                }
                None => self.unread += 1,
            }
        }
        census.processes.iter().flat_map(|it| &*it.quotas).for_each(|it| self.read_quota(it));
    }

    pub(super) fn end_thread(&mut self, thread: &ThreadReading) {
        let counted = self.threads.0.remove(&(thread.task, thread.started));
        self.add_wait(thread, counted.map_or(self.uncounted_part(thread), |it| it.0));
    }

    /// Of a thread that is new to us. If it is an old one, nobody knows when it waited.
    fn uncounted_part(&self, thread: &ThreadReading) -> u64 {
        if thread.started > self.since { 0 } else { thread.waited }
    }

    fn add_wait(&mut self, thread: &ThreadReading, counted: u64) {
        let waited @ 1.. = thread.waited.saturating_sub(counted) else { return };
        let Some(account) = self.processes.entry(thread.pid, Account::default) else {
            return self.unread += 1;
        };
        if account.ended.is_some_and(|ended| ended < thread.started) {
            *account = Account::default();
        }
        account.waited = account.waited.saturating_add(waited);
    }

    pub(super) fn read_quota(&mut self, &quota: &QuotaReading) {
        let new = || Throttle { counted: quota.throttled, latest: quota };
        match self.cgroups.entry(quota.cgroup, new) {
            Some(known) if known.latest.throttled <= quota.throttled => known.latest = quota,
            Some(_) => {}
            None => self.unread += 1,
        }
    }

    /// For a process whose end has been counted: how long its other threads have waited since.
    pub(super) fn take_afterthought(&mut self, reading: &ProcessReading) -> Option<u64> {
        let (account, _) = self.processes.0.get_mut(&reading.pid)?;
        (account.ended.is_some() && account.started == Some(reading.incarnation.started))
            .then(|| std::mem::take(&mut account.waited))
    }

    pub(super) fn member(&mut self, reading: &ProcessReading, task: Task) -> Option<Member> {
        let (started, mut unkept) = (reading.incarnation.started, Account::default());
        let account = match self.processes.entry(reading.pid, Account::default) {
            Some(account) => account,
            // A storm of forks must not hide an OOM kill.
            None if reading.ending.is_some() => &mut unkept,
            None => {
                self.unread += 1;
                return None;
            }
        };
        let is_new = account.started.replace(started) != Some(started) && started > self.began;
        let subject = account.subject.take().filter(|it| it.task == task);
        let subject = subject.unwrap_or_else(|| Rc::new(Subject::new(task)));
        account.ended = reading.ending.map(|_| reading.time);
        account.subject = account.ended.is_none().then(|| subject.clone());
        Some(Member::new(reading, subject, is_new, std::mem::take(&mut account.waited)))
    }

    /// Ends a window, and says how each cgroup was throttled in it.
    pub(super) fn turn_over(&mut self, now: Time) -> Throttling {
        self.since = now;
        self.threads.forget_unused();
        self.processes.forget_unused();
        self.cgroups.forget_unused();
        let part = |(&cgroup, (Throttle { counted, latest }, _)): (&u64, &mut (Throttle, u8))| {
            let throttled = latest.throttled - std::mem::replace(counted, latest.throttled);
            (cgroup, QuotaReading { throttled, ..*latest })
        };
        self.cgroups.0.iter_mut().map(part).collect()
    }
}
