//! How fast a week in a full store is read, with its summaries, and in how much memory.
//!
//! `services.rs` is recorded for 40 s. Each window is then drawn from that at random, so that none
//! repeats: one sample in a thousand is a new cross of two stacks, and each hour has other PIDs. The
//! machine has as many busy CPUs as leave the week within the default `--max-disk`. The older windows
//! are merged, as an agent would have them. An agent makes the summaries, and serves the page's queries.
//!
//! The ragged range begins and ends just inside the largest blocks, which takes the most summaries.
//! Times are wall-clock, from a warm page cache, and memory is the peak RSS.

use std::fs;
use std::path::Path;
use std::thread::{self, sleep};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Agent, Cmd, Pool, Scene};

use super::report::{self, Run};
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{HERTZ, Options, services};

const WINDOW: Duration = Duration::from_secs(10);
const WEEK: u64 = 7 * 24 * 360;
const MERGED: u64 = 30;
const SAMPLES_OF_A_CPU: usize = 190;
/// The rest of a GiB is for the summaries.
const ROOM: u64 = 940 << 20;
const RAGGED: [u64; 2] = [31, 4 * 12960 - 1];
const MIB: f64 = 1024.0 * 1024.0;

pub fn measure(options: &Options) -> Result<Table> {
    let (pool, scene, mut table) = (record()?, Scene::new(), Table::default());
    let store = scene.path("store");
    let first = Duration::from_secs(UNIX_EPOCH.elapsed()?.as_secs()) - WINDOW * WEEK as u32;
    let cpus = fill(&pool, first, &store)?;
    let files = fs::read_dir(&store)?.count();
    let [since, until] = RAGGED.map(|number| (first + WINDOW * (number as u32 - 1)).as_secs());
    let ragged = format!("--since {since} --until {}", until + 1);
    let report = |flags: &str| Cmd::nsprof(&format!("report store {flags}"));
    let (began, exact) = (Instant::now(), scene.run(report(&ragged)).exited_with(0).stdout());
    table.row("the ragged range without summaries", began.elapsed().as_secs_f64(), "s");

    let flags = "agent --dir store --retain 8d --max-disk 2GiB --interval 1h --web 127.0.0.1:0";
    let (began, agent) = (Instant::now(), Agent::start(&scene, Cmd::nsprof(flags)));
    // The oldest of the largest is made last.
    while sizes(&store, "nsprof-summary-1-12960-")?.is_empty() {
        ensure!(began.elapsed().as_secs() < 900, "the agent has not made every summary");
        sleep(Duration::from_secs(1));
    }
    table.row("making all the summaries", began.elapsed().as_secs_f64(), "s");
    for (what, prefix) in [("the store", ""), ("its summaries", "nsprof-summary-")] {
        table.row(what, sizes(&store, prefix)?.iter().sum::<u64>() as f64 / MIB, "MiB");
    }
    let summed = scene.run(report(&ragged)).exited_with(0).stdout();
    ensure!(summed == exact, "the summaries change the report:\n{summed:.2000}\n{exact:.2000}");

    let query = |route: &str, parameters: &str| {
        let parameters = format!("since={since}000&until={until}999{parameters}");
        let answer = agent.ask(&format!("/api/{route}?{parameters}"));
        assert!(answer.status == 200, "{route}: {}", answer.text());
        // As the agent runs it, so that its memory can be read.
        let process = format!("query --most-heap={} {route} store", 256 << 20);
        Cmd::nsprof(&process).env(&format!("NSPROF_QUERY={parameters}"))
    };
    let cases = [
        ("report, the week", report("--since 7d")),
        ("report, the ragged range", report(&ragged)),
        ("report, that for one service", report(&format!("{ragged} --where comm=java"))),
        ("the page's timeline of that", query("timeline", "")),
        ("the page's stacks", query("stacks", "")),
        ("those of one service", query("stacks", "&where=comm%3Djava")),
    ];
    let series = interleave(options.rounds, cases.each_ref(), |(_, cmd)| report::run(&scene, cmd))?;
    for ((what, _), runs) in cases.iter().zip(series) {
        let time = |run: &Run| run.milliseconds;
        table.median(*what, &runs, time, "ms").target(Target::AtMost(2000.0));
        table.median("  its memory", &runs, |run| run.mib, "MiB").target(Target::AtMost(256.0));
    }
    agent.stop();
    table.note(format!(
        "{files} files of {cpus} busy CPUs, drawn from {} distinct stacks. The reports are the same with summaries and without.",
        pool.distinct_stacks()
    ));
    Ok(table)
}

fn record() -> Result<Pool> {
    let scene = Scene::new();
    let _services = services::start(&scene);
    let flags = format!("agent --dir store -F {HERTZ} --interval 20s");
    let agent = Agent::start(&scene, Cmd::nsprof(&flags));
    sleep(Duration::from_secs(40));
    agent.stop();
    scene.run(Cmd::nsprof("report store -o pool.pb.gz")).exited_with(0);
    Ok(Pool::new(&fs::read(scene.path("pool.pb.gz"))?))
}

/// Returns the number of CPUs.
fn fill(pool: &Pool, first: Duration, folder: &Path) -> Result<usize> {
    let store = |number: u64, windows: u64, cpus: usize, folder: &Path| {
        let span = (first + WINDOW * (number as u32 - 1), WINDOW * windows as u32);
        let samples = windows as usize * cpus * SAMPLES_OF_A_CPU;
        pool.store(number..=number + windows - 1, span, samples, folder).next_multiple_of(4096)
    };
    let trial = folder.with_file_name("trial");
    let merged_week = |cpus| store(1, MERGED, cpus, &trial) * WEEK / MERGED;
    let cpus =
        (1..=64).rev().find(|&cpus| merged_week(cpus) < ROOM / 4 * 3).context("no week fits")?;
    let unmerged = (ROOM - merged_week(cpus)) / store(1, 1, cpus, &trial);
    let merged = WEEK.saturating_sub(unmerged) / MERGED;
    let files = (0..merged).map(|file| (1 + file * MERGED, MERGED));
    let files: Vec<_> =
        files.chain((merged * MERGED + 1..=WEEK).map(|number| (number, 1))).collect();
    thread::scope(|scope| {
        for half in 0..2 {
            let share = files.iter().skip(half).step_by(2);
            scope.spawn(move || {
                share.for_each(|&(number, windows)| _ = store(number, windows, cpus, folder))
            });
        }
    });
    Ok(cpus)
}

fn sizes(folder: &Path, prefix: &str) -> Result<Vec<u64>> {
    let files = fs::read_dir(folder)?.flatten();
    let chosen = files.filter(|file| file.file_name().to_string_lossy().starts_with(prefix));
    Ok(chosen.filter_map(|file| Some(file.metadata().ok()?.len().next_multiple_of(4096))).collect())
}
