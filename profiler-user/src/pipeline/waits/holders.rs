//! Who held the lock that a thread waited for, and what it was doing meanwhile.
//!
//! A lock's waker is its last holder. While that one was itself waiting for a lock, its own waker had
//! it, and so on back to the start of the wait. A wait that has not ended has only what its lock records.

use std::rc::Rc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::parties::{Sampled, Session};
use super::signs::Marks;
use super::{Kinds, Link, Party};
use crate::model::{Blocked, EventKind, Pid, Time, WaitKind};
use crate::pipeline::moments::Taken;

/// Of the holders' moments, for one wait.
const MOST_STEPS: usize = 512;
/// If the holders' samples stand for less of the waiting than this, they may be a freak.
const LEAST_COVERED: f64 = 0.25;

struct Threads<'a, 'k> {
    kinds: &'k mut Kinds<'a>,
    moments: &'a [Taken],
    /// Indices into those, in the order of time.
    by_thread: Rc<HashMap<Pid, Vec<usize>>>,
}

/// The waits at one place that one process has ended, and estimates of what the holders did in them.
#[derive(Default)]
struct Queue {
    waits: Vec<usize>,
    doings: IndexMap<usize, (Sampled, f64), RandomState>,
}

pub(super) fn add(kinds: &mut Kinds, links: &mut [Link]) {
    let window = kinds.signs.window;
    let moments = &window.moments.as_slice()[..links.len()];
    let at_locks =
        (0..moments.len()).filter(|&it| kinds.is(moments[it].stack as usize, WaitKind::Lock));
    let at_locks = Vec::from_iter(at_locks);
    if at_locks.is_empty() {
        return;
    }
    let mut by_thread = HashMap::<_, Vec<_>>::default();
    for (index, moment) in moments.iter().enumerate() {
        if window.stack(moment.stack as usize).0.event != EventKind::Memory {
            by_thread.entry(moment.thread).or_default().push(index);
        }
    }
    by_thread.values_mut().for_each(|all| all.sort_by_key(|&index| moments[index].end));
    let mut threads = Threads { kinds, moments, by_thread: by_thread.into() };
    threads.add_last_holders(&at_locks, links);
    threads.add_owners(&window.others.blocked, links);
    threads.add_suspects(&window.others.sessions, links);
}

impl Threads<'_, '_> {
    fn is(&mut self, moment: usize, kind: WaitKind) -> bool {
        self.kinds.is(self.moments[moment].stack as usize, kind)
    }

    fn sampled(&self, moment: usize) -> Sampled {
        let Taken { thread, stack, time, .. } = self.moments[moment];
        Sampled { thread, stack: stack as usize, time }
    }

    /// The thread that ended a wait at a lock, unless it broke the wait off.
    fn releaser(&mut self, link: Link) -> Option<Sampled> {
        link.waker?.sampled().filter(|it| !self.kinds.signs.marks(it.stack).contains(Marks::SIGNAL))
    }

    /// Holders are sampled thinly, so one wait may have none of their samples. The waits of a queue
    /// share all that its holders were seen doing, in its proportions.
    fn add_last_holders(&mut self, at_locks: &[usize], links: &mut [Link]) {
        let (window, mut queues) = (self.kinds.signs.window, HashMap::<_, Queue>::default());
        for &wait in at_locks {
            let Some(waker) = self.releaser(links[wait]) else { continue };
            let key = (
                window.stack(self.moments[wait].stack as usize).1,
                window.stack(waker.stack).0.pid,
            );
            let queue = queues.entry(key).or_default();
            queue.waits.push(wait);
            self.look_back(wait, waker.thread, links, queue);
        }
        for Queue { waits, mut doings } in queues.into_values() {
            let weight = |wait: usize| self.moments[wait].weight as f64;
            let waited: f64 = waits.iter().map(|&wait| weight(wait)).sum();
            let seen: f64 = doings.values().map(|it| it.1).sum();
            if seen < LEAST_COVERED * waited {
                continue;
            }
            doings.sort_by(|_, one, _, other| other.1.total_cmp(&one.1));
            let (mut before, mut position, mut passed) = (0.0, 0, 0.0);
            for wait in waits {
                let middle = (before + weight(wait) / 2.0) * seen / waited;
                while position + 1 < doings.len() && passed + doings[position].1 < middle {
                    (passed, position) = (passed + doings[position].1, position + 1);
                }
                links[wait].holder = doings.get_index(position).map(|(_, it)| Party::Thread(it.0));
                before += weight(wait);
            }
        }
    }

