//! The runtimes of all processes: their queries, their share of the time, and their memory.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use super::{Outbox, Request};
use crate::model::{Pid, Ticket, Time, Unnamed, limits};
use crate::runtimes::{Answer, Due, Instance, News};

/// Names of this many bytes take too long to drop in one go.
const LARGE: usize = 4 << 20;

#[derive(Default)]
pub struct Instances {
    outbox: Outbox,
    /// An instance stays here until it has asked its last.
    active: Vec<(Pid, Rc<dyn Instance>)>,
    asking: HashMap<Ticket, Rc<dyn Instance>>,
    /// The instances with work to do take turns.
    busy: VecDeque<Rc<dyn Instance>>,
    /// Large ones that have ended, until no window needs their names.
    ended: Vec<Rc<dyn Instance>>,
    /// When one last asked about code that was new to it.
    pub met_new_code: Time,
}

impl Instances {
    pub(super) fn new(outbox: Outbox) -> Self {
        Self { outbox, ..Self::default() }
    }

    pub(super) fn add(&mut self, pid: Pid, instance: Rc<dyn Instance>) {
        self.active.push((pid, instance));
    }

    fn all(&self) -> impl Iterator<Item = &Rc<dyn Instance>> {
        self.active.iter().map(|(_, instance)| instance)
    }

    /// Sends the queries that are due, and drops the instances that are done.
    pub fn advance(&mut self, now: Time) {
        self.active.retain(|(pid, instance)| {
            let Due { query, is_of_new_code, attachment, is_done } = instance.advance(now);
            self.outbox.send(attachment.map(|it| Request::Attach(*pid, it)));
            if let Some(query) = query {
                let ticket = self.outbox.ask(|it| Request::ReadRuntime(it, *pid, Box::new(query)));
                self.asking.insert(ticket, instance.clone());
            }
            if is_of_new_code {
                self.met_new_code = now;
            }
            if is_done && instance.bytes() >= LARGE {
                self.ended.push(instance.clone());
            }
            !is_done
        });
        let unused = self.ended.extract_if(.., |instance| Rc::strong_count(instance) == 1);
        self.busy.extend(unused.inspect(|instance| instance.shrink(0)));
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
        self.all().for_each(|instance| instance.tell(News::WindowCloses(now)));
    }

    pub fn answered(&mut self, ticket: Ticket, answer: Result<Answer, Unnamed>) {
        let Some(instance) = self.asking.remove(&ticket) else { return };
        instance.tell(News::Answer(answer));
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
            instance.tell(News::ForgetBefore(time));
            if instance.has_work() && !is_queued {
                self.busy.push_back(instance.clone());
            }
        }
    }
}
