//! A running profiler: drains the kernel's rings into the pipeline, and has its requests served.

mod alarm;
mod attention;
mod debuginfod;
mod descriptors;
pub mod inspect;
mod parked;
mod pressure;
pub mod replay;
mod services;
mod target;
mod unpacked;

use std::os::fd::{OwnedFd, RawFd};
use std::rc::Rc;
use std::time::Duration;

use alarm::Alarm;
use anyhow::{Result, ensure};
use attention::Attention;
pub use debuginfod::{Debuginfod, Servers};
use descriptors::Descriptors;
use foldhash::HashMap;
use pressure::Pressure;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;
use services::Services;
pub use services::SymbolSources;
pub use target::Target;
use tokio::io::unix::AsyncFd;
use tokio::sync::mpsc;

use crate::doctor::{self, Machine, Status};
use crate::kernel::{self, Features, Marks, ParkedThread, Sampler, Scope, privileges};
use crate::model::{
    Address, Budget, Census, Death, EventKind, Handle, Input, Pid, Reading, Shed, Time,
};
use crate::pipeline::{self, Finished, Pipeline, Progress};
use crate::process::{Reply, Request};
use crate::profile::{Labels, Matcher, Rule};

/// Samples wake nobody; they are collected this often.
const TICK: Duration = Duration::from_millis(100);
const QUICK_TICK: Duration = Duration::from_millis(20);
/// Each record wakes us, and an exec writes several. A pause lets them gather.
const GATHER: Duration = Duration::from_millis(2);
/// How long the last window, which has no next one to catch up in, waits for downloads.
const LAST_DOWNLOADS: Duration = Duration::from_millis(1500);
/// How long a window stays open past its time, for the stacks of its parked threads.
const PARKED_PATIENCE: Duration = Duration::from_secs(1);
/// Of the deaths that are kept. Scripts end their own children by the thousand.
const MOST_DEATHS: usize = 4096;
const HOUSEKEEPING: Duration = Duration::from_secs(1);

pub struct Config {
    pub target: Target,
    /// The first is the one that is shown.
    pub events: Vec<EventKind>,
    pub period: Duration,
    pub conditions: Vec<Matcher>,
    pub symbols: SymbolSources,
    /// For every sample, besides `node`.
    pub labels: Labels,
    pub rules: Vec<Rule>,
    /// Bytes for the profiler, its other processes and its kernel maps together.
    pub most_memory: Option<u64>,
    /// How many the caller will open while the session runs.
    pub reserved_descriptors: usize,
    /// Someone waits for the result, and wants to know of single threads, and of targets that are killed.
    pub is_attended: bool,
    /// Whether each sample's time is kept.
    pub keeps_moments: bool,
}

pub struct Session {
    /// Gone once the last sample is in, to make room for naming.
    sampler: Option<Sampler>,
    pipeline: Pipeline,
    services: Rc<Services>,
    replies: mpsc::UnboundedReceiver<Reply>,
    arrived: Vec<Reply>,
    rings: AsyncFd<OwnedFd>,
    alarm: Alarm,
    /// Every event up to this time is in the pipeline.
    drained: Time,
    more_to_drain: bool,
    /// When the rings last woke us with few records.
    trickle: Time,
    /// Absent when someone waits for the result, and names matter more than cost.
    attention: Option<Attention>,
    quick_tick: Duration,
    kept_house: Time,
    pressure: Pressure,
    has_waits: bool,
    /// By process, the jobs that are reading its parked threads.
    parked_jobs: HashMap<Pid, usize>,
    /// The threads of the last listing that may be at a lock, until their locks' owners are asked for.
    at_locks: Vec<(ParkedThread, Option<Address>)>,
    lock_jobs: usize,
    /// Absent unless someone waits for the result.
    deaths: Option<Vec<Death>>,
    pub budget: Budget,
    /// As it was before we raised it, for a command to inherit.
    pub open_files_limit: Rlimit,
}

impl Session {
    /// Must run inside a `LocalSet`. Sampling has begun when it returns.
    pub fn start(config: Config) -> Result<Self> {
        let machine = Machine::inspect();
        let checks = doctor::preflight(&machine);
        let with = |status| checks.iter().filter(move |check| check.status == status);
        let failures: Vec<_> = with(Status::Fail)
            .map(|check| format!("{}{}", check.detail, check.remedy.clone().unwrap_or_default()))
            .collect();
        ensure!(failures.is_empty(), "{}", failures.join("\nand "));
        let session = Self::start_unchecked(config, &machine)?;
        with(Status::Warn).for_each(|check| log::warn!("{}", check.detail));
        Ok(session)
    }

