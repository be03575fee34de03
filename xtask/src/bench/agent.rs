//! What the agent costs at its defaults, on a fully busy machine, while it sends to a collector.
//!
//! The machine runs `services.rs`, or only native programs: 160 processes of Perl, xz, shell loops and C.
//! CPU is that of the agent, its workers and its BPF programs, in rounds of 20 s after a warm-up. Memory
//! is counted as a container's is: the agent has a memory cgroup of its own, and its program is first dropped
//! from the page cache. The working set is what the group is charged for, less the cache that is not in use,
//! which a limit would take back first. It is read ten times a second, from the start.
//!
//! The slowdown is that of pgbench's selects with the agent on and off, on an otherwise idle machine.

use std::fs::{self, File};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nsprof_tests::servers::Server;
use nsprof_tests::{Agent, BpfStatistics, Cgroup, Cmd, Frame, Process, Scene, Spin, paths};
use rustix::fs::{Advice, fadvise};

use super::meter::cpu_of;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::wait::Database;
use super::{Options, services};

const WARM_UP: Duration = Duration::from_secs(40);
const ROUND: Duration = Duration::from_secs(20);
const MIB: f64 = 1024.0 * 1024.0;
const CROWD: &str = r#"for _ in $(seq 40); do
    /usr/bin/perl -e 'while (1) { my %h; $h{$_} = join q(,), sort map { $_ * 3 } 1..20 for 1..500 }' &
    xz -0 </dev/urandom >/dev/null &
    while :; do count=$((count + 1)); done &
    "$0" burn 99999999 &
done; echo paused; wait"#;

/// At nice 10, so that the meter gets to run.
pub fn start_crowd(scene: &Scene) -> Process {
    let crowd = Cmd::shell(CROWD).arg(Spin::named("spin").build());
    scene.start_paused(Cmd::new("nice").words("-n 10").then(crowd))
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    let services: fn(&Scene) -> Process = services::start;
    let machines = [("services", services, 96.0), ("native", start_crowd, 48.0)];
    for (name, start, most_mib) in machines.into_iter().filter(|it| options.includes(it.0)) {
        let scene = Scene::new();
        let _programs = start(&scene);
        cost((name, most_mib), &scene, options, &mut table)?;
    }
    if options.includes("slowdown") {
        slowdown(options, &mut table)?;
    }
    Ok(table)
}

struct Round {
    /// In percent of the machine's CPU.
    own: f64,
    bpf: f64,
    peaks: Peaks,
}

/// In MiB.
#[derive(Default)]
struct Peaks {
    working_set: f64,
    charged: f64,
}

