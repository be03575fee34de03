//! What a profiler costs, apart from its workload.
//!
//! The profiler runs in one control group, with every helper that it starts. Its command moves to
//! another as its first act. CPU time is the first group's, and so includes helpers that have ended.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Cgroup, Cmd, Output, Process, Scene};

use super::memory::History;

const BETWEEN_LOOKS: Duration = Duration::from_millis(2);
/// Counted back from the workload's end.
const SETTLED: Range<Duration> = Duration::from_millis(500)..Duration::from_millis(50);
/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(1200);

/// A working folder and the two groups. A profiler in it must be given a command to profile.
pub struct Meter {
    profiler: Cgroup,
    workload: Cgroup,
    pub scene: Scene,
}

pub struct Usage {
    pub output: Output,
    pub cpu: Duration,
    pub peak_mib: f64,
    /// Late in the workload's run: after the peak of start-up, and before that of naming.
    pub settled_mib: f64,
    /// From the workload's end to the exit; with no workload, the whole run.
    pub time_after_workload: Duration,
    /// What its other processes had used when the workload ended.
    pub helpers_cpu_during_workload: Duration,
}

impl Meter {
    pub fn new() -> Self {
        let scene = Scene::without_namespaces();
        Self { profiler: Cgroup::v2(&scene), workload: Cgroup::v2(&scene), scene }
    }

    /// `command`, left out of the profiler's account.
    pub fn workload(&self, command: Cmd) -> Cmd {
        self.workload.holding(command)
    }

    /// A workload that is not wrapped by [`Self::workload`] writes `0` to this file.
    pub fn workload_procs(&self) -> PathBuf {
        self.workload.folder.join("cgroup.procs")
    }

    pub fn run(&self, profiler: Cmd) -> Result<Usage> {
        let has_exited = AtomicBool::new(false);
        let members = || (!has_exited.load(Ordering::Relaxed)).then(|| members(&self.profiler));
        thread::scope(|scope| {
            let cpu_before = self.cpu()?;
            let mut process = self.scene.start(self.profiler.holding(profiler));
            let memory = scope.spawn(|| History::record(members));
            let watched = self.watch(&mut process, cpu_before);
            has_exited.store(true, Ordering::Relaxed);
            let exited_at = Instant::now();
            let (workload_ended_at, helpers_cpu_during_workload) = watched?;
            let memory = memory.join().ok().context("the reader of memory panicked")??;
            Ok(Usage {
                output: process.finish().exited_with(0),
                cpu: self.cpu()? - cpu_before,
                peak_mib: memory.peak_mib(..),
                settled_mib: memory
                    .peak_mib(workload_ended_at - SETTLED.start..workload_ended_at - SETTLED.end),
                time_after_workload: exited_at - workload_ended_at,
                helpers_cpu_during_workload,
            })
        })
    }

    /// What the kernel has counted so far for the profiler's BPF programs, while its statistics are on.
    pub fn bpf_time(&self) -> Duration {
        let folders = members(&self.profiler).into_iter().map(|pid| format!("/proc/{pid}/fdinfo"));
        let descriptors = folders.flat_map(fs::read_dir).flatten().flatten();
        let by_program: HashMap<u64, u64> = descriptors
            .filter_map(|descriptor| {
                let info = fs::read_to_string(descriptor.path()).ok()?;
                let field =
                    |key| info.lines().find_map(|it| it.strip_prefix(key)?.trim().parse().ok());
                field("prog_id:").zip(field("run_time_ns:"))
            })
            .collect();
        Duration::from_nanos(by_program.values().sum())
    }

    /// Waits for the exit. Returns when the workload ended, and what helpers had used by then.
    fn watch(&self, profiler: &mut Process, cpu_before: Duration) -> Result<(Instant, Duration)> {
        let (start, pid) = (Instant::now(), profiler.pid());
        let (mut workload_seen_at, mut was_working, mut helpers_cpu) =
            (start, false, Duration::ZERO);
        while profiler.is_running() {
            ensure!(start.elapsed() < PATIENCE, "the profiler has not ended after {PATIENCE:?}");
            let is_working = !members(&self.workload).is_empty();
            if is_working {
                workload_seen_at = Instant::now();
            } else if was_working {
                helpers_cpu = (self.cpu()? - cpu_before).saturating_sub(cpu_of_threads(pid)?);
            }
            was_working = is_working;
            sleep(BETWEEN_LOOKS);
        }
        Ok((workload_seen_at, helpers_cpu))
    }

    fn cpu(&self) -> Result<Duration> {
        cpu_of(&self.profiler)
    }
}

pub fn cpu_of(group: &Cgroup) -> Result<Duration> {
    let stat = fs::read_to_string(group.folder.join("cpu.stat"))?;
    let usage = stat.lines().find_map(|line| line.strip_prefix("usage_usec "));
    Ok(Duration::from_micros(usage.context("cpu.stat has no usage_usec")?.parse()?))
}

pub fn members(group: &Cgroup) -> Vec<u32> {
    let procs = fs::read_to_string(group.folder.join("cgroup.procs")).unwrap_or_default();
    procs.lines().filter_map(|pid| pid.parse().ok()).collect()
}

fn cpu_of_threads(pid: i64) -> Result<Duration> {
    let nanoseconds = |thread: fs::DirEntry| -> Option<u64> {
        fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()
    };
    let threads = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    Ok(Duration::from_nanos(threads.filter_map(nanoseconds).sum()))
}
