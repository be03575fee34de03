//! Samples and records from every CPU, as one stream in time order.
//!
//! Nothing waits in a reorder buffer. Whatever a sample depends on was written before the sample
//! was taken, so it is enough to read the record rings after it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::epoll;

use super::events::BY_NUMBER;
use super::events::cpu::Clock;
use super::footprint::Footprint;
use super::perf::RecordRing;
use super::program::Program;
use super::records::{self, Decoded};
use super::samples::{self, SampleDecoder};
use super::{Attachments, Failure, Marks, ParkedThread, Scope, Step, Witness, now, vitals};
use crate::abi::event::WAKING;
use crate::model::{Census, EventKind, Input, Missed, Pid, Reading, Record, Tally, Time};

/// How long one drain may go on when samples come as fast as they are taken.
const LONGEST_DRAIN: Duration = Duration::from_millis(20);

pub struct Sampler {
    program: Program,
    decoder: SampleDecoder,
    records: Records,
    events: Vec<EventKind>,
    period: Duration,
    footprint: Footprint,
    has_warned_of_cpus: bool,
    /// Readable when any ring wants draining.
    readiness: OwnedFd,
    /// Whether the rings of records are among those.
    is_listening: bool,
    reported: Missed,
    is_stopped: bool,
    /// The machine's first perf event on a task waits for an RCU grace period. While this one is
    /// open, no new worker has to.
    _witness: Option<Witness>,
}

struct Cpu {
    ring: RecordRing,
    clock: Option<Clock>,
    workspace: Option<u32>,
    /// The clock's count at the last check.
    elapsed: u64,
    last_record: Time,
    /// The kernel has yet to report a loss that we have already seen.
    loss_known: bool,
}

#[derive(Default)]
struct Records {
    cpus: BTreeMap<u32, Cpu>,
    /// Set when marked processes are the only targets.
    filter: Option<Marks>,
    queue: VecDeque<(Time, Record)>,
    /// Every record from before this time has been read.
    horizon: Time,
    buffer: Vec<u8>,
    throttles: u64,
}

impl Sampler {
    /// Starts following processes. Sampling begins with [`Self::start`].
    pub fn open(scope: &Scope, period: Duration, most_memory: u64) -> Result<Self, Failure> {
        let possible =
            aya::util::nr_cpus().map_err(|(_, error)| Step::OpenEvent.failed()(error))? as u32;
        let readiness =
            epoll::create(epoll::CreateFlags::CLOEXEC).map_err(Step::Attach.failed())?;
        let mut records = Records::default();
        let online = online_cpus()?;
        let footprint =
            Footprint::new((possible, online.len() as u32), &scope.events, period, most_memory);
        for cpu in online {
            records.add_cpu(cpu, footprint, &readiness)?;
        }
        let program = Program::load(scope, period, footprint)?;
        watch(&readiness, &program.ring)?;
        records.filter = program.marks.clone().filter(|_| scope.cgroups.is_empty());
        let decoder = SampleDecoder::new(footprint.records());
        Ok(Self {
            program,
            decoder,
            records,
            events: scope.events.clone(),
            period,
            footprint,
            has_warned_of_cpus: false,
            readiness,
            is_listening: true,
            reported: Missed::default(),
            is_stopped: false,
            _witness: Witness::open().ok(),
        })
    }

    pub fn marks(&self) -> Option<&Marks> {
        self.program.marks.as_ref()
    }

    pub fn attachments(&self) -> &Attachments {
        &self.program.attachments
    }

    pub fn take_namer(&mut self) -> Option<super::KernelNamer> {
        self.program.namer.take()
    }

    pub fn program_descriptors(&self) -> Vec<std::os::fd::RawFd> {
        self.program.descriptors()
    }

    /// The memory that the kernel holds for us.
    pub fn kernel_bytes(&self) -> u64 {
        self.footprint.bytes()
    }

    pub fn start(&mut self) -> Result<(), Failure> {
        self.start_clocks()?;
        self.program.attach(&self.events).map_err(Step::Attach.failed())
    }

