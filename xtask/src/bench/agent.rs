//! What the agent costs at its defaults, on a fully busy machine.
//!
//! 200 processes keep every CPU busy: Perl, Python, xz, shell loops and C. They run at nice 10, so
//! that the meter gets to run. CPU is that of the agent and its workers, from the end of a warm-up;
//! memory is the peak of the whole run, as `memory.rs` defines it.
//!
//! A week is an hour of windows as they are, and the rest merged. The size of a merged window is
//! taken from one recording of the whole run. That is shorter than the five minutes that the store
//! merges, so it has less to share, and the figure is an upper bound.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Agent, Cgroup, Cmd, Process, Scene, Spin};

use super::Options;
use super::memory::History;
use super::meter::{cpu_of, members};
use super::table::{Table, Target};

const WARM_UP: Duration = Duration::from_secs(30);
const MIB: f64 = 1024.0 * 1024.0;
const CROWD: &str = r#"for _ in $(seq 40); do
    /usr/bin/perl -e 'while (1) { my %h; $h{$_} = join q(,), sort map { $_ * 3 } 1..20 for 1..500 }' &
    /usr/bin/python3 -c 'import json, re
while True: re.sub(r"\d+", "n", json.dumps(sorted(json.loads("[3, 1, 2]") * 99)))' &
    xz -0 </dev/urandom >/dev/null &
    while :; do count=$((count + 1)); done &
    "$0" burn 99999999 &
done; echo paused; wait"#;

pub fn start_crowd(scene: &Scene) -> Process {
    let crowd = Cmd::shell(CROWD).arg(Spin::named("spin").build());
    scene.start_paused(Cmd::new("nice").words("-n 10").then(crowd))
}

pub fn measure(options: &Options) -> Result<Table> {
    let span = Duration::from_secs(20) * options.seconds;
    let scene = Scene::new();
    let cgroup = Cgroup::v2(&scene);
    let _crowd = start_crowd(&scene);
    sleep(Duration::from_secs(5));
    let whole_run = scene.start(Cmd::nsprof("record -F 19"));
    let began = Instant::now();
    let agent = Agent::start(&scene, cgroup.holding(Cmd::nsprof("agent --dir store")));
    let is_over = AtomicBool::new(false);
    let (cpu, memory) = thread::scope(|scope| {
        let memory = scope.spawn(|| {
            History::record(|| (!is_over.load(Ordering::Relaxed)).then(|| members(&cgroup)))
        });
        let readings = [WARM_UP, span].map(|pause| {
            sleep(pause);
            cpu_of(&cgroup)
        });
        is_over.store(true, Ordering::Relaxed);
        (readings, memory.join().ok().context("the reader of memory panicked"))
    });
    let [before, after] = cpu;
    let cpus = thread::available_parallelism()?.get() as f64;
    let percent = 100.0 * (after? - before?).div_duration_f64(span) / cpus;
    whole_run.interrupt();
    let (seconds, windows) = (began.elapsed().as_secs_f64(), scene.windows());
    agent.stop();
    let sampled: f64 = windows
        .iter()
        .map(|window| window.profile.time().div_duration_f64(window.profile.duration))
        .sum();
    let busy = 100.0 * sampled / windows.len() as f64 / cpus;
    ensure!(busy > 50.0, "the agent saw the machine only {busy:.0}% busy");
    let sizes = windows.iter().map(|window| Ok(fs::metadata(&window.path)?.len() as f64));
    let window_bytes = sizes.sum::<Result<f64>>()? / windows.len() as f64;
    let merged_per_second = fs::metadata(scene.path("profile.pb.gz"))?.len() as f64 / seconds;

    let mut table = Table::default();
    table.row("machine's CPU in the profiles", busy, "%");
    table.row("agent's share of the machine's CPU", percent, "%").target(Target::AtMost(0.25));
    table.row("peak memory", memory??.peak_mib(..), "MiB").target(Target::AtMost(64.0));
    table.row("a window of 10 s", window_bytes / 1024.0, "KiB");
    let week = 360.0 * window_bytes + (7.0 * 24.0 - 1.0) * 3600.0 * merged_per_second;
    table.row("a week, at most", week / MIB, "MiB").target(Target::AtMost(1024.0));
    Ok(table)
}
