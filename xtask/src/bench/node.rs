//! Node: what its samples cost (see `warm.rs`), and whether they agree with its own `--cpu-prof`.
//!
//! Both sample one run of a real program. A stack has reached its root if it begins where a thread
//! does. V8's profiler has no stacks for the collector or for itself, so those are left out of the totals.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nsprof_tests::{Cmd, Frame, Program, Scene, node, paths};
use serde_json::Value;

use super::agreement::{self, Totals};
use super::table::Table;
use super::warm::{self, Subject};
use super::{Options, peers};
use crate::tools::{self, Purpose};

const RELEASE: &str = "24";
const DEPTH: usize = 30;
/// Not nsprof's period, or one would always sample the other's signal handler.
const PEER: &str = "--cpu-prof --cpu-prof-interval=1427 --cpu-prof-name=peer.json";

/// Parts of the names of the collector, and of the profiler as it starts and writes its file.
const UNSEEN: [&str; 2] = ["CollectGarbage", "node::profiler::"];

pub fn program() -> PathBuf {
    node::official(RELEASE)
}

pub fn packages() -> PathBuf {
    node::packages("bench", "typescript@5.9.3 effect@3.10.0 express@5.1.0")
}

pub fn install() -> Result<()> {
    program();
    packages();
    tools::install_missing(Purpose::NodeBench)
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    if options.includes("cost") {
        let sources = ["bench/gaps_addon.c", "bench/gaps.c"];
        let addon = Program::from_c("gaps.node", &sources, "-shared -fPIC -Wl,-Bsymbolic");
        let script = paths::workload_sources().join("node/gaps.js");
        let workload = |flags: &str| Cmd::new(program()).words(flags).arg(&script).arg(&addon);
        let peer = Some(("--cpu-prof", "--cpu-prof --cpu-prof-interval=1003"));
        let subject = Subject {
            language: "JavaScript",
            depth: DEPTH,
            module: "[v8]",
            workload: &workload,
            peer,
        };
        warm::measure(&subject, options, &mut table)?;
    }
    for job in ["tsc", "express"].into_iter().filter(|job| options.includes(job)) {
        compare(job, options, &mut table)?;
    }
    Ok(table)
}

fn compare(job: &str, options: &Options, table: &mut Table) -> Result<()> {
    eprintln!("  {job}");
    let (scene, script) = (Scene::new(), paths::workload_sources().join("bench/node.sh"));
    let run = Cmd::new("bash").arg(script).arg(job).arg(options.seconds.to_string());
    let run = run.arg(program()).words(PEER).env(&format!("NODE_PATH={}", packages().display()));
    scene.run(peers::nsprof_record().on(run)).exited_with(0);

    let is_script = |frame: &Frame| ["[v8]", "[anon]"].contains(&frame.module.as_str());
    let scripted = scene.profile().filter(|sample| sample.stack.iter().any(is_script));
    agreement::add_roots(job, &scripted, table)?;
    let mut ours = Totals::default();
    for sample in scripted
        .samples
        .iter()
        .filter(|it| !it.stack.iter().any(|it| UNSEEN.iter().any(|part| it.name.contains(part))))
    {
        let functions = sample.stack.iter().filter(|it| is_script(it) && !it.file.is_empty());
        ours.add(
            functions.map(|it| format!("{} {}:{}", it.name, it.file, it.start_line)).collect(),
            sample.count as f64,
        );
    }
    let theirs = serde_json::from_slice(&fs::read(scene.path("peer.json"))?)?;
    agreement::add_difference(
        job,
        &ours,
        &peer_totals(&theirs).context("peer.json is malformed")?,
        table,
    )
}

fn peer_totals(profile: &Value) -> Option<Totals> {
    let (mut totals, mut callers) = (Totals::default(), HashMap::<u64, Vec<String>>::new());
    // A node comes before its children.
    for node in profile["nodes"].as_array()? {
        let mut stack = callers.remove(&node["id"].as_u64()?).unwrap_or_default();
        let frame = &node["callFrame"];
        let (file, line) = (
            frame["url"].as_str()?.trim_start_matches("file://"),
            frame["lineNumber"].as_i64()? + 1,
        );
        let name = Some(frame["functionName"].as_str()?)
            .filter(|it| !it.is_empty())
            .unwrap_or("(anonymous)");
        stack.extend((!file.is_empty()).then(|| format!("{name} {file}:{line}")));
        for child in node["children"].as_array().into_iter().flatten() {
            callers.insert(child.as_u64()?, stack.clone());
        }
        totals.add(stack, node["hitCount"].as_f64()?);
    }
    Some(totals)
}
