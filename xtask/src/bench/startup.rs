//! The time from launch to the first sample, and the CPU time that a recording pays once.
//!
//! The clock runs from before the fork until `nsprof: sampling` arrives through a pipe. nsprof
//! prints that once every CPU's event is enabled. Each round is five launches, with warm caches.
//!
//! What is paid once is all the CPU time of recording a command of a twentieth of a second, which has
//! frames in libc and in the kernel.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Cmd, Scene};

use super::meter::Meter;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, peers};

const LAUNCHES_PER_ROUND: u32 = 5;

pub fn measure(options: &Options) -> Result<Table> {
    let [launches] = interleave(options.rounds * LAUNCHES_PER_ROUND, [()], |()| launch())?;
    let mut table = Table::default();
    table.median("launch to first sample", &launches, |it| *it, "ms").target(Target::AtMost(200.0));
    let [recordings] = interleave(options.rounds * LAUNCHES_PER_ROUND, [()], |()| paid_once())?;
    table.median("CPU paid once", &recordings, |it| *it, "ms").target(Target::AtMost(100.0));
    Ok(table)
}

fn paid_once() -> Result<f64> {
    let meter = Meter::new();
    let command =
        meter.workload(Cmd::new("dd").words("if=/dev/zero of=/dev/null bs=1 count=100000"));
    Ok(meter.run(peers::nsprof_record().on(command))?.cpu.as_secs_f64() * 1e3)
}

fn launch() -> Result<f64> {
    let scene = Scene::without_namespaces();
    let mut command = peers::nsprof_record().on(Cmd::new("/bin/true")).to_command();
    command.env_clear().current_dir(scene.path("")).stdout(Stdio::null()).stderr(Stdio::piped());
    let start = Instant::now();
    let mut nsprof = command.spawn().context("cannot start nsprof")?;
    let (mut sampling_after, mut said) = (None, Vec::new());
    for line in BufReader::new(nsprof.stderr.take().context("nsprof has no stderr")?).lines() {
        if said.push_mut(line?).starts_with("nsprof: sampling") {
            sampling_after.get_or_insert(start.elapsed());
        }
    }
    ensure!(nsprof.wait()?.success(), "nsprof failed:\n{}", said.join("\n"));
    Ok(sampling_after.context("nsprof never said that it was sampling")?.as_secs_f64() * 1e3)
}
