//! How fast the pipeline is, alone.
//!
//! nsprof records the events of a real build at 997 Hz and replays them with no kernel: once with
//! each sample ten times over, and then with ten times that in samples, in processes and in
//! distinct stacks. The time is the pipeline's own CPU time, through to the encoded profile. The
//! workers that read and name files are other processes, and are not in it.

use anyhow::{Context, Result};
use nsprof_tests::{Cmd, Scene, paths};
use serde_json::Value;

use super::Options;
use super::table::{Table, Target};

const SCALES: [(&str, &str); 4] = [
    ("", "10,1,1"),
    ("samples", "100,1,1"),
    ("processes", "10,10,1"),
    ("distinct stacks", "10,1,10"),
];
const SAMPLES_OF_256_CPUS: f64 = 256.0 * 99.0;

pub fn measure(options: &Options) -> Result<Table> {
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
