//! The runtimes of all processes: their queries, their share of the time, and their memory.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;

use super::{Outbox, Request};
use crate::model::{Pid, Ticket, Time, Unnamed, limits};
use crate::runtimes::{Answer, Instance};

/// Names of this many bytes take too long to drop in one go.
const LARGE: usize = 4 << 20;
/// A runtime that has kept its code for this long will hardly lose any before the next round.
const SETTLING: Duration = Duration::from_secs(20);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(500);
/// How long after a query of one that is not settled the next is expected.
const RESTLESS: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Instances {
    outbox: Outbox,
    /// Until each has asked its last.
    active: Vec<(Pid, Rc<dyn Instance>)>,
    asking: HashMap<Ticket, Rc<dyn Instance>>,
    /// Those with work to do. They take turns.
    busy: VecDeque<Rc<dyn Instance>>,
    /// Large ones that have ended, until no window needs their names.
    ended: Vec<Rc<dyn Instance>>,
    /// When one that is not settled last asked about code that was new to it.
    pub met_new_code: Time,
    /// Whether settled ones ask together, in rounds. A wake-up costs more than most readings.
    has_rounds: bool,
    next_round: Time,
    /// Until then, one that is not settled may have samples whose code will soon be gone.
    watchful_until: Time,
    has_newcomer: bool,
}

