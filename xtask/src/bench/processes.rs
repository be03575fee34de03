//! How memory grows from 100 to 1,000 processes of one binary.
//!
//! Each process execs the binary, burns its share of the same total CPU time, and stays until the
//! last has burned. Memory is as `memory.rs` defines it. Growth is taken with all alive, because
//! the brief peaks of start-up and naming would hide it.
//!
//! Only the state of each process may grow: its mappings, labels and stacks. That is read here as
//! 16 KiB at most, about a tenth of what a copy of libc's unwind information alone would take.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use nsprof_tests::Program;

use super::meter::{Meter, Usage};
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, peers};

const FEW: u32 = 100;
const MANY: u32 = 1000;
/// Each process burns for two sampling periods at least.
const FEWEST_SECONDS: u32 = 2;

pub fn measure(options: &Options) -> Result<Table> {
    let crowd = Program::from_c("crowd", &["bench/crowd.c"], "");
    let seconds = options.seconds.max(FEWEST_SECONDS);
    let [few, many] =
        interleave(options.rounds, [FEW, MANY], |count| run(&crowd, *count, seconds))?;

    let mut table = Table::default();
    let mut rows = |what, figure: fn(&Usage) -> f64| {
        table.median(format!("{what}, {FEW} processes"), &few, figure, "MiB");
        let row = table.median(format!("{what}, {MANY} processes"), &many, figure, "MiB");
        row.against("the above", few.median(figure));
        (few.median(figure), many.median(figure))
    };
    rows("peak memory", |usage| usage.peak_mib);
    let (few, many) = rows("with all alive", |usage| usage.settled_mib);
    let growth = (many - few) * 1024.0 / f64::from(MANY - FEW);
    table.row("growth for each process", growth, "KiB").target(Target::AtMost(16.0));
    Ok(table)
}

fn run(crowd: &Program, count: u32, seconds: u32) -> Result<Usage> {
    let meter = Meter::new();
    let workload = crowd.steps(&format!("{count} {}", seconds * 1_000_000 / count));
    let usage = meter.run(peers::nsprof_record().on(meter.workload(workload)))?;
    let named = meter.scene.profile().under(&["main"]);
    let seen =
        named.samples.iter().map(|sample| sample.label("pid")).collect::<BTreeSet<_>>().len();
    ensure!(seen * 10 >= count as usize * 9, "only {seen} of {count} processes have named samples");
    Ok(usage)
}
