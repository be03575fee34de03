//! What it costs to keep each service's starts, ends, resident size, waits for a CPU and throttling.
//!
//! Two agents watch 500 sleeping processes of 50 services at the same time, and one has `NSPROF_NO_VITALS=1`.
//! The cost is the difference in their CPU time, with their workers'. The census runs in the agent's own
//! thread, so that time has it. With windows of 10 s the difference is lost in the noise, so these last 1 s,
//! and the share is that of one such cost in 10 s.
//!
//! Then 2,000 commands run. An exit's cost is the same difference, with the BPF programs' time added.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};
use nsprof_tests::{Agent, BpfStatistics, Cgroup, Cmd, Scene};

use super::Options;
use super::meter::cpu_of;
use super::rounds::interleave;
use super::table::{Table, Target};

const SERVICES: usize = 50;
const COPIES: usize = 10;
const COMMANDS: u32 = 2000;
const WARM_UP: Duration = Duration::from_secs(15);
const WINDOWS_IN_A_ROUND: u32 = 15;
const WINDOW: Duration = Duration::from_secs(1);
const DEFAULT_WINDOW_SECONDS: f64 = 10.0;

pub fn measure(options: &Options) -> Result<Table> {
    let scene = Scene::new();
    let _sleepers = scene.start_paused(Cmd::shell(&format!(
        "for service in $(seq {SERVICES}); do for _ in $(seq {COPIES}); do \
         OTEL_SERVICE_NAME=service-$service sleep 1d & done; done; echo paused; wait"
    )));
    let groups = [(); 2].map(|()| Cgroup::v2(&scene));
    let agents =
        [(0, "store", ""), (1, "without", "NSPROF_NO_VITALS=1")].map(|(at, store, switch)| {
            let agent = Cmd::nsprof(&format!(
                "agent --dir {store} --interval {WINDOW:?} --listen 127.0.0.1:0"
            ));
            Agent::start(&scene, groups[at].holding(agent.env(switch)))
        });
    let extra =
        || anyhow::Ok(cpu_of(&groups[0])?.as_secs_f64() - cpu_of(&groups[1])?.as_secs_f64());
    sleep(WARM_UP);
    let [rounds] = interleave(options.rounds, [()], |()| {
        let before = extra()?;
        sleep(WINDOWS_IN_A_ROUND * WINDOW);
        Ok((extra()? - before) / f64::from(WINDOWS_IN_A_ROUND))
    })?;

    let _statistics = BpfStatistics::switch_on();
    let in_kernel = |agent: &Agent| agent.metric("nsprof_bpf_seconds_total", "");
    let with_bpf = || anyhow::Ok(extra()? + in_kernel(&agents[0]) - in_kernel(&agents[1]));
    let before = with_bpf()?;
    scene
        .run(Cmd::shell(&format!("for _ in $(seq {COMMANDS}); do /bin/true; done")))
        .exited_with(0);
    sleep(Duration::from_secs(1));
    let of_an_exit = (with_bpf()? - before) * 1e6 / f64::from(COMMANDS);
    agents.into_iter().for_each(|agent| _ = agent.stop());

    let (stored, windows) = (scene.stored(), scene.windows());
    let is_whole =
        |number| stored.vitals(&format!("service-{number}")).figures.len() == windows.len();
    ensure!((1..=SERVICES).all(is_whole), "some window lacks a service");
    let ends = stored.vitals("true").sum(|it| it.ends);
    ensure!(ends == u64::from(COMMANDS), "{ends} of {COMMANDS} exits were counted");

    let percent = |seconds: &f64| 100.0 * seconds / DEFAULT_WINDOW_SECONDS;
    let (mut table, cpus) = (Table::default(), thread::available_parallelism()?.get() as f64);
    table
        .median("share of the machine's CPU", &rounds, |it| percent(it) / cpus, "%")
        .target(Target::Below(0.02));
    table.median("share of one CPU", &rounds, percent, "%");
    table.median("for each window", &rounds, |it| it * 1e3, "ms");
    table.row("for each process that exits", of_an_exit, "µs");
    table.row(
        "a window of these services",
        windows[2].path.metadata()?.len() as f64 / 1024.0,
        "KiB",
    );
    Ok(table)
}
