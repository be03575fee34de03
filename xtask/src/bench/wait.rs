//! What `-e wait` costs, at the default frequency.
//!
//! Two threads on one CPU hand a byte back and forth. A switch's cost is how much longer the quickest batch
//! of handings takes than with no profiler, and includes the stacks that are taken. Outside the target, nsprof watches a
//! sleeping process or an empty cgroup. pgbench runs with four clients against a server without fsync,
//! so that it is bound by CPU and switches, and the target is both of them. Each measurement is short,
//! and there are several in each round, since a shared machine drifts by more than the targets.

use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use nsprof_tests::{Cgroup, Cmd, Output, Process, Program, Scene, Signal, eventually};

use super::Options;
use super::rounds::interleave;
use super::table::{Table, Target};

const IN_A_ROUND: u32 = 4;
const SWITCHES_IN_A_ROUND: u32 = 8;
/// For each CPU, at the default frequency.
const BUDGET: f64 = 4.0 * 99.0;
/// For nsprof to read a server's files, which it does once.
const SETTLING: Duration = Duration::from_millis(700);

#[derive(Clone, Copy)]
enum Watched {
    Nothing,
    OtherProcess,
    OtherCgroup,
    Itself,
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    switches(options, &mut table)?;
    pgbench(options, &mut table)?;
    Ok(table)
}

/// The number that comes before these words.
pub fn figure(output: &Output, words: &str) -> Result<f64> {
    let stdout = output.stdout();
    let before = stdout.split_once(words).and_then(|(before, _)| before.split_whitespace().last());
    Ok(before.with_context(|| format!("no {words:?} from {output}"))?.parse()?)
}

fn start(scene: &Scene, target: &str) -> Process {
    let mut profiler = scene.start(Cmd::nsprof("record -e wait").words(target));
    profiler.await_sampling();
    profiler
}

fn switches(options: &Options, table: &mut Table) -> Result<()> {
    let program = Program::from_c("switches", &["bench/switches.c"], "-pthread");
    let seconds = f64::from(options.seconds) / f64::from(SWITCHES_IN_A_ROUND);
    let workload = Cmd::new("taskset").words("-c 0").then(program.steps(&seconds.to_string()));
    let scene = Scene::new();
    let (empty, sleeper) = (Cgroup::v2(&scene), scene.start(Cmd::new("cat")));
    let all = [Watched::Nothing, Watched::OtherProcess, Watched::OtherCgroup, Watched::Itself];
    let [alone, process, cgroup, inside] =
        interleave(options.rounds * SWITCHES_IN_A_ROUND, all, |watched| {
            let profiler = match watched {
                Watched::Nothing => None,
                Watched::OtherProcess => Some(start(&scene, &format!("-p {}", sleeper.pid()))),
                Watched::OtherCgroup => Some(start(&scene, &format!("--cgroup {}", empty.name))),
                Watched::Itself => Some(start(&scene, "")),
            };
            let nanoseconds = figure(&scene.run(workload.clone()), " ns for a switch")?;
            let stacks = profiler.map_or(0, |profiler| {
                profiler.signal(Signal::INT);
                profiler.finish().exited_with(0);
                scene.profile().counted("samples taken")
            });
            Ok((nanoseconds, stacks as f64 / seconds))
        })?;
    let base = alone.least(|it| it.0);
    table.row("a handing, with no profiler", base, "ns");
    table.median("the same, in each batch", &alone, |it| it.0, "ns");
    for (what, series, most) in [
        ("outside a process", &process, 300.0),
        ("outside a cgroup", &cgroup, 300.0),
        ("inside the target", &inside, 1000.0),
    ] {
        let added = series.least(|it| it.0) - base;
        table.row(format!("added to a switch {what}"), added, "ns").target(Target::AtMost(most));
        table.median("the same, in each batch", series, |it| it.0 - base, "ns");
    }
    table.row(
        "samples in a second, with those that find the threshold",
        inside.median(|it| it.1),
        "",
    );
    table.note(format!(
        "The budget is {BUDGET} stacks a second for each of {} CPUs.",
        available_parallelism()?
    ));
    Ok(())
}

/// PostgreSQL with pgbench's tables, and no fsync.
pub struct Database<'a> {
    scene: &'a Scene,
    _server: Process,
}

fn postgresql(name: &str, words: &str) -> Cmd {
    let as_nobody = Cmd::new("setpriv").words("--reuid=nobody --regid=nogroup --clear-groups");
    as_nobody.arg(format!("/usr/lib/postgresql/15/bin/{name}")).words(words)
}

impl<'a> Database<'a> {
    pub fn start(scene: &'a Scene) -> Self {
        scene.run(postgresql("initdb", "--no-sync -D data")).exited_with(0);
        let server = postgresql("postgres", "-F -D data -k").arg(scene.path("")).arg("-h").arg("");
        let database = Self { scene, _server: scene.start(server) };
        eventually(|| database.pgbench("-i -s 4").stderr.contains("done in"));
        database
    }

    fn pgbench(&self, words: &str) -> Output {
        self.scene
            .run(postgresql("pgbench", words).arg("-h").arg(self.scene.path("")).arg("postgres"))
    }

    /// After a short run, in which a profiler gets to know the programs.
    pub fn transactions_in_a_second(&self, script: &str, seconds: u32) -> Result<f64> {
        self.pgbench(&format!("-n -t 200 {script}")).exited_with(0);
        sleep(SETTLING);
        figure(&self.pgbench(&format!("-n -c 4 -j 2 -T {seconds} {script}")), " (without initial")
    }
}

fn pgbench(options: &Options, table: &mut Table) -> Result<()> {
    let scene = Scene::new();
    let database = Database::start(&scene);
    let seconds = options.seconds.div_ceil(IN_A_ROUND);
    for (what, script) in [("pgbench", ""), ("pgbench, only selects", "-S")] {
        let [alone, watched] =
            interleave(options.rounds * IN_A_ROUND, [false, true], |&is_watched| {
                let profiler = is_watched.then(|| start(&scene, ""));
                let rate = database.transactions_in_a_second(script, seconds);
                drop(profiler.inspect(|it| it.signal(Signal::INT)).map(Process::finish));
                rate
            })?;
        table
            .median(format!("{what}: transactions in a second"), &watched, |&rate| rate, "")
            .against("unwatched", alone.median(|&rate| rate))
            .target(Target::AtLeast(0.97));
    }
    Ok(())
}