fn cost(
    (name, most_mib): (&str, f64),
    scene: &Scene,
    options: &Options,
    table: &mut Table,
) -> Result<()> {
    let (mut server, _statistics) = (Server::collector(), BpfStatistics::switch_on());
    let (for_cpu, for_memory) = (Cgroup::v2(scene), Cgroup::memory(scene, 4 << 30));
    // With cgroup v2 alone, one group does both.
    let is_v1 = for_memory.folder.join("memory.usage_in_bytes").exists();
    let watch = |time: Duration| -> Result<Peaks> {
        let (began, mut peaks) = (Instant::now(), Peaks::default());
        while began.elapsed() < time {
            let read = |name| fs::read_to_string(for_memory.folder.join(name));
            let charged: f64 =
                read(if is_v1 { "memory.usage_in_bytes" } else { "memory.current" })?
                    .trim()
                    .parse()?;
            let stat = read("memory.stat")?;
            let idle = stat.lines().find_map(|line| line.strip_prefix("inactive_file "));
            let idle: f64 = idle.context("memory.stat has no inactive_file")?.parse()?;
            peaks.working_set = peaks.working_set.max((charged - idle) / MIB);
            peaks.charged = peaks.charged.max(charged / MIB);
            sleep(Duration::from_millis(100));
        }
        Ok(peaks)
    };
    let program = scene.path("nsprof");
    fs::copy(paths::nsprof(), &program)?;
    let copy = File::open(&program)?;
    copy.sync_all()?;
    fadvise(copy, 0, None, Advice::DontNeed)?;
    let flags = format!("agent --dir store --listen 127.0.0.1:0 --otlp {}", server.url());
    let agent =
        Agent::start(scene, for_cpu.holding(for_memory.holding(Cmd::new(program).words(&flags))));

    let warming = watch(WARM_UP)?;
    let cpus = thread::available_parallelism()?.get() as f64;
    let seconds = || -> Result<_> {
        let own = cpu_of(if is_v1 { &for_cpu } else { &for_memory })?.as_secs_f64();
        Ok([own, agent.metric("nsprof_bpf_seconds_total", "")])
    };
    let mut last = seconds()?;
    let [rounds] = interleave(options.rounds, [()], |()| {
        let peaks = watch(ROUND)?;
        let before = std::mem::replace(&mut last, seconds()?);
        let [own, bpf] =
            [0, 1].map(|it| 100.0 * (last[it] - before[it]) / ROUND.as_secs_f64() / cpus);
        Ok(Round { own, bpf, peaks })
    })?;
    ensure!(last[1] > 0.0, "the kernel has not timed the BPF programs");
    agent.stop();

    let (windows, stored) = (scene.windows(), scene.stored());
    let busy = 100.0 * stored.time().div_duration_f64(stored.duration) / cpus;
    ensure!(busy > 50.0, "the agent saw the machine only {busy:.0}% busy");
    let sent = server.received().time().div_duration_f64(stored.time());
    ensure!(sent > 0.99, "the collector has only {sent:.2} of the time");
    let row = table.median(format!("{name}: share of the CPU"), &rounds, |it| it.own + it.bpf, "%");
    row.target(Target::AtMost(0.25));
    table.median(format!("{name}: the BPF programs' part"), &rounds, |it| it.bpf, "%");
    let working_set = |round: &Round| round.peaks.working_set;
    table.median(format!("{name}: a round's peak working set"), &rounds, working_set, "MiB");
    table.median(format!("{name}: with idle cache"), &rounds, |it| it.peaks.charged, "MiB");
    let peak = rounds.spread(working_set)[1].max(warming.working_set);
    table
        .row(format!("{name}: the peak since launch"), peak, "MiB")
        .target(Target::AtMost(most_mib));
    for module in ["[jvm]", "[v8]"] {
        let is_its = |frame: &&Frame| frame.module == module;
        let theirs = stored.filter(|it| it.stack.iter().any(|frame| is_its(&frame)));
        let named =
            theirs.filter(|it| it.stack.iter().filter(is_its).all(|it| !it.name.is_empty()));
        if theirs.count() > 0 {
            let share = 100.0 * named.count() as f64 / theirs.count() as f64;
            table.row(format!("{name}: samples with every {module} frame named"), share, "%");
        }
    }
    let window = windows.get(windows.len() / 2).context("no window")?;
    table.row(
        format!("{name}: a window"),
        fs::metadata(&window.path)?.len() as f64 / 1024.0,
        "KiB",
    );
    Ok(())
}

fn slowdown(options: &Options, table: &mut Table) -> Result<()> {
    let (scene, server) = (Scene::new(), Server::collector());
    let database = Database::start(&scene);
    let [off, on] = interleave(3 * options.rounds, [false, true], |&is_on| {
        let flags = format!("agent --dir store --otlp {}", server.url());
        let agent = is_on.then(|| Agent::start(&scene, Cmd::nsprof(&flags)));
        let rate = database.transactions_in_a_second("-S", options.seconds);
        agent.map(Agent::stop);
        rate
    })?;
    table.median("pgbench's selects in a second, agent off", &off, |rate| *rate, "");
    table.median("agent on", &on, |rate| *rate, "").against("off", off.median(|rate| *rate));
    Ok(())
}
