//! What `-e memory` costs a process that does nothing but fault, at the default frequency.
//!
//! The workload maps 1 MiB, touches each page and unmaps it, over and over. It is timed from launch to
//! exit, with a profiler that is already sampling and with none. There are four measurements in each
//! round, since a shared machine drifts by more than the target.

use anyhow::{Result, ensure};
use nsprof_tests::{Cmd, Program, Scene, Signal};

use super::Options;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::wait::figure;

const IN_A_ROUND: u32 = 4;
/// About a quarter of a second's worth.
const MEBIBYTES: u32 = 512;
const PAGES_IN_A_MEBIBYTE: f64 = 256.0;

pub fn measure(options: &Options) -> Result<Table> {
    let (scene, mebibytes) = (Scene::new(), MEBIBYTES * options.seconds);
    let program = Program::from_c("growth", &["growth.c"], "").steps(&format!("free:{mebibytes}"));
    let workload = Cmd::new("taskset").words("-c 0").then(program);
    let [alone, watched] = interleave(options.rounds * IN_A_ROUND, [false, true], |&is_watched| {
        let mut profiler = is_watched.then(|| scene.start(Cmd::nsprof("record -e memory")));
        profiler.iter_mut().for_each(|it| it.await_sampling());
        let timed = Cmd::shell(r#"start=$(date +%s%N); "$@"; echo $(($(date +%s%N) - start)) ns"#);
        let nanoseconds = figure(&scene.run(timed.arg("sh").then(workload.clone())), " ns")?;
        if let Some(profiler) = profiler {
            profiler.signal(Signal::INT);
            profiler.finish().exited_with(0);
            let seen = scene.profile().under(&["touch_and_free"]).growth() >> 20;
            ensure!(
                seen.abs_diff(mebibytes.into()) < seen / 10,
                "{seen} of {mebibytes} MiB were seen"
            );
        }
        Ok(nanoseconds / f64::from(mebibytes) / PAGES_IN_A_MEBIBYTE)
    })?;
    let time = |time: &f64| *time;
    let mut table = Table::default();
    table.median("a page, with no profiler", &alone, time, "ns");
    table
        .median("a page, watched", &watched, time, "ns")
        .against("the above", alone.median(time))
        .target(Target::AtMost(1.03));
    Ok(table)
}