    fn look_back(&mut self, wait: usize, mut holder: Pid, links: &[Link], queue: &mut Queue) {
        let (moments, by_thread, mut steps) = (self.moments, self.by_thread.clone(), 0);
        let (start, mut end) = (moments[wait].start(), moments[wait].end);
        'chain: while let Some(all) = by_thread.get(&holder) {
            for &index in all[..all.partition_point(|&it| moments[it].end <= end)].iter().rev() {
                let (moment, stack) = (&moments[index], moments[index].stack as usize);
                steps += 1;
                // A thread holds no lock while it waits for work.
                if moment.end <= start || steps > MOST_STEPS || self.kinds.is(stack, WaitKind::Work)
                {
                    return;
                }
                if self.kinds.is(stack, WaitKind::Lock) {
                    let Some(earlier) = self.releaser(links[index]) else { return };
                    (holder, end) = (earlier.thread, moment.end);
                    continue 'chain;
                }
                let within = match moment.length {
                    0 => moment.weight as f64,
                    _ => {
                        moment.end.since(start.max(moment.start())).as_nanos() as f64
                            * moment.stands_for()
                    }
                };
                let sampled = Sampled { thread: moment.thread, stack, time: moment.time };
                queue.doings.entry(stack).or_insert((sampled, 0.0)).1 +=
                    within * moments[wait].stands_for();
            }
            return;
        }
    }

    /// A thread's moments from its last, without its waits for a CPU.
    fn latest(&mut self, thread: Pid) -> impl Iterator<Item = usize> {
        let Self { by_thread, kinds, moments } = self;
        let all = by_thread.get(&thread).into_iter().flatten().rev().copied();
        all.filter(|&it| {
            let kind = kinds.of(moments[it].stack as usize).map(|it| it.kind);
            !matches!(kind, Some(WaitKind::Cpu | WaitKind::Quota))
        })
    }

    /// The waits at a lock that a thread has still not got. A JVM's waiter wakes now and then to look.
    fn unended(&mut self, thread: Pid, links: &[Link]) -> Vec<usize> {
        let mut waits = Vec::from_iter(self.latest(thread).take(MOST_STEPS));
        let window = self.kinds.signs.window;
        waits
            .retain(|&it| window.stack(self.moments[it].stack as usize).0.event == EventKind::Wait);
        let is_over = |&wait: &usize| {
            !self.is(wait, WaitKind::Lock) || matches!(links[wait].waker, Some(Party::Thread(_)))
        };
        waits.truncate(waits.iter().position(is_over).unwrap_or(waits.len()));
        waits
    }

    fn add_owners(&mut self, blocked: &[Blocked], links: &mut [Link]) {
        let mut owners = HashMap::default();
        for &Blocked { waiter, owner, is_mutex } in blocked {
            let waits = self.unended(waiter, links);
            let mut is_proven = |&wait: &usize| {
                let marks = self.kinds.signs.marks(self.moments[wait].stack as usize);
                !is_mutex || marks.contains(Marks::PTHREAD_MUTEX)
            };
            if waits.first().is_some_and(&mut is_proven) {
                owners.insert(waiter, (owner, waits));
            }
        }
        let next = |thread: &Pid| owners.get(thread).map(|it| it.0);
        for (waiter, (owner, waits)) in &owners {
            let mut chain =
                std::iter::successors(Some(*owner), next).take(MOST_STEPS.min(owners.len()));
            let deadlocked_with = next(owner).filter(|_| chain.any(|it| it == *waiter));
            let last = match owners.get(owner) {
                Some((_, its_waits)) => its_waits.first().copied(),
                None => self.latest(*owner).next(),
            };
            let Some(doing) = last.map(|it| self.sampled(it)) else { continue };
            let holder =
                deadlocked_with.map_or(Party::Thread(doing), |it| Party::Deadlocked(doing, it));
            waits.iter().for_each(|&wait| links[wait].holder = Some(holder));
        }
    }

    /// PostgreSQL's locks are in tables that we do not read. If just one session has been idle in its
    /// transaction for all of a wait, that is nearly always the holder.
    fn add_suspects(&mut self, sessions: &[Session], links: &mut [Link]) {
        let moments = self.moments;
        let began =
            |it: &Session| Time(moments[it.moment].end.0.saturating_sub(moments[it.moment].length));
        let idle = Vec::from_iter(sessions.iter().filter(|it| it.is_in_transaction));
        for waiter in sessions.iter().filter(|_| !idle.is_empty()) {
            let mut earlier =
                idle.iter().filter(|it| it.server == waiter.server && began(it) <= began(waiter));
            let Some(first) = earlier.next().map(|it| self.sampled(it.moment)) else { continue };
            let is_alone = earlier.all(|it| self.moments[it.moment].thread == first.thread);
            if is_alone && self.kinds.is(self.moments[waiter.moment].stack as usize, WaitKind::Lock)
            {
                links[waiter.moment].holder.get_or_insert(Party::Suspected(first));
            }
        }
    }
}