    /// For every CPU that has none.
    fn start_clocks(&mut self) -> Result<(), Failure> {
        // One that has gone gives up its records. If it comes back, it must not use another's.
        let counters = &self.program.counters;
        (0..self.footprint.possible_cpus)
            .filter(|number| self.records.cpus.get(number).is_none_or(|it| it.workspace.is_none()))
            .for_each(|number| counters.set_workspaces(number, [None; _]));
        let taken: BTreeSet<_> = self.records.cpus.values().filter_map(|it| it.workspace).collect();
        let mut free = (0..self.footprint.workspaces).filter(|it| !taken.contains(it));
        for (&number, cpu) in self.records.cpus.iter_mut().filter(|(_, cpu)| cpu.clock.is_none()) {
            cpu.workspace = cpu.workspace.or_else(|| free.next());
            let Some(workspace) = cpu.workspace else {
                if !std::mem::replace(&mut self.has_warned_of_cpus, true) {
                    log::warn!(
                        "more than {} CPUs are now online, and the rest are not sampled until nsprof is restarted",
                        self.footprint.workspaces
                    );
                }
                break;
            };
            let record = |event: usize| {
                let position = self.events.iter().position(|&it| it == BY_NUMBER[event])?;
                let position = if event as u64 == WAKING { self.events.len() } else { position };
                Some(self.footprint.record(workspace, position as u32))
            };
            counters.set_workspaces(number, std::array::from_fn(record));
            let program = self.program.sample.as_ref().map(AsFd::as_fd);
            cpu.clock = Some(Clock::start(number, self.period, program, &cpu.ring)?);
        }
        Ok(())
    }

    /// `None` unless waits are followed.
    pub fn parked(&mut self) -> Option<anyhow::Result<Vec<ParkedThread>>> {
        self.program.parked()
    }

    pub fn has_vitals(&self) -> bool {
        self.program.has_vitals()
    }

    /// `None` unless vitals are read.
    pub fn census(&mut self) -> Option<anyhow::Result<Census>> {
        self.program.census()
    }

    /// Waits are still followed, since a thread may wake before its stack has been read.
    pub fn stop(&mut self) {
        (self.is_stopped, self.program.page_hook) = (true, None);
        self.program.counters.list_every_wait();
        for cpu in self.records.cpus.values_mut() {
            cpu.clock = None;
        }
    }

    /// Opens events for CPUs that have come online, or have been offline since the last call.
    pub fn follow_hotplug(&mut self) -> Result<(), Failure> {
        if self.is_stopped {
            return Ok(());
        }
        let checked = self.records.horizon;
        self.records.read();
        let mut added = online_cpus()?;
        self.records.cpus.retain(|number, cpu| {
            let elapsed = cpu.clock.as_ref().and_then(|clock| clock.elapsed().ok()).unwrap_or(0);
            let is_running = std::mem::replace(&mut cpu.elapsed, elapsed) != elapsed;
            is_running || (cpu.workspace.is_none() && added.contains(number))
        });
        added.retain(|cpu| !self.records.cpus.contains_key(cpu));
        for &cpu in &added {
            self.records.add_cpu(cpu, self.footprint, &self.readiness)?;
        }
        if !added.is_empty() {
            self.records.queue.push_front((checked, Record::Gap { until: now() }));
        }
        self.start_clocks()
    }