    /// As [`Self::start`], for a caller that has made the checks itself.
    pub fn start_unchecked(config: Config, machine: &Machine) -> Result<Self> {
        let explain = |failure| doctor::diagnose(machine, failure);
        let open_files_limit = getrlimit(Resource::Nofile);
        setrlimit(
            Resource::Nofile,
            Rlimit { current: open_files_limit.maximum, ..open_files_limit },
        )?;
        let events = config.events.clone();
        let has_waits = events.contains(&EventKind::Wait);
        let mut sampler = Sampler::open(
            &Scope { events, has_vitals: true, ..config.target.scope() },
            config.period,
            config.most_memory.unwrap_or(u64::MAX),
        )
        .map_err(explain)?;
        let budget = config.most_memory.map_or_else(Budget::default, |most| budget(most, &sampler));
        let older = config.target.enrol(sampler.marks());

        let Descriptors { workers, handles } = Descriptors::share_out(&config)?;
        let budget = Budget { living_workers: workers, ..budget };
        Handle::set_limit(handles);
        let (sender, replies) = mpsc::unbounded_channel();
        let services =
            Services::new(config.symbols, handles, budget, sampler.take_namer(), sender)?;
        let settings = pipeline::Settings {
            events: config.events,
            period: config.period,
            has_tids: config.is_attended,
            // A wait's count, length and waker all go by its moment.
            keeps_moments: config.keeps_moments || has_waits,
            labels: with_node(config.labels),
            rules: config.rules,
            conditions: config.conditions,
            own_cgroups: crate::capture::own_cgroups(),
            launcher: config.target.has_command.then(Pid::own),
            // A file can take a second descriptor for its copy or debug file, and more in transit.
            most_held_files: handles / 4,
            budget,
            clock: Some(kernel::now),
        };
        let start = kernel::now();
        sampler.start().map_err(explain)?;
        services.survey(older);
        let mut pipeline = Pipeline::new(settings, start, kernel::wall_clock(start));
        census(&mut sampler).inspect(|census| pipeline.begin_vitals(census));
        Ok(Self {
            rings: kernel::sys::awaitable(sampler.readiness().try_clone_to_owned()?)?,
            sampler: Some(sampler),
            pipeline,
            services,
            replies,
            arrived: Vec::new(),
            alarm: Alarm::new()?,
            drained: start,
            more_to_drain: false,
            trickle: Time(0),
            attention: (!config.is_attended).then(Attention::default),
            quick_tick: if config.is_attended { QUICK_TICK } else { QUICK_TICK.max(config.period) },
            kept_house: start,
            pressure: Pressure::new(budget),
            has_waits,
            parked_jobs: HashMap::default(),
            at_locks: Vec::new(),
            lock_jobs: 0,
            deaths: config.is_attended.then(Vec::new),
            budget,
            open_files_limit,
        })
    }

    /// Gives up every capability but those that sampling goes on needing, and `also`.
    pub fn reduce_privileges(&self, mut also: CapabilitySet) {
        let iterates = self.has_waits || self.sampler.as_ref().is_some_and(Sampler::has_vitals);
        if iterates && Features::detect().iterating_needs_privilege() {
            also |= CapabilitySet::BPF;
        }
        // At this level, Debian's kernels want CAP_SYS_ADMIN for the events of a returning CPU.
        let is_paranoid = doctor::sysctl("perf_event_paranoid").is_some_and(|level| level > 2);
        let hotplug = if is_paranoid {
            privileges::HOTPLUG | CapabilitySet::SYS_ADMIN
        } else {
            privileges::HOTPLUG
        };
        privileges::keep_only(privileges::READING | hotplug | also);
    }

    pub fn marks(&self) -> Option<&Marks> {
        self.sampler.as_ref()?.marks()
    }

    /// They are closed when sampling stops.
    pub fn program_descriptors(&self) -> Vec<RawFd> {
        self.sampler.iter().flat_map(Sampler::program_descriptors).collect()
    }

    pub fn progress(&self) -> Progress {
        self.pipeline.progress()
    }

    pub fn worker_deaths(&self) -> u64 {
        self.services.pool.deaths()
    }

    pub fn has_waiting_samples(&self) -> bool {
        self.pipeline.has_waiting_samples()
    }

