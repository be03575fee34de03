//! What the samples' times add to a window, and how well they show a service's stalls.
//!
//! A Node service is a third busy with requests, and its event loop is held for 300 ms twice in each round of 10 s. It runs
//! alone, and then beside `services.rs` on a fully busy machine. Two agents watch at their defaults, one of them with waits.
//! The truth is the service's own clock. A false stall is one of 200 ms or more that it did not have.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use nsprof_tests::{Agent, Cmd, Scene, Window, paths, sizes_with_and_without_times};
use serde_json::Value;

use super::table::{Table, Target};
use super::{Options, node, services};

/// In milliseconds. The first is no multiple of the second, so stalls come at every phase of the clock.
const BETWEEN_STALLS: u32 = 4990;
/// Before that, Node is starting.
const WARM_BEFORE_THE_FIRST: f64 = 2000.0;
const PERIOD: f64 = 1000.0 / 19.0;

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    watch("alone", &Scene::new(), options, &mut table)?;
    let scene = Scene::new();
    let _services = services::start(&scene);
    watch("a full machine", &scene, options, &mut table)?;
    Ok(table)
}

fn watch(name: &str, scene: &Scene, options: &Options, table: &mut Table) -> Result<()> {
    let events = ["cpu", "cpu,wait"];
    let agents =
        events.map(|it| Agent::start(scene, Cmd::nsprof(&format!("agent -e {it} --dir {it}"))));
    let search = Cmd::new(node::program()).arg(paths::workload_sources().join("node/search.js"));
    let mut search = scene.start(search.words(&format!("{} {BETWEEN_STALLS}", 2 * options.rounds)));
    while search.is_running() {
        sleep(Duration::from_secs(1));
    }
    let printed = search.finish().exited_with(0).stdout();
    agents.into_iter().for_each(|agent| _ = agent.stop());

    for store in events {
        let mut sizes = [0.0; 2];
        for window in Window::all_in(&scene.reach(&scene.path(store))) {
            let [with, without] = sizes_with_and_without_times(&fs::read(window.path)?);
            sizes = [sizes[0] + with as f64, sizes[1] + without as f64];
        }
        let row = table.row(
            format!("{name}: times in a window of {store}"),
            100.0 * (sizes[0] / sizes[1] - 1.0),
            "%",
        );
        row.target(Target::AtMost(10.0));
    }
    let stall =
        |line: &str| line.split(' ').skip(1).map(str::parse).collect::<Result<Vec<f64>, _>>();
    judge(name, stalls(scene)?, &printed.lines().map(stall).collect::<Result<Vec<_>, _>>()?, table);
    Ok(())
}

/// Each one's start and length, in milliseconds.
fn stalls(scene: &Scene) -> Result<Vec<[f64; 2]>> {
    let flags = "report cpu --where service_name=search.js --stalls 100ms -o table.json";
    scene.run(Cmd::nsprof(flags)).exited_with(0);
    let report: Value = serde_json::from_slice(&fs::read(scene.path("table.json"))?)?;
    let stalls = report["stalls"].as_array().context("the report has no stalls")?.iter();
    Ok(stalls
        .map(|it| ["start", "nanoseconds"].map(|key| it[key].as_f64().unwrap_or(0.0) / 1e6))
        .collect())
}

fn judge(name: &str, mut seen: Vec<[f64; 2]>, truths: &[Vec<f64>], table: &mut Table) {
    let (mut errors, mut missed) = ([0f64; 2], 0.0);
    for truth in truths {
        let overlaps = |it: &mut [f64; 2]| it[0] < truth[0] + truth[1] && truth[0] < it[0] + it[1];
        match seen.extract_if(.., overlaps).max_by(|one, other| one[1].total_cmp(&other[1])) {
            Some(stall) => errors = [0, 1].map(|at| errors[at].max((stall[at] - truth[at]).abs())),
            None => missed += 1.0,
        }
    }
    seen.retain(|stall| stall[1] >= 200.0 && stall[0] > truths[0][0] - WARM_BEFORE_THE_FIRST);
    table
        .row(format!("{name}: stalls missed, of {}", truths.len()), missed, "")
        .target(Target::AtMost(0.0));
    table.row(format!("{name}: false stalls"), seen.len() as f64, "").target(Target::AtMost(0.0));
    for (what, error) in ["start", "length"].into_iter().zip(errors) {
        let row = table.row(format!("{name}: the largest error in a {what}"), error, "ms");
        row.against("a period", PERIOD).target(Target::AtMost(2.0));
    }
}
