//! Shares workers out so that no job waits long for another.

use std::cell::{Cell, RefCell};
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, sleep, timeout};

use super::failure::{Failure, Tries};
use super::jobs::{AnyJob, Job};
use super::wire::Message;
use super::worker::Worker;
use crate::model::{Budget, Handle, Unnamed};

/// Started as soon as there is work for them. More are added only when these are held up.
const USUAL_WORKERS: usize = 2;
const HELD_UP: Duration = Duration::from_millis(15);
/// Workers that were killed and have not died, because a filesystem has them.
const MOST_STUCK: usize = 64;
/// A queue that stalled refuses jobs for this long, and until its worker has died.
const QUARANTINE: Duration = Duration::from_secs(10);
/// Retiring a worker gives its heap back.
const IDLE_LIFE: Duration = Duration::from_secs(15);
const LONGEST_LIFE: Duration = Duration::from_secs(300);
/// Deaths after this many are logged only now and then.
const ALL_LOGGED: u64 = 10;
const LOG_EVERY: Duration = Duration::from_secs(60);
/// How long a job that opens files waits for others to be closed. With no job under way, only
/// the pipeline can still let some go, and it soon does.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(1);
/// A reply of this many bytes takes long enough to decode that the rings would have to wait.
const LARGE_REPLY: usize = 4 << 20;

/// Jobs that would wait for the same thing go one at a time, so that they tie up one worker.
struct JobQueue {
    turn: Semaphore,
    stalled: Cell<bool>,
}

#[derive(Default)]
pub struct Pool {
    budget: Budget,
    /// Held by the one job that has more than the usual heap.
    large_job: tokio::sync::Mutex<()>,
    idle: RefCell<Vec<Worker>>,
    busy: Cell<usize>,
    stuck: Cell<usize>,
    deaths: Cell<u64>,
    last_logged: Cell<Option<Instant>>,
    freed: Notify,
    last_handed_out: Cell<Option<Instant>>,
    queues: RefCell<HashMap<u64, Rc<JobQueue>>>,
}

impl Pool {
    pub fn within(budget: Budget) -> Self {
        Self { budget, ..Self::default() }
    }

    /// Starts a worker ahead of need: the first process to be profiled may not live long.
    pub fn warm_up(&self) -> std::io::Result<()> {
        self.idle.borrow_mut().push(Worker::spawn()?);
        Ok(())
    }

    pub async fn run<J: Job>(
        self: &Rc<Self>,
        queue: impl Hash,
        job: J,
    ) -> Result<J::Output, Unnamed> {
        self.run_unless(queue, job, |_| None::<std::convert::Infallible>)
            .await
            .unwrap_or_else(|never| match never {})
    }

    /// When the job's turn comes, `known` may give its result, which is returned as the error.
    pub async fn run_unless<J: Job, T>(
        self: &Rc<Self>,
        queue: impl Hash,
        job: J,
        known: impl FnOnce(&J) -> Option<T>,
    ) -> Result<Result<J::Output, Unnamed>, T> {
        let queue = self.queue((std::any::TypeId::of::<J>(), queue));
        let _turn = queue.turn.acquire().await;
        let began = Instant::now();
        let patience = || if self.is_busy() { LONGEST_SHORTAGE } else { LONGEST_SHORTAGE / 4 };
        while J::OPENS_FILES && Handle::are_short() && began.elapsed() < patience() {
            sleep(HELD_UP / 5).await;
        }
        match known(&job) {
            Some(result) => Err(result),
            None if queue.stalled.get() => Ok(Err(Unnamed::Stalled)),
            None => Ok(self.call(&queue, job).await),
        }
    }

    fn queue(&self, key: impl Hash) -> Rc<JobQueue> {
        let mut queues = self.queues.borrow_mut();
        if queues.len() == queues.capacity() {
            queues.retain(|_, queue| Rc::strong_count(queue) > 1);
        }
        let key = queues.hasher().hash_one(key);
        queues
            .entry(key)
            .or_insert_with(|| {
                Rc::new(JobQueue { turn: Semaphore::new(1), stalled: Cell::new(false) })
            })
            .clone()
    }

    /// A job whose worker dies goes to another: the fault may well not be the job's. One that needs
    /// more than the usual heap waits for its turn at the large one.
    async fn call<J: Job>(
        self: &Rc<Self>,
        queue: &Rc<JobQueue>,
        job: J,
    ) -> Result<J::Output, Unnamed> {
        let Budget { worker_heap, large_job_heap, reply: most_bytes, .. } = self.budget;
        let (job, mut tries, mut large_job): (AnyJob, _, _) = (job.into(), Tries::default(), None);
        loop {
            let heap = if large_job.is_some() { large_job_heap } else { worker_heap };
            let request = Message::encode(&(heap, &job))?;
            let mut worker = self.take().await?;
            let reply = worker.call(&request, most_bytes).await;
            self.busy.update(|busy| busy - 1);
            self.freed.notify_one();
            let result = match reply {
                Ok(reply) => {
                    match large_job {
                        // Its allocator would keep some of that heap.
                        Some(_) => worker.end().await,
                        None => self.idle.borrow_mut().push(worker),
                    }
                    decode::<J>(reply).await
                }
                Err(failure) if self.budget.is_limited() && failure.is_abort() => {
                    Err(Unnamed::OverBudget)
                }
                Err(failure) => {
                    sleep(self.give_up_on::<J>(worker, failure, queue, &mut tries)?).await;
                    continue;
                }
            };
            if !matches!(result, Err(Unnamed::OverBudget)) || heap >= large_job_heap {
                return result;
            }
            log::debug!("a worker needs more than {heap} bytes for {}", J::DOING);
            large_job = Some(self.large_job.lock().await);
        }
    }

