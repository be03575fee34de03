//! Whether a week of 64 busy CPUs with `-e cpu,wait` fits the default store, and what it costs to keep
//! and to read.
//!
//! `services.rs` is recorded for 40 s, and every window is drawn from that at random, with a long tail
//! and with all the waits that the agent would keep: see the tests' `pool.rs`. A week of such windows
//! would take hours to make, so `host.rs` draws only the last seven hours as windows:
//!
//! - One of them goes through each grade, by the commands that an agent runs and in the heap that it
//!   gives them. That yields an hour's sizes, its upkeep, and the error of its coarsest form.
//! - Each of the 161 hours before it is drawn in one piece from that coarsest form, with new rare stacks.
//! - The last six hours are whole, and the last one is pprof files.
//!
//! An agent with the default limits then takes the store over, makes its summaries, and coarsens it
//! further if it has to. The ragged range begins and ends just inside the largest blocks, which takes
//! the most files. Times are wall-clock, from a warm page cache, and a query's memory is its peak RSS.

mod accuracy;
mod host;

use std::cell::Cell;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use host::{CPUS, HOURS, Host, MIB, WINDOWS_OF_AN_HOUR};
use nsprof_tests::{Agent, Cgroup, Cmd, Scene};

use super::memory::History;
use super::meter::{cpu_of, members};
use super::report::{self, Run};
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{HERTZ, Options, services};
use crate::shell::{Run as _, cargo};

const WHOLE_HOURS: u64 = 6;
const HOUR: f64 = 3600.0;
/// An agent that has had no draft for this long has nothing left to sum up.
const QUIET: Duration = Duration::from_secs(3);

pub fn build() -> Result<()> {
    services::install()?;
    cargo("build --locked --release --package nsprof-tests --example draw").run()
}

pub fn measure(options: &Options) -> Result<Table> {
    let (scene, mut table) = (Scene::new(), Table::default());
    record(&scene)?;
    let host = Host::ending_now(&scene)?;
    let coarsening = thread::scope(|scope| {
        let recent = scope.spawn(|| host.add_whole_hours(HOURS - WHOLE_HOURS..HOURS));
        let coarsening = host.add_older_hours(HOURS - WHOLE_HOURS, &mut table);
        recent.join().ok().context("drawing the recent hours panicked")?.and(coarsening)
    })?;

    let group = Cgroup::v2(&scene);
    let agent = take_over(&host, &group, &mut table)?;
    let summaries = cpu_of(&group)?.as_secs_f64();
    // The summaries of the whole week are charged to its whole hours, which have most of them.
    let upkeep = coarsening + summaries / WHOLE_HOURS as f64;
    table.row("an hour's upkeep", upkeep, "s");
    let share = 100.0 * upkeep / (HOUR * CPUS as f64);
    table.row("  of the host's CPU", share, "%").target(Target::AtMost(0.1));
    read(options, &host, &agent, &mut table)?;
    agent.stop();
    Ok(table)
}

fn record(into: &Scene) -> Result<()> {
    let scene = Scene::new();
    let _services = services::start(&scene);
    let flags = format!("agent --dir store -e cpu,wait -F {HERTZ}");
    let agent = Agent::start(&scene, Cmd::nsprof(&flags));
    sleep(Duration::from_secs(40));
    agent.stop();
    let merge = Cmd::nsprof("report store --where service_name!=nsprof -o");
    scene.run(merge.arg(into.path(host::RECORDING))).exited_with(0);
    Ok(())
}

