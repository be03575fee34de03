//! The live processes, kept in step with the kernel's records.

use std::cell::OnceCell;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use foldhash::HashMap;

use super::backoff::Backoff;
use super::departed::Departed;
use super::instances::Instances;
use super::labels::{Membership, Placements, ScriptSearches};
use super::space::Baseline;
use super::state::Process;
use super::{Files, Lookup, Mapping, Outbox, Request};
use crate::model::{Address, Attachment, Pid, Record, Sample, Scan, Time};
use crate::runtimes::perf_map::Jit;
use crate::runtimes::{Attached, Instance, Loaded, News, Runtimes};
use crate::unwind::instruction_pointer;

#[derive(Default)]
pub struct Processes {
    outbox: Outbox,
    pub instances: Instances,
    processes: HashMap<Pid, Process>,
    /// Processes that may have ended. An exit record alone does not prove it.
    suspects: HashMap<Pid, Backoff>,
    departed: Departed,
    scanning: HashMap<Pid, Vec<Rc<Baseline>>>,
    /// While older processes are first being scanned: the baselines that wait for that.
    survey: Option<Vec<Rc<Baseline>>>,
    /// The end of the latest stretch in which records were lost.
    gap_end: Time,
    launcher: Option<Pid>,
    pub placements: Placements,
    pub scripts: ScriptSearches,
    /// Stands in for a program that was replaced before its sample reached us.
    replaced: Process,
    /// Stands in for the departed process of the sample at hand.
    recalled: Option<Process>,
}

impl Processes {
    /// `launcher` is the profiler's own PID if it will start a command.
    pub fn new(launcher: Option<Pid>, own_cgroups: Vec<Membership>, outbox: Outbox) -> Self {
        Self {
            instances: Instances::new(outbox.clone()),
            outbox,
            launcher,
            placements: Placements::new(own_cgroups),
            survey: Some(Vec::new()),
            ..Self::default()
        }
    }

    pub fn count(&self) -> usize {
        self.processes.len()
    }

    /// When a live process began, if a sample has said.
    pub fn started(&self, pid: Pid) -> Option<Time> {
        self.processes.get(&pid)?.started
    }

    /// The program of a sample that may be older than others, and so teaches nothing about it.
    pub fn still_running(&self, sample: &Sample) -> Option<&Process> {
        self.processes.get(&sample.pid).filter(|it| it.born <= sample.time && it.fits(sample))
    }

    /// A process, which may be one that we have not met.
    fn process(&mut self, pid: Pid) -> &mut Process {
        self.with_instances(pid).0
    }

    fn with_instances(&mut self, pid: Pid) -> (&mut Process, &mut Instances) {
        let process = self.processes.entry(pid).or_insert_with(|| {
            let process = Process::unknown(Time(0), self.gap_end);
            self.suspects.insert(pid, Backoff::default());
            if let Some((waiting, baseline)) = self.survey.as_mut().zip(process.space.unscanned()) {
                baseline.scans_awaited.update(|count| count + 1);
                waiting.push(baseline.clone());
            }
            process
        });
        (process, &mut self.instances)
    }