    /// Delivers what has happened. Returns the time up to which everything has been delivered,
    /// which is earlier than the call if there is more to do.
    pub fn drain(&mut self, mut deliver: impl FnMut(Input<'_>)) -> Time {
        let until = self.drain_rings(&mut deliver);
        let counted = self.program.counters.read().map(|it| it.lost_by_threads).sum();
        self.program.losers.take(counted, until, |first, count| deliver(Input::Lost(first, count)));
        until
    }

    fn drain_rings(&mut self, mut deliver: impl FnMut(Input<'_>)) -> Time {
        if let Some(log) = &mut self.program.log {
            log.flush();
        }
        self.records.read();
        let began = self.records.horizon;
        while let Some(item) = self.program.ring.next() {
            if let Some(notice) = samples::notice(&item) {
                deliver(Input::Record(began, notice));
                continue;
            }
            if let Some((time, launch)) = samples::launch(&item) {
                self.records.catch_up(time, &mut deliver);
                deliver(Input::Record(time, launch));
                continue;
            }
            if let Some(reading) = vitals::decode(&item) {
                if let Reading::ProcessEnded(_, process) = &reading {
                    self.records.catch_up(process.time, &mut deliver);
                }
                deliver(Input::Reading(&reading));
                continue;
            }
            let Some(sample) = self.decoder.decode(&item) else {
                log::error!("the BPF program sent a malformed sample");
                continue;
            };
            self.records.catch_up(sample.time, &mut deliver);
            deliver(Input::Sample(&sample));
            if sample.time > began + LONGEST_DRAIN {
                return sample.time;
            }
        }
        self.records.deliver_until(self.records.horizon, &mut deliver);
        self.records.horizon
    }

    pub fn take_missed(&mut self) -> Missed {
        let mut total = Missed { throttles: self.records.throttles, ..Missed::default() };
        for counters in self.program.counters.read() {
            for (total, [samples, weight]) in total.ring_full.iter_mut().zip(counters.lost) {
                *total += Tally { samples, weight };
            }
            total.unfollowed += counters.unfollowed;
            total.skipped += counters.skipped;
            total.stolen += counters.stolen;
            total.modules += counters.unreported_modules;
            total.exits += counters.unreported_exits;
        }
        let before = std::mem::replace(&mut self.reported, total);
        Missed {
            ring_full: std::array::from_fn(|event| Tally {
                samples: total.ring_full[event].samples - before.ring_full[event].samples,
                weight: total.ring_full[event].weight - before.ring_full[event].weight,
            }),
            unfollowed: total.unfollowed - before.unfollowed,
            skipped: total.skipped - before.skipped,
            stolen: total.stolen - before.stolen,
            modules: total.modules - before.modules,
            exits: total.exits - before.exits,
            throttles: total.throttles - before.throttles,
        }
    }

    /// Whether a record makes [`Self::readiness`] readable.
    pub fn listen_to_records(&mut self, listens: bool) {
        if std::mem::replace(&mut self.is_listening, listens) != listens {
            // A CPU that has come online in between is watched already.
            for Cpu { ring, .. } in self.records.cpus.values() {
                match listens {
                    true => watch(&self.readiness, ring).ok(),
                    false => epoll::delete(&self.readiness, ring).ok(),
                };
            }
        }
    }

    /// An epoll descriptor for all the rings. Each ring's readiness is an edge that polling takes.
    pub fn readiness(&self) -> BorrowedFd<'_> {
        self.readiness.as_fd()
    }
}

fn online_cpus() -> Result<Vec<u32>, Failure> {
    aya::util::online_cpus().map_err(|(_, error)| Step::OpenEvent.failed()(error))
}

fn watch(readiness: &OwnedFd, ring: impl AsFd) -> Result<(), Failure> {
    let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
    epoll::add(readiness, ring, epoll::EventData::new_u64(0), flags).map_err(Step::Attach.failed())
}

impl Records {
    fn add_cpu(
        &mut self,
        cpu: u32,
        footprint: Footprint,
        readiness: &OwnedFd,
    ) -> Result<(), Failure> {
        let ring = RecordRing::open(cpu, footprint.record_ring)?;
        watch(readiness, &ring)?;
        self.cpus.insert(
            cpu,
            Cpu {
                ring,
                clock: None,
                workspace: None,
                elapsed: 0,
                last_record: now(),
                loss_known: false,
            },
        );
        Ok(())
    }

    fn read(&mut self) {
        self.horizon = now();
        let before = self.queue.len();
        for cpu in self.cpus.values_mut() {
            let overflowed = cpu.ring.drain(&mut self.buffer);
            for (time, decoded) in records::decode(&self.buffer) {
                match decoded {
                    Decoded::Record(record) if concerns(self.filter.as_ref(), &record) => {
                        self.queue.push_back((time, record));
                    }
                    Decoded::Lost if !std::mem::take(&mut cpu.loss_known) => {
                        self.queue.push_back((cpu.last_record, Record::Gap { until: time }));
                    }
                    Decoded::Throttled => self.throttles += 1,
                    _ => {}
                }
                cpu.last_record = time;
            }
            if overflowed {
                cpu.loss_known = true;
                self.queue.push_back((cpu.last_record, Record::Gap { until: now() }));
            }
        }
        if self.queue.len() > before {
            self.queue.make_contiguous().sort_by_key(|(time, _)| *time);
        }
    }

    fn catch_up(&mut self, time: Time, deliver: &mut impl FnMut(Input<'_>)) {
        if time > self.horizon {
            self.read();
        }
        self.deliver_until(time, deliver);
    }

    fn deliver_until(&mut self, time: Time, deliver: &mut impl FnMut(Input<'_>)) {
        while let Some((time, record)) = self.queue.pop_front_if(|(at, _)| *at <= time) {
            deliver(Input::Record(time, record));
        }
    }
}

/// Tasks outside our namespace arrive as PID 0.
fn concerns(filter: Option<&Marks>, record: &Record) -> bool {
    let wanted = |pid: Pid| pid != Pid(0) && filter.is_none_or(|marks| marks.has(pid));
    match *record {
        // The child is marked only after this record is written.
        Record::Fork { parent, child } => wanted(child) || (child != Pid(0) && wanted(parent)),
        Record::Exec { pid } | Record::Mmap { pid, .. } => wanted(pid),
        Record::Exit { pid, .. } => pid != Pid(0),
        _ => true,
    }
}