/// Returns when the agent has nothing left to sum up.
fn take_over(host: &Host, group: &Cgroup, table: &mut Table) -> Result<Agent> {
    let flags = "agent --dir store --retain 8d --interval 1h --listen :0 --web :0";
    let agent = Agent::start(host.scene, group.holding(Cmd::nsprof(flags)));
    let (began, last_at_work) = (Instant::now(), Cell::new(Instant::now()));
    let memory = History::record(|| {
        sleep(Duration::from_millis(20));
        if host.sizes("store", ".nsprof-draft-").is_ok_and(|drafts| !drafts.is_empty()) {
            last_at_work.set(Instant::now());
        }
        (last_at_work.get().elapsed() < QUIET).then(|| members(group))
    })?;
    table.row("making all the summaries", (last_at_work.get() - began).as_secs_f64(), "s");
    table.row("  the agent's memory", memory.peak_mib(..), "MiB").target(Target::AtMost(512.0));
    ensure!(agent.metric("nsprof_store_upkeep_failures_total", "") == 0.0, "a sum has failed");

    let mib =
        |part| -> Result<_> { Ok(host.sizes("store", part)?.iter().sum::<u64>() as f64 / MIB) };
    table.row("the store", mib("")?, "MiB").target(Target::AtMost(1024.0));
    for (what, part) in [
        ("  pprof files", ".pb.gz"),
        ("  whole history", ".whole."),
        ("  the coarsest history", ".common-stacks."),
        ("  summaries", "nsprof-summary-"),
    ] {
        table.row(what, mib(part)?, "MiB");
    }
    // The agent also counts the minutes that have passed since the last window.
    for (what, metric, hours) in [
        ("it goes back", "nsprof_store_kept_seconds", HOURS as f64),
        ("  with every detail", "nsprof_store_whole_seconds", WHOLE_HOURS as f64),
    ] {
        let kept = hours.min(agent.metric(metric, "") / HOUR);
        table.row(what, kept, "h").target(Target::AtLeast(hours));
    }
    let deleted = agent.metric("nsprof_store_deleted_files_total", "size");
    table.row("  files deleted for room", deleted, "").target(Target::AtMost(0.0));
    Ok(agent)
}

fn read(options: &Options, host: &Host, agent: &Agent, table: &mut Table) -> Result<()> {
    const END: u64 = HOURS * WINDOWS_OF_AN_HOUR;
    let last = |hours: u64| [END - hours * WINDOWS_OF_AN_HOUR, END];
    let ragged = |[since, until]: [u64; 2]| [since + 1, until - 1];
    let seconds = |range: [u64; 2]| range.map(|windows| host.time_after(windows));
    let report = |range, flags: &str| {
        let [since, until] = seconds(range);
        Cmd::nsprof(&format!("report store --since {since} --until {until} {flags}"))
    };
    let query = |route: &str, range| {
        let [since, until] = seconds(range);
        let parameters = format!("since={since}000&until={until}000");
        // As the agent runs it, but with no limit on its memory, so that this can be read.
        let process = format!("query --most-heap={} {route} store", u32::MAX);
        (
            format!("/api/{route}?{parameters}"),
            Cmd::nsprof(&process).env(&format!("NSPROF_QUERY={parameters}")),
        )
    };
    let week = ragged(last(HOURS));
    let [timeline, stacks] = ["timeline", "stacks"].map(|route| query(route, week));
    for (path, _) in [&timeline, &stacks] {
        let answer = agent.ask(path);
        if answer.status != 200 {
            table.note(format!("The agent refuses {path}: {}", answer.text()));
        }
    }
    let cases = [
        ("report, the last hour", report(last(1), "")),
        ("report, a ragged 6 hours", report(ragged(last(WHOLE_HOURS)), "")),
        ("report, the week", report(last(HOURS), "")),
        ("report, a ragged week", report(week, "")),
        ("report, the waits of that", report(week, "-e wait")),
        ("the page's timeline of that", timeline.1),
        ("the page's stacks", stacks.1),
    ];
    let run = |(_, cmd): &&(_, Cmd)| report::run(host.scene, cmd);
    for ((what, _), runs) in cases.iter().zip(interleave(options.rounds, cases.each_ref(), run)?) {
        let time = |run: &Run| run.milliseconds;
        table.median(*what, &runs, time, "ms").target(Target::AtMost(2000.0));
        table.median("  its memory", &runs, |run| run.mib, "MiB").target(Target::AtMost(256.0));
    }
    Ok(())
}
