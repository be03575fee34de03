//! Whether one core keeps up with 256 CPUs at 99 Hz.
//!
//! nsprof records the events of a real build at 997 Hz and replays them with no kernel: once with
//! each sample ten times over, and then with ten times that in samples, in processes and in
//! distinct stacks. The time is the pipeline's own CPU time, through to the encoded profile. The
//! workers that read and name files are other processes, and are not in it.
//!
//! A runtime's frames cannot be replayed, since its process has to be there to be read. So an agent also
//! samples `services.rs`, in rounds that each have as many samples as 10 s of those 256 CPUs. Its windows
//! are as long, unless they fill up. Nothing repeats, the services share the processor's caches, and the
//! workers and the store are in the time.

use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Agent, Cmd, Scene, paths};
use serde_json::Value;

use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, services};

const SCALES: [(&str, &str); 4] = [
    ("", "10,1,1"),
    ("samples", "100,1,1"),
    ("processes", "10,10,1"),
    ("distinct stacks", "10,1,10"),
];
const SAMPLES_OF_256_CPUS: f64 = 256.0 * 99.0;
const LIVE_HERTZ: f64 = 4999.0;

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = replay(options)?;
    sample_services(options, &mut table)?;
    Ok(table)
}

fn sample_services(options: &Options, table: &mut Table) -> Result<()> {
    let scene = Scene::new();
    let _services = services::start(&scene);
    let cpus = thread::available_parallelism()?.get() as f64;
    let window = Duration::from_secs_f64(10.0 * SAMPLES_OF_256_CPUS / LIVE_HERTZ / cpus);
    let flags = format!("-F {LIVE_HERTZ} --interval {}ms", window.as_millis());
    let agent = Cmd::nsprof("agent --dir store --listen 127.0.0.1:0").words(&flags);
    let agent = Agent::start(&scene, agent);
    let counters = || {
        ["samples", "cpu_seconds", "samples_lost", "stacks_truncated"]
            .map(|name| agent.metric(&format!("nsprof_{name}_total"), ""))
    };
    // Samples are counted as a window ends, so each round runs from the middle of one.
    sleep(window.mul_f64(1.5));
    let mut last = counters();
    let [rounds] = interleave(options.rounds, [()], |()| {
        sleep(window);
        let before = std::mem::replace(&mut last, counters());
        let [samples, seconds, lost, cut] = std::array::from_fn(|it| last[it] - before[it]);
        ensure!(samples > 0.0, "no window has ended");
        Ok([samples, samples / seconds, 100.0 * lost / samples, 100.0 * cut / samples])
    })?;
    agent.stop();
    table.median("services: samples in a round", &rounds, |it| it[0], "");
    table
        .median("services: samples in a second of one core", &rounds, |it| it[1], "")
        .against("256 CPUs at 99 Hz", SAMPLES_OF_256_CPUS)
        .target(Target::AtLeast(1.0));
    table.median("services: lost", &rounds, |it| it[2], "%");
    table.median("services: truncated", &rounds, |it| it[3], "%");
    Ok(())
}

fn replay(options: &Options) -> Result<Table> {
    let scales =
        (0..options.rounds).flat_map(|_| SCALES).map(|(_, scale)| format!("--scale={scale}"));
    let build = Cmd::shell(r#"for _ in 1 2 3; do cc -O2 -D_GNU_SOURCE -c "$0"/s*.c; done"#)
        .arg(paths::workload_sources());
    let run =
        Scene::new().run(scales.fold(Cmd::nsprof("replay"), Cmd::arg).on(build)).exited_with(0);
    let replays =
        run.stdout().lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
    let median = |scale: usize, key: &str| {
        let figures =
            replays.iter().skip(scale).step_by(SCALES.len()).map(|replay| replay[key].as_f64());
        let mut figures = figures.collect::<Option<Vec<_>>>().context("a replay lacks a figure")?;
        figures.sort_by(f64::total_cmp);
        figures.get(figures.len() / 2).copied().context("there was no replay")
    };

    let mut table = Table::default();
    let (samples, seconds) = (median(0, "samples")?, median(0, "seconds")?);
    table.row("samples", samples, "");
    table.row("frames in a sample", median(0, "frames")? / samples, "");
    table.row("time", seconds * 1e3, "ms");
    table
        .row("samples in a second of one core", samples / seconds, "")
        .against("256 CPUs at 99 Hz", SAMPLES_OF_256_CPUS)
        .target(Target::AtLeast(1.0));
    for (scale, (what, _)) in SCALES.iter().enumerate().skip(1) {
        let row = table.row(
            format!("time with ten times the {what}"),
            median(scale, "seconds")? * 1e3,
            "ms",
        );
        row.against("the first", seconds * 1e3).target(Target::AtMost(10.0));
    }
    Ok(table)
}
