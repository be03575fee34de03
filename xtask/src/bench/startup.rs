//! The time from launch to the first sample.
//!
//! The clock runs from before the fork until `nsprof: sampling` arrives through a pipe. nsprof
//! prints that once every CPU's event is enabled. Each round is five launches, with warm caches.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Cmd, Scene};

use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, peers};

const LAUNCHES_PER_ROUND: u32 = 5;

pub fn measure(options: &Options) -> Result<Table> {
    let [launches] = interleave(options.rounds * LAUNCHES_PER_ROUND, [()], |()| launch())?;
    let mut table = Table::default();
    table
        .row("launch to first sample", launches.median(|milliseconds| *milliseconds), "ms")
        .target(Target::AtMost(200.0));
    Ok(table)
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
