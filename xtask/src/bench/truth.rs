//! `truth`: a hunt for wrong names. Each runtime's workload frees, moves and replaces its code in every
//! way that it can, while its thread's name says what truly runs.
//!
//! A recording and an agent at its defaults watch the same two minutes. The result is a count, and no
//! timing, so there is one round.

use anyhow::Result;
use nsprof_tests::truth::{JOBS, Verdict};
use nsprof_tests::{Agent, Cmd, Scene};

use super::Options;
use super::table::{Table, Target};

const SECONDS: u32 = 120;
/// Part of the time goes to collectors and compilers, and the rest has to give 100,000 samples.
const HERTZ: u32 = 1999;
const SEED: u32 = 7;

pub fn install() -> Result<()> {
    JOBS.iter().for_each(|(_, hunt)| _ = hunt());
    Ok(())
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    for (job, hunt) in JOBS.iter().filter(|(job, _)| options.includes(job)) {
        let (scene, hunt) = (Scene::new(), hunt());
        let agent = Agent::start(&scene, Cmd::nsprof("agent --dir store"));
        let recording = Cmd::nsprof(&format!("record -F {HERTZ}")).on(hunt.command(SEED, SECONDS));
        scene.run(recording).exited_with(0);
        agent.stop();
        let recorded = hunt.judge(&scene.profile());
        let samples = recorded.all.count() as f64;
        table.row(format!("{job}, record: samples"), samples, "").target(Target::AtLeast(1e5));
        add_verdict(&format!("{job}, record"), &recorded, &mut table);
        let stored = hunt.judge(&scene.stored());
        table.row(format!("{job}, agent: samples"), stored.all.count() as f64, "");
        add_verdict(&format!("{job}, agent"), &stored, &mut table);
    }
    Ok(table)
}

fn add_verdict(what: &str, verdict: &Verdict, table: &mut Table) {
    table
        .row(format!("{what}: wrong"), verdict.wrong.count() as f64, "")
        .target(Target::AtMost(0.0));
    let named = 100.0 * verdict.named_share();
    table.row(format!("{what}: named"), named, "%").target(Target::AtLeast(95.0));
    if !verdict.wrong.samples.is_empty() {
        table.note(format!("- {what}:\n{}", verdict.wrong));
    }
}