    /// Waits until there is something to do, and does it. Safe to cancel.
    pub async fn step(&mut self) {
        let since_trickle = kernel::now().since(self.trickle);
        let mut by_rings = false;
        if self.more_to_drain {
            tokio::task::yield_now().await;
        } else {
            let due = self.drained + self.tick();
            tokio::select! {
                () = self.alarm.sleep_until(due) => {}
                _ = self.replies.recv_many(&mut self.arrived, usize::MAX) => {}
                Ok(mut ready) = self.rings.readable() => {
                    ready.clear_ready();
                    by_rings = true;
                }
            }
        }
        if by_rings && !self.services.pool.is_busy() && since_trickle < GATHER {
            // Not tokio's sleep: that would still wake for each record.
            std::thread::sleep(GATHER.saturating_sub(kernel::now().since(self.trickle)));
        }
        let records = self.work();
        if let Some((attention, sampler)) = self.attention.as_mut().zip(self.sampler.as_mut()) {
            sampler.listen_to_records(attention.listens(self.drained, records, by_rings));
        }
        self.trickle = if by_rings && (1..200).contains(&records) { self.drained } else { Time(0) };
    }

    /// Each wake-up finds the processor's caches cold, so few large drains cost less than many small.
    fn tick(&self) -> Duration {
        let usual = if self.pipeline.is_meeting_new_code() { self.quick_tick } else { TICK };
        let longest = self.attention.as_ref().map_or(TICK, |it| it.longest_wait(self.drained));
        usual.min(longest).min(TICK)
    }

    /// Samples until `event` comes.
    pub async fn run_until<T>(&mut self, event: impl Future<Output = T>) -> T {
        let mut event = std::pin::pin!(event);
        loop {
            tokio::select! {
                biased;
                result = &mut event => return result,
                () = self.step() => {}
            }
        }
    }

    /// Returns how many records there were.
    fn work(&mut self) -> usize {
        self.arrived.extend(std::iter::from_fn(|| self.replies.try_recv().ok()));
        let mut records = 0;
        let began = kernel::now();
        self.drained = began;
        if let Some(sampler) = &mut self.sampler {
            self.drained = sampler.drain(|event| {
                if let Input::Record(time, record) = &event {
                    records += 1;
                    self.attention.iter_mut().for_each(|attention| attention.note(*time, record));
                }
                if let Input::Reading(Reading::ProcessEnded(_, process)) = event
                    && let Some((deaths, death)) = self.deaths.as_mut().zip(process.death())
                {
                    note_death(deaths, death);
                }
                self.pipeline.push(event);
            });
            self.pipeline.missed(sampler.take_missed());
        }
        self.more_to_drain = self.drained < began;
        loop {
            for reply in std::mem::take(&mut self.arrived) {
                match reply {
                    Reply::Parked(pid, threads) => self.take_in_parked(pid, &threads),
                    Reply::Locks(blocked) => self.take_in_locks(blocked),
                    reply => self.pipeline.reply(reply),
                }
            }
            self.pipeline.advance(self.drained);
            if !self.serve_requests() {
                break;
            }
        }
        self.pipeline.count_shed(Shed::Lines, self.services.newly_without_dwarf.take());
        if let Some(excess) = self.pressure.excess(began) {
            self.pipeline.shed(excess);
        }
        self.more_to_drain |= self.pipeline.has_work_left();
        if self.drained.since(self.kept_house) >= HOUSEKEEPING {
            self.kept_house = self.drained;
            self.services.pool.retire();
            if let Some(Err(failure)) = self.sampler.as_mut().map(Sampler::follow_hotplug) {
                log::debug!("cannot follow CPU hotplug: {:#}", anyhow::Error::from(failure));
            }
        }
        records
    }

    /// Says whether any request was answered on the spot.
    fn serve_requests(&mut self) -> bool {
        for request in self.pipeline.take_requests() {
            match (request, self.sampler.as_ref().map(Sampler::attachments)) {
                (Request::Attach(pid, attachment), Some(table)) => table.attach(pid, &attachment),
                (Request::Detach(pid, base), Some(table)) => table.detach(pid, base),
                (request, _) => self.arrived.extend(self.services.serve(request)),
            }
        }
        !self.arrived.is_empty()
    }

