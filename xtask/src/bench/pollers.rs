//! What thousands of polling threads cost an agent with `-e wait`, at its defaults.
//!
//! 5,000 named threads each wake every 1 to 3 s. The cost is the CPU time of the agent's cgroup and of its
//! BPF programs, in each of the rounds, which last one window. They begin once the thresholds have settled.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use nsprof_tests::{Agent, BpfStatistics, Cgroup, Cmd, Program, Scene};

use super::Options;
use super::meter::cpu_of;
use super::rounds::interleave;
use super::table::{Table, Target};

const WINDOW: Duration = Duration::from_secs(10);

pub fn measure(options: &Options) -> Result<Table> {
    let (scene, _statistics) = (Scene::new(), BpfStatistics::switch_on());
    let pollers = Program::from_c("handoffs", &["handoffs.c"], "-pthread");
    let _pollers = scene.start_paused(pollers.steps("pollers 5000"));
    let group = Cgroup::v2(&scene);
    let agent = Cmd::nsprof("agent -e wait --dir store --listen 127.0.0.1:0");
    let agent = Agent::start(&scene, group.holding(agent));
    let spent = || {
        anyhow::Ok([cpu_of(&group)?.as_secs_f64(), agent.metric("nsprof_bpf_seconds_total", "")])
    };
    sleep(WINDOW * 3 / 2);
    let [rounds] = interleave(options.rounds, [()], |()| {
        let before = spent()?;
        sleep(WINDOW);
        let after = spent()?;
        Ok([0, 1].map(|part| 100.0 * (after[part] - before[part]) / WINDOW.as_secs_f64()))
    })?;
    let mut table = Table::default();
    table
        .median("share of a core", &rounds, |[own, bpf]| own + bpf, "%")
        .target(Target::AtMost(3.0));
    table.median("the BPF programs' part of that", &rounds, |it| it[1], "%");
    let files = std::fs::read_dir(scene.path("store"))?.flatten();
    let windows = files.filter(|it| it.file_name().to_string_lossy().ends_with(".pb.gz"));
    let mut sizes = Vec::from_iter(windows.flat_map(|it| it.metadata()).map(|it| it.len()));
    sizes.sort_unstable();
    table.row("the median window in the store", sizes[sizes.len() / 2] as f64 / 1024.0, "KiB");
    Ok(table)
}