    pub fn apply(&mut self, time: Time, record: Record, files: &mut Files) {
        // Inside a gap, a record that did arrive may have been overtaken by one that did not.
        let in_gap = time < self.gap_end;
        match record {
            Record::Fork { parent, child } => {
                let mut inherited = Runtimes::default();
                let mut process = if in_gap || parent == Pid(0) || Some(parent) == self.launcher {
                    Process::unknown(time, self.gap_end)
                } else {
                    self.ask_for_scan(parent, time);
                    inherited = self.process(parent).runtimes.clone();
                    self.process(parent).forked(time)
                };
                process.jit_since = time;
                process.is_launcher = Some(parent) == self.launcher && !in_gap;
                process.parent = Some(parent).filter(|&parent| parent != Pid(0));
                self.replace(child, process);
                inherited.iter().for_each(|it| self.attach(child, it.loaded.clone()));
            }
            Record::Exec { pid } => {
                let process = if in_gap {
                    Process::unknown(time, self.gap_end)
                } else {
                    self.process(pid).after_exec(time)
                };
                self.processes.get(&pid).inspect(|earlier| earlier.lifetime.replaced_at(time));
                self.replace(pid, process);
            }
            Record::Launch { pid, part, text } if !in_gap => {
                if let Some(process) = self.processes.get_mut(&pid)
                    && let Some(script) = process.launched(part, &text.0)
                {
                    let launch = process.process_labels.launch.clone();
                    self.scripts.begin(pid, script, launch, &self.outbox);
                }
            }
            Record::Mmap { pid, tid, region } if !in_gap => {
                let (process, instances) = self.with_instances(pid);
                process.map(pid, tid, region, time, files, instances)
            }
            Record::Exit { pid, tid } => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    process.instances().for_each(|it| it.tell(News::ThreadEnded(tid, time)));
                    process.leader_exited |= pid == tid;
                    if process.leader_exited {
                        process.lifetime.thread_exited(time);
                        process.instances().for_each(|it| it.tell(News::MayHaveEnded(time)));
                        self.suspects.insert(pid, Backoff::default());
                    }
                }
            }
            Record::Gap { until } => {
                self.gap_end = self.gap_end.max(until);
                for (&pid, process) in &mut self.processes {
                    process.space.doubt(self.gap_end);
                    (process.in_exec, process.is_launcher, process.rescan) =
                        (false, false, Backoff::default());
                    process.earlier_launch = None;
                    self.suspects.insert(pid, Backoff::default());
                }
            }
            _ => {}
        }
    }

    fn replace(&mut self, pid: Pid, process: Process) {
        let born = process.born;
        if born < self.gap_end {
            self.suspects.insert(pid, Backoff::default());
        }
        self.processes
            .insert(pid, process)
            .inspect(|earlier| end(pid, earlier, born, &self.outbox));
    }

    /// Has the frames of a runtime read, if that is what the process now has at `address`.
    pub fn notice_runtime(&mut self, pid: Pid, address: Address) {
        let Some(Process { space, runtimes, born, .. }) = self.processes.get_mut(&pid) else {
            return;
        };
        let now_at = |address| match space.find(address, Time(u64::MAX)) {
            Lookup::Found(mapping) => Some(mapping.runtime()),
            _ => None,
        };
        let Some(loaded) = now_at(address).flatten().filter(|it| !runtimes.has(it)) else { return };
        let is_replaced = |it: &Attached| {
            now_at(it.loaded.address).is_some_and(|now| now.as_ref() != Some(&it.loaded))
        };
        runtimes.remove(is_replaced).iter().for_each(|it| detach(pid, it, *born, &self.outbox));
        if runtimes.has_room_for(&loaded) {
            self.attach(pid, loaded);
        }
    }

    fn attach(&mut self, pid: Pid, loaded: Loaded) {
        let ready = loaded.attachment().filter(|it| !it.settings.is_empty());
        self.outbox.send(ready.map(|it| Request::Attach(pid, it)));
        let attached = Attached::new(pid, loaded);
        attached.reader.iter().for_each(|reader| self.instances.add(pid, reader.clone()));
        self.process(pid).runtimes.add(attached);
    }

    /// What has been attached to a program by now. Its `jit` tells it from others with its PID.
    pub fn runtimes(&self, pid: Pid, jit: &Rc<OnceCell<Rc<Jit>>>) -> Option<&Runtimes> {
        Some(&self.processes.get(&pid).filter(|it| Rc::ptr_eq(&it.jit, jit))?.runtimes)
    }

    /// The attachments of a live process's runtimes whose locks record their owners.
    pub fn with_lock_owners(&self, pid: Pid) -> Vec<Attachment> {
        let runtimes = self.processes.get(&pid).into_iter().flat_map(|it| it.runtimes.iter());
        runtimes.filter_map(|it| it.loaded.with_lock_owners()).collect()
    }

    /// All that is known of a waker that is no target. Nothing is read of it, and it is not followed.
    pub fn outsider(&mut self, sample: &Sample) -> Process {
        let mut process = Process::default();
        self.placements.update(&mut process.process_labels, sample);
        process
    }

    /// Whether nothing has been mapped over `mapping` in the process, which may have ended.
    pub fn has_kept(&self, pid: Pid, mapping: &Rc<Mapping>) -> bool {
        self.processes.get(&pid).is_none_or(|process| {
            let now = process.space.as_reported(mapping.region.range.start);
            now.is_some_and(|now| Rc::ptr_eq(now, mapping))
        })
    }

    /// The program that a sample is of.
    pub fn sampled(&mut self, sample: &Sample) -> &Process {
        let (pid, gap_end) = (sample.pid, self.gap_end);
        if sample.user.is_none()
            && !self.processes.contains_key(&pid)
            && let Some(departed) = self.departed.recall(sample)
        {
            return self.recalled.insert(departed);
        }
        let outbox = self.outbox.clone();
        let process = self.process(pid);
        if sample.time < process.born {
            return &self.replaced;
        }
        // A process that started after its supposed fork is a later holder of the PID.
        let reused = process.born != Time(0) && sample.incarnation.started > process.born;
        if reused || !process.fits(sample) {
            let earlier = std::mem::replace(process, Process::unknown(sample.time, gap_end));
            end(pid, &earlier, sample.time, &outbox);
        }
        process.learn(sample);
        if let Some(user) = &sample.user
            && !process.is_launcher
        {
            process.moves.look_again(&mut process.space, sample.time);
            let found = process.space.find(instruction_pointer(user), Time(u64::MAX));
            let lacks_something =
                matches!(found, Lookup::Missing(_)) || !process.process_labels.launch.is_known();
            if process.space.needs_scan() {
                self.ask_for_scan(pid, sample.time);
            } else if lacks_something && process.rescan.take_turn(sample.time) {
                process.space.reopen();
                self.scan(pid);
            }
        }
        let Some(process) = self.processes.get_mut(&pid) else { return &self.replaced };
        self.placements.update(&mut process.process_labels, sample);
        process
    }

    /// Has `/proc` read for a live process whose exec was missed, since it may never be sampled.
    pub fn look_for_launch(&mut self, pid: Pid, now: Time) {
        let process = self.process(pid);
        if process.is_launcher || process.process_labels.launch.is_known() {
            return;
        }
        if process.space.needs_scan() {
            self.ask_for_scan(pid, now);
        } else if process.rescan.take_turn(now) {
            process.space.reopen();
            self.scan(pid);
        }
    }

    fn ask_for_scan(&mut self, pid: Pid, now: Time) {
        let process = self.process(pid);
        if process.space.unscanned().is_some_and(|baseline| baseline.scans_awaited.get() == 0)
            && process.rescan.take_turn(now)
        {
            self.scan(pid);
        }
    }

    fn scan(&mut self, pid: Pid) {
        let Some(baseline) = self.process(pid).space.unscanned().cloned() else { return };
        baseline.scans_awaited.update(|count| count + 1);
        let waiting = self.scanning.entry(pid).or_default();
        if waiting.is_empty() {
            self.outbox.send([Request::Scan(pid)]);
        }
        waiting.push(baseline);
    }

    pub fn scanned(&mut self, pid: Pid, scan: Option<Scan>, files: &mut Files) {
        release(self.scanning.remove(&pid));
        let Some(scan) = scan else { return };
        let (process, instances) = self.with_instances(pid);
        let outdated = process
            .space
            .unscanned()
            .is_some_and(|baseline| scan.time < process.born.max(baseline.gap_end));
        process.scanned(pid, scan, files, instances);
        if outdated && !process.is_launcher {
            self.scan(pid);
        }
    }

    pub fn surveyed(&mut self) {
        release(self.survey.take());
    }

    /// Asks whether the suspects have ended. One whose leader lives is asked about only once.
    pub fn probe(&mut self, now: Time) {
        self.departed.forget_old(now);
        self.recalled = None;
        self.suspects.retain(|&pid, backoff| {
            if backoff.take_turn(now) {
                self.outbox.send([Request::Probe(pid)]);
            }
            self.processes.get(&pid).is_some_and(|process| process.leader_exited)
        });
    }

    pub fn gone(&mut self, pid: Pid, time: Time) {
        if let Entry::Occupied(entry) = self.processes.entry(pid)
            && entry.get().born < time
        {
            let process = entry.remove();
            end(pid, &process, time, &self.outbox);
            self.departed.add(pid, time, process);
            self.suspects.remove(&pid);
        }
    }
}

fn end(pid: Pid, process: &Process, time: Time, outbox: &Outbox) {
    process.lifetime.gone_by(time);
    process.jit.get().inspect(|jit| jit.tell(News::Ended(time)));
    process.runtimes.iter().for_each(|attached| detach(pid, attached, time, outbox));
}

fn detach(pid: Pid, Attached { loaded, reader }: &Attached, time: Time, outbox: &Outbox) {
    reader.as_ref().inspect(|reader| reader.tell(News::Ended(time)));
    outbox.send(loaded.base().map(|base| Request::Detach(pid, base)));
}

fn release(waiting: Option<Vec<Rc<Baseline>>>) {
    for baseline in waiting.into_iter().flatten() {
        baseline.scans_awaited.update(|count| count - 1);
    }
}