    /// The targets that signals have ended by now.
    pub fn take_deaths(&mut self) -> Vec<Death> {
        self.work();
        self.deaths.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Whether the open window should be closed ahead of its time, for the sake of the budget.
    pub fn is_window_full(&self) -> bool {
        self.pipeline.is_window_full()
    }

    /// Ends the open window. The next begins at the same instant.
    pub async fn close_window(&mut self) {
        self.settle_parked(PARKED_PATIENCE).await;
        self.work();
        self.count_living();
        self.pipeline.close_window(self.drained, kernel::wall_clock(self.drained));
        self.more_to_drain |= self.serve_requests();
    }

    fn count_living(&mut self) {
        self.sampler.as_mut().and_then(census).inspect(|census| self.pipeline.count_living(census));
    }

    /// The oldest closed window, once its names are in or it has waited for `patience`.
    pub fn take_finished(&mut self, patience: Duration) -> Option<Finished> {
        self.pipeline.take_finished(patience)
    }

    /// See [`Pipeline::review`].
    pub fn review(&mut self, kept: usize) -> Vec<(u64, Finished)> {
        let changed = self.pipeline.review(kept);
        self.more_to_drain |= self.serve_requests();
        changed
    }

    /// Stops sampling and returns the last window. When `hurry` completes, it is taken as it is.
    pub async fn finish(self, hurry: impl Future) -> Finished {
        self.finish_all(hurry, drop).await
    }

    /// As [`Self::finish`], and hands `earlier` the closed windows that had not been taken.
    pub async fn finish_all(
        mut self,
        hurry: impl Future,
        mut earlier: impl FnMut(Finished),
    ) -> Finished {
        self.sampler.iter_mut().for_each(Sampler::stop);
        let end = kernel::now();
        let parked = self.count_parked();
        self.pipeline.end_waits(end);
        self.read_parked(parked);
        let mut hurry = std::pin::pin!(hurry);
        let mut patience = Duration::MAX;
        let mut step = async |session: &mut Self, patience: &mut Duration| {
            tokio::select! {
                () = session.step() => {}
                _ = &mut hurry => *patience = Duration::ZERO,
            }
        };
        self.work();
        self.count_living();
        let mut looks_left = 1;
        let mut is_unsettled = |session: &mut Self| {
            session.awaits_parked(&mut looks_left)
                || session.pipeline.has_waiting_samples()
                || !session.replies.is_empty()
                || (session.services.is_downloading() && session.drained < end + LAST_DOWNLOADS)
        };
        while is_unsettled(&mut self) && !patience.is_zero() {
            self.pipeline.catch_up();
            step(&mut self, &mut patience).await;
        }
        if self.services.is_downloading() {
            log::warn!(
                "some debug files have not arrived yet; those that have are cached for the next run"
            );
        }
        self.sampler = None;
        self.pipeline.close_last_window(end, kernel::wall_clock(end));
        let finished = loop {
            match self.take_finished(patience) {
                Some(finished) if !self.pipeline.has_closed_windows() => break finished,
                Some(finished) => earlier(finished),
                None => {
                    self.more_to_drain |= self.serve_requests();
                    step(&mut self, &mut patience).await;
                }
            }
        };
        self.services.pool.shut_down().await;
        finished
    }
}

fn census(sampler: &mut Sampler) -> Option<Census> {
    sampler.census()?.inspect_err(|error| log::warn!("cannot list the processes: {error:#}")).ok()
}

/// Two threads can each take themselves for their process's last.
fn note_death(deaths: &mut Vec<Death>, death: Death) {
    if deaths.len() == MOST_DEATHS {
        deaths.remove(deaths.iter().position(|it| !it.is_for_memory).unwrap_or(0));
    }
    if deaths.last() != Some(&death) {
        deaths.push(death);
    }
}

fn budget(most_memory: u64, sampler: &Sampler) -> Budget {
    let least = sampler.kernel_bytes() + Budget::LEAST;
    if most_memory < least {
        let [most, least] = [most_memory, least].map(bytesize::ByteSize);
        log::warn!("{most} of memory is too little on this machine; nsprof may use up to {least}");
    }
    Budget::sharing(most_memory.saturating_sub(sampler.kernel_bytes()))
}

fn with_node(mut labels: Labels) -> Labels {
    let host_name = || rustix::system::uname().nodename().to_string_lossy().into_owned();
    labels.text(
        "node",
        std::env::var("NODE_NAME").ok().filter(|name| !name.is_empty()).unwrap_or_else(host_name),
    );
    labels
}