impl Instances {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self { outbox, ..Self::default() }
    }

    pub(super) fn add(&mut self, pid: Pid, instance: Rc<dyn Instance>) {
        self.active.push((pid, instance));
        self.has_newcomer = true;
    }

    pub fn read_in_rounds(&mut self, start: Time) {
        (self.has_rounds, self.watchful_until) = (true, start + SETTLING);
    }

    pub fn next_round_if_settled(&self, now: Time) -> Option<Time> {
        (self.has_rounds && !self.has_newcomer && now >= self.watchful_until)
            .then_some(self.next_round)
    }

    fn all(&self) -> impl Iterator<Item = &Rc<dyn Instance>> {
        self.active.iter().map(|(_, instance)| instance)
    }

    /// Sends the queries that are due, and drops the instances that are done.
    pub fn advance(&mut self, now: Time) {
        let is_round = now >= self.next_round;
        if is_round {
            self.next_round = now + BETWEEN_ROUNDS;
        }
        if std::mem::take(&mut self.has_newcomer) {
            self.watchful_until = now + SETTLING;
        }
        let long_ago = Time(now.0.saturating_sub(SETTLING.as_nanos() as u64));
        self.active.retain(|(pid, instance)| {
            self.outbox.send(instance.take_attachment().map(|it| Request::Attach(*pid, Some(it))));
            let is_settled = self.has_rounds && instance.is_settled(long_ago);
            if (is_round || !is_settled)
                && let Some(query) = instance.due_query(now)
            {
                if !is_settled {
                    self.watchful_until = self.watchful_until.max(now + RESTLESS);
                }
                if query.is_of_new_code() && !is_settled {
                    self.met_new_code = now;
                }
                let ticket = self.outbox.ask(|it| Request::ReadRuntime(it, *pid, Box::new(query)));
                self.asking.insert(ticket, instance.clone());
            }
            let is_done = instance.let_go_if_done(now);
            if is_done && instance.bytes() >= LARGE {
                self.ended.push(instance.clone());
            }
            !is_done
        });
        let unused = self.ended.extract_if(.., |instance| Rc::strong_count(instance) == 1);
        self.busy.extend(unused.inspect(|instance| instance.shrink(0)));
    }

    /// Has the next round begin now.
    pub fn hurry(&mut self) {
        self.next_round = Time(0);
    }

    pub fn has_work(&self) -> bool {
        !self.busy.is_empty()
    }

    /// Does a slice of one instance's work, and says whether samples that wait for it can go on.
    pub fn work(&mut self) -> bool {
        self.busy.pop_front().is_some_and(|instance| self.work_on(instance))
    }

    fn work_on(&mut self, instance: Rc<dyn Instance>) -> bool {
        let is_complete = instance.work();
        if instance.has_work() && !self.busy.iter().any(|queued| Rc::ptr_eq(queued, &instance)) {
            self.busy.push_back(instance);
        }
        is_complete
    }

    fn halve(&mut self, instance: Rc<dyn Instance>) {
        instance.shrink(instance.bytes().div_ceil(2).max(1));
        self.work_on(instance);
    }

    /// For a window that closes.
    pub fn catch_up(&mut self, now: Time) {
        self.hurry();
        self.all().for_each(|instance| instance.catch_up(now));
    }

    pub fn answered(&mut self, ticket: Ticket, answer: Result<Answer, Unnamed>) {
        let Some(instance) = self.asking.remove(&ticket) else { return };
        instance.answered(answer);
        // A deep stack can take several readings, one after another.
        self.hurry();
        self.work_on(instance);
        if self.all().map(|it| it.bytes()).sum::<usize>() > limits::ALL_JIT_BYTES
            && let Some(largest) = self.all().max_by_key(|it| it.bytes()).cloned()
        {
            self.halve(largest);
        }
    }

    /// Halves the largest instances' names until `wanted` bytes will be freed or only `floor` will
    /// be left. Returns those bytes and the number of instances.
    pub fn shed(&mut self, wanted: usize, floor: usize) -> (usize, u64) {
        let mut largest_first: Vec<_> = self.all().chain(&self.ended).cloned().collect();
        largest_first.sort_by_key(|it| std::cmp::Reverse(it.bytes()));
        let total: usize = largest_first.iter().map(|it| it.bytes()).sum();
        let (mut freed, mut halved) = (0, 0);
        for instance in largest_first {
            if freed >= wanted.min(total.saturating_sub(floor)) {
                break;
            }
            (freed, halved) = (freed + instance.bytes().div_ceil(2), halved + 1);
            self.halve(instance);
        }
        (freed, halved)
    }

    pub fn forget_before(&mut self, time: Time) {
        for (_, instance) in &self.active {
            let is_queued = instance.has_work();
            instance.forget_before(time);
            if instance.has_work() && !is_queued {
                self.busy.push_back(instance.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    struct Counting {
        first_sampled: Time,
        turns: Cell<u32>,
    }

    impl Instance for Counting {
        fn module(&self) -> &'static str {
            ""
        }

        fn due_query(&self, _: Time) -> Option<crate::runtimes::Query> {
            self.turns.update(|turns| turns + 1);
            None
        }

        fn is_settled(&self, time: Time) -> bool {
            self.first_sampled < time
        }

        fn let_go_if_done(&self, _: Time) -> bool {
            false
        }
    }

    /// In a second of ten ticks, of which one may close a window.
    #[test]
    fn only_settled_runtimes_wait_for_a_round() {
        let start = Time(0) + 2 * SETTLING;
        let turns = |has_rounds, closing_tick| {
            let mut instances = Instances { has_rounds, ..Instances::default() };
            let old_and_new = [Time(1), start]
                .map(|first_sampled| Rc::new(Counting { first_sampled, turns: Cell::new(0) }));
            old_and_new.iter().for_each(|it| instances.add(Pid(1), it.clone()));
            for tick in 0..10 {
                let now = start + tick * Duration::from_millis(100);
                if closing_tick == Some(tick) {
                    instances.catch_up(now);
                }
                instances.advance(now);
            }
            old_and_new.map(|it| it.turns.get())
        };
        assert_eq!(turns(false, None), [10, 10]);
        assert_eq!(turns(true, None), [2, 10]);
        assert_eq!(turns(true, Some(2)), [3, 10]);
    }

    #[test]
    fn a_new_runtime_is_watched_for_a_while() {
        let (mut instances, start) = (Instances::default(), Time(0) + SETTLING);
        instances.read_in_rounds(Time(0));
        instances.advance(start);
        assert_eq!(instances.next_round_if_settled(start), Some(start + BETWEEN_ROUNDS));
        instances.add(Pid(1), Rc::new(Counting { first_sampled: start, turns: Cell::new(0) }));
        instances.advance(start);
        assert_eq!(instances.next_round_if_settled(start + SETTLING / 2), None);
        assert!(instances.next_round_if_settled(start + SETTLING).is_some());
    }
}