    /// Returns how long to pause before the job is tried again, or why it is not.
    fn give_up_on<J: Job>(
        self: &Rc<Self>,
        worker: Worker,
        failure: Failure,
        queue: &Rc<JobQueue>,
        tries: &mut Tries,
    ) -> Result<Duration, Unnamed> {
        let pause = tries.after(failure);
        let sequel = pause.map_or_else(
            |reason| format!("the job has failed ({})", reason.code()),
            |_| "trying again".into(),
        );
        self.report(failure, format_args!("{}; {sequel}", J::DOING));
        queue.stalled.set(failure == Failure::Refused(Unnamed::Stalled));
        let quarantined = queue.stalled.get().then(|| queue.clone());
        tokio::task::spawn_local(self.clone().abandon(worker, quarantined));
        pause
    }

    /// A profiled process may be able to crash workers at will, and must not fill the log so.
    fn report(&self, failure: Failure, doing: std::fmt::Arguments) {
        let is_death = !matches!(failure, Failure::Refused(_));
        self.deaths.update(|deaths| deaths + u64::from(is_death));
        let is_due = self.deaths.get() <= ALL_LOGGED
            || self.last_logged.get().is_none_or(|last| last.elapsed() >= LOG_EVERY);
        if is_death && is_due {
            self.last_logged.set(Some(Instant::now()));
            log::warn!("a worker {failure} while {doing} ({} lost so far)", self.deaths.get());
        } else {
            log::debug!("a worker {failure} while {doing}");
        }
    }

    /// Workers that ended without our doing.
    pub fn deaths(&self) -> u64 {
        self.deaths.get()
    }

    fn is_alive(&self, worker: &mut Worker) -> bool {
        worker.death().inspect(|&death| self.report(death, format_args!("idle"))).is_none()
    }

    async fn abandon(self: Rc<Self>, worker: Worker, quarantined: Option<Rc<JobQueue>>) {
        self.stuck.update(|stuck| stuck + 1);
        worker.end().await;
        self.stuck.update(|stuck| stuck - 1);
        if let Some(queue) = quarantined {
            sleep(QUARANTINE).await;
            queue.stalled.set(false);
        }
    }

    async fn take(&self) -> Result<Worker, Unnamed> {
        let worker = loop {
            if let Some(worker) = std::iter::from_fn(|| self.idle.borrow_mut().pop())
                .find_map(|mut worker| self.is_alive(&mut worker).then_some(worker))
            {
                break worker;
            }
            let room = self.budget.living_workers.saturating_sub(self.stuck.get());
            if self.stuck.get() >= MOST_STUCK || room == 0 {
                return Err(Unnamed::Stalled);
            }
            let held_up = self.last_handed_out.get().is_none_or(|last| last.elapsed() >= HELD_UP);
            if self.busy.get() < room.min(if held_up { self.budget.workers } else { USUAL_WORKERS })
            {
                match Worker::spawn() {
                    Ok(worker) => break worker,
                    Err(_) if self.busy.get() == 0 => return Err(Unnamed::Overloaded),
                    Err(error) => log::debug!("cannot start another worker: {error}"),
                }
            }
            timeout(HELD_UP, self.freed.notified()).await.ok();
        };
        self.busy.update(|busy| busy + 1);
        self.last_handed_out.set(Some(Instant::now()));
        Ok(worker)
    }

    pub fn is_busy(&self) -> bool {
        self.busy.get() > 0
    }

    /// Ends the workers that have been idle for long, or are old, but keeps one ready.
    pub fn retire(&self) {
        let mut idle = self.idle.borrow_mut();
        idle.retain_mut(|worker| self.is_alive(worker));
        let spare = idle.len().saturating_sub(1);
        let mut position = 0..;
        let done = |worker: &mut Worker| {
            let is_spare = position.next().is_some_and(|position| position < spare);
            (is_spare && worker.last_used.elapsed() > IDLE_LIFE)
                || worker.started.elapsed() > LONGEST_LIFE
        };
        for worker in idle.extract_if(.., done) {
            tokio::task::spawn_local(worker.end());
        }
    }

    /// Waits for the idle workers to end, so that their CPU time counts as ours.
    pub async fn shut_down(&self) {
        for worker in self.idle.take() {
            timeout(Duration::from_millis(200), worker.end()).await.ok();
        }
    }
}

async fn decode<J: Job>(reply: Message) -> Result<J::Output, Unnamed> {
    let is_large = reply.body.len() >= LARGE_REPLY;
    let decode = move || reply.decode::<Result<J::Output, Unnamed>>().ok();
    let result =
        if is_large { tokio::task::spawn_blocking(decode).await.ok().flatten() } else { decode() };
    result.unwrap_or(Err(Unnamed::Overloaded))
}
