//! What the samples' times add to a window, and how well they show a service's stalls.
//!
//! Two agents at their defaults, one of them with waits, watch `services.rs` on a fully busy machine. Beside those, a
//! Node service is a third busy with requests, and its event loop is held for 300 ms twice in each round of 10 s.
//! The truth is that service's own clock. A false stall is one of 200 ms or more that it did not have.

use std::fs;

use anyhow::{Context, Result};
use nsprof_tests::{Agent, Cmd, Scene, Window, paths, sizes_with_and_without_times};
use serde_json::Value;

use super::table::{Table, Target};
use super::{Options, node, services};

/// In milliseconds. The first is no multiple of the second, so stalls come at every phase of the clock.
const BETWEEN_STALLS: u32 = 4990;
const PERIOD: f64 = 1000.0 / 19.0;

pub fn measure(options: &Options) -> Result<Table> {
    let (scene, mut table) = (Scene::new(), Table::default());
    let _services = services::start(&scene);
    let events = ["cpu", "cpu,wait"];
    let agents =
        events.map(|it| Agent::start(&scene, Cmd::nsprof(&format!("agent -e {it} --dir {it}"))));
    let search = Cmd::new(node::program()).arg(paths::workload_sources().join("node/search.js"));
    let mut search = scene.start(search.words(&format!("{} {BETWEEN_STALLS}", 2 * options.rounds)));
    while search.is_running() {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    let printed = search.finish().exited_with(0).stdout();
    agents.into_iter().for_each(|agent| _ = agent.stop());

    for store in events {
        let mut sizes = [0.0; 2];
        for window in Window::all_in(&scene.reach(&scene.path(store))) {
            let [with, without] = sizes_with_and_without_times(&fs::read(window.path)?);
            sizes = [sizes[0] + with as f64, sizes[1] + without as f64];
        }
        let growth = 100.0 * (sizes[0] / sizes[1] - 1.0);
        table
            .row(format!("-e {store}: times add to a window"), growth, "%")
            .target(Target::AtMost(10.0));
    }

    let flags = "report cpu --where service_name=search.js --stalls 200ms -o table.json";
    scene.run(Cmd::nsprof(flags)).exited_with(0);
    let report: Value = serde_json::from_slice(&fs::read(scene.path("table.json"))?)?;
    let stalls = report["stalls"].as_array().context("the report has no stalls")?.iter();
    let seen =
        stalls.map(|it| ["start", "nanoseconds"].map(|key| it[key].as_f64().unwrap_or(0.0) / 1e6));
    let (mut seen, mut errors, mut missed) = (Vec::from_iter(seen), [0f64; 2], 0.0);
    let mut first = f64::MAX;
    for line in printed.lines() {
        let truth: Vec<f64> = line.split(' ').skip(1).map(str::parse).collect::<Result<_, _>>()?;
        first = first.min(truth[0]);
        let overlaps = |it: &mut [f64; 2]| it[0] < truth[0] + truth[1] && truth[0] < it[0] + it[1];
        match seen.extract_if(.., overlaps).next() {
            Some(stall) => errors = [0, 1].map(|at| errors[at].max((stall[at] - truth[at]).abs())),
            None => missed += 1.0,
        }
    }
    // Until then, Node is starting.
    seen.retain(|stall| stall[0] > first - 2000.0);
    table
        .row(format!("stalls missed, of {}", printed.lines().count()), missed, "")
        .target(Target::AtMost(0.0));
    table.row("false stalls", seen.len() as f64, "").target(Target::AtMost(0.0));
    for (what, error) in ["start", "length"].into_iter().zip(errors) {
        let row = table.row(format!("the largest error in a {what}"), error, "ms");
        row.against("a period", PERIOD).target(Target::AtMost(2.0));
    }
    Ok(table)
}
