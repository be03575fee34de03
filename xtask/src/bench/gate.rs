//! How often `report --fail-above 5` is wrong, at the default frequency.
//!
//! A job of 5 s splits its CPU time evenly between two functions, in turns far shorter than a period.
//! That is the split with the most sampling noise. In the slower job, one function takes half a second
//! more. Each is recorded four times a round. Every unchanged run is compared with each of the others and
//! with each slower one, so the pairs are not independent.

use anyhow::{Result, bail};
use nsprof_tests::{Cmd, Program, Scene};

use super::Options;
use super::table::{Table, Target};

const RUNS_IN_A_ROUND: u32 = 4;

pub fn measure(options: &Options) -> Result<Table> {
    let (scene, job) = (Scene::new(), Program::from_c("job", &["job.c"], ""));
    let runs = 0..options.rounds * RUNS_IN_A_ROUND;
    for run in runs.clone() {
        for (name, work) in [("same", "2500 2500"), ("slower", "3000 2500")] {
            let record = Cmd::nsprof(&format!("record -o {name}-{run}.pb.gz"));
            scene.run(record.on(job.steps(work))).exited_with(0);
        }
    }
    let failing = |name: &str| {
        let pairs = runs.clone().flat_map(|base| runs.clone().map(move |run| (base, run)));
        let (mut failed, mut all) = (0, 0);
        for (base, run) in pairs.filter(|(base, run)| base != run) {
            let flags =
                format!("report {name}-{run}.pb.gz --base same-{base}.pb.gz --fail-above 5");
            let output = Cmd::nsprof(&flags).to_command().current_dir(scene.path("")).output()?;
            failed += match output.status.code() {
                Some(code @ (0 | 3)) => code / 3,
                _ => bail!("{}", String::from_utf8_lossy(&output.stderr)),
            };
            all += 1;
        }
        Ok(100.0 * f64::from(failed) / f64::from(all))
    };
    let mut table = Table::default();
    table.row("unchanged pairs that fail", failing("same")?, "%").target(Target::AtMost(1.0));
    table
        .row("regressions of 10% that fail", failing("slower")?, "%")
        .target(Target::AtLeast(95.0));
    table.note(format!("Each figure is of {} pairs.", runs.len() * (runs.len() - 1)));
    Ok(table)
}
