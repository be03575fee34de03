//! Whether the agent stays flat under constant churn. It runs for five minutes for each of `--seconds`.
//!
//! Over and over, a sandbox is made with its own cgroup, namespaces and tmpfs, runs a fresh copy of
//! a program, and goes; short processes run in between. Every 5 s the churn pauses for a reading:
//! what the agent holds in mid-churn shows only how fast the machine is just then. Each figure is
//! the mean of a quarter's readings, the last beside the second. The first is for warming up.
//! Memory is the summed PSS of the agent and its workers.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use nsprof_tests::{Agent, Cgroup, Cmd, Scene, Spin};

use super::Options;
use super::meter::members;
use super::table::{Table, Target};

const CHURNING: Duration = Duration::from_millis(3500);
/// Longer than the second within which the agent lets go of a file.
const SETTLING: Duration = Duration::from_millis(1500);
const CHURN: &str = r#"count=0; until [ -e stop ]; do
    count=$((count + 1)); cgroup=$1/docker-$(printf %064x $count).scope; mkdir "$cgroup"
    unshare -pfm sh -c 'echo 0 >"$1"/cgroup.procs; mount -t tmpfs tmpfs /mnt; cp "$0" /mnt/app; /mnt/app burn 15' "$0" "$cgroup"
    rmdir "$cgroup"; ls /usr/bin | sort -r | head -1; sleep 0.1
    [ ! -e pause ] || flock pause true
done >/dev/null"#;

pub fn measure(options: &Options) -> Result<Table> {
    let scene = Scene::new();
    let (own, sandboxes) = (Cgroup::v2(&scene), Cgroup::v2(&scene));
    let agent = Agent::start(&scene, own.holding(Cmd::nsprof("agent --dir store")));
    let churn =
        scene.start(Cmd::shell(CHURN).arg(Spin::named("spin").build()).arg(&sandboxes.folder));
    let quarter = 15 * options.seconds as usize;
    let settled_reading = |_| {
        sleep(CHURNING);
        let pause = fs::File::create(scene.path("pause"))?;
        pause.lock()?;
        sleep(SETTLING);
        Ok(reading(&own))
    };
    let readings = (0..4 * quarter).map(settled_reading).collect::<Result<Vec<_>>>()?;
    fs::write(scene.path("stop"), "")?;
    churn.finish();
    let containers: std::collections::HashSet<_> = scene
        .stored()
        .samples
        .iter()
        .map(|sample| sample.label("container_id").to_owned())
        .collect();
    agent.stop();
    ensure!(containers.len() > quarter, "only {} containers were sampled", containers.len());

    let mut table = Table::default();
    table.row("containers sampled", containers.len() as f64, "");
    for (figure, (what, unit)) in
        [("memory", "MiB"), ("descriptors", ""), ("held files", "")].into_iter().enumerate()
    {
        let mean = |part: usize| {
            readings[part * quarter..][..quarter].iter().map(|reading| reading[figure]).sum::<f64>()
                / quarter as f64
        };
        table.row(format!("{what}, second quarter"), mean(1), unit);
        table
            .row(format!("{what}, last quarter"), mean(3), unit)
            .against("the second", mean(1))
            .target(Target::AtMost(1.1));
    }
    Ok(table)
}

fn reading(agent: &Cgroup) -> [f64; 3] {
    const PATH_ONLY: u32 = 0o10_000_000;
    let field = |file: String, key: &str| {
        let text = fs::read_to_string(file).ok()?;
        text.lines()
            .find_map(|line| Some(line.strip_prefix(key)?.split_whitespace().next()?.to_owned()))
    };
    let [mut memory, mut descriptors, mut held] = [0.0; 3];
    for pid in members(agent) {
        memory += field(format!("/proc/{pid}/smaps_rollup"), "Pss:")
            .and_then(|kib| kib.parse::<f64>().ok())
            .unwrap_or(0.0)
            / 1024.0;
        for entry in fs::read_dir(format!("/proc/{pid}/fdinfo")).into_iter().flatten().flatten() {
            let flags = field(entry.path().display().to_string(), "flags:")
                .and_then(|flags| u32::from_str_radix(&flags, 8).ok());
            descriptors += 1.0;
            held += f64::from(flags.is_some_and(|flags| flags & PATH_ONLY != 0));
        }
    }
    [memory, descriptors, held]
}
