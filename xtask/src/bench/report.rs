//! How fast stored profiles are read back, and in how much memory.
//!
//! The agent benchmark's native processes are recorded into 30 windows, each with the 3,040 samples that
//! 16 busy CPUs give in 10 s at the agent's defaults. These are stored in turn, with new times, for an
//! hour and for a day. Times are wall-clock, from a warm page cache, and memory is the peak RSS.

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Agent, Cmd, Profile, Scene, Undated};

use super::rounds::interleave;
use super::table::{Table, Target};
use super::{HERTZ, Options, agent};

const SAMPLES_IN_A_WINDOW: u32 = 16 * 19 * 10;
const RECORDED: usize = 30;
const WINDOW: Duration = Duration::from_secs(10);
const HOUR: usize = 360;
const MERGED: usize = 1000;

pub struct Run {
    pub milliseconds: f64,
    pub mib: f64,
}

pub fn measure(options: &Options) -> Result<Table> {
    let windows = record()?;
    let scene = Scene::without_namespaces();
    let undated: Vec<_> = windows.iter().map(|window| Undated::new(window)).collect();
    let store = |(number, window): (u32, &Undated)| {
        let start = Duration::from_secs(1 << 30) + WINDOW * number;
        window.store(start, WINDOW, &scene.path("day"), number.into())
    };
    let day: Vec<_> = (1..).zip(undated.iter().cycle().take(24 * HOUR)).map(store).collect();
    link(&day[..HOUR], &scene.path("hour"))?;
    let with_files = |cmd: Cmd| day[..MERGED].iter().fold(cmd, Cmd::arg);
    // Built once, and out of the measurement.
    let pprof = Cmd::new("go").words("tool -n pprof").run_tool();
    let contenders = [
        Cmd::nsprof("report hour"),
        Cmd::nsprof("report day"),
        with_files(Cmd::nsprof("report -o ours.pb.gz")),
        with_files(Cmd::new(pprof.trim()).words("-proto -symbolize=none -output theirs.pb.gz"))
            .env("HOME=."),
    ];
    let [hour, day_long, ours, theirs] =
        interleave(options.rounds, contenders, |cmd| run(&scene, cmd))?;
    let total = |name: &str| {
        let top = Cmd::new(pprof.trim()).words("-top -nodecount=1 -unit=ns -symbolize=none");
        let top = top.arg(scene.path(name)).run_tool();
        top.lines().find_map(|line| {
            Some(line.split_once("Total samples = ")?.1.split(' ').next()?.to_owned())
        })
    };
    let totals = ["ours.pb.gz", "theirs.pb.gz"].map(total);
    ensure!(totals[0].is_some() && totals[0] == totals[1], "the merged totals differ: {totals:?}");

    let (time, memory) = (|run: &Run| run.milliseconds, |run: &Run| run.mib);
    let mut table = Table::default();
    table.median("an hour", &hour, time, "ms").target(Target::Below(1000.0));
    let row = table.median("a day", &day_long, time, "ms");
    row.against("an hour", hour.median(time)).target(Target::AtMost(24.0));
    table.median("an hour's memory", &hour, memory, "MiB");
    let row = table.median("a day's memory", &day_long, memory, "MiB");
    row.against("an hour's", hour.median(memory)).target(Target::AtMost(1.5));
    table.median("nsprof merging 1,000 profiles", &ours, time, "ms");
    let row = table.median("go tool pprof -proto", &theirs, time, "ms");
    row.against("nsprof", ours.median(time)).target(Target::AtLeast(3.0));
    table
        .median("nsprof's memory for that", &ours, memory, "MiB")
        .against("pprof's", theirs.median(memory));
    let (stacks, bytes) = (Profile::decode(&windows[0]).samples.len(), windows[0].len());
    table.note(format!(
        "A window has {stacks} distinct stacks in {} KiB. The merged totals are equal.",
        bytes / 1024
    ));
    Ok(table)
}

fn record() -> Result<Vec<Vec<u8>>> {
    let scene = Scene::new();
    let _crowd = agent::start_crowd(&scene);
    let cpus = std::thread::available_parallelism()?.get() as u32;
    let interval = Duration::from_secs(1) * SAMPLES_IN_A_WINDOW / (cpus * HERTZ);
    let flags =
        format!("agent --dir store -F {HERTZ} --interval {}ms", interval.as_millis().max(100));
    let agent = Agent::start(&scene, Cmd::nsprof(&flags));
    sleep(interval * (RECORDED as u32 + 3));
    agent.stop();
    let windows = scene.windows();
    let whole = windows.get(2..2 + RECORDED).context("the agent stored too few windows")?;
    whole.iter().map(|window| Ok(fs::read(&window.path)?)).collect()
}

fn link(files: &[PathBuf], folder: &Path) -> Result<()> {
    fs::create_dir(folder)?;
    files.iter().try_for_each(|file| {
        Ok(fs::hard_link(file, folder.join(file.file_name().context("a name")?))?)
    })
}

pub fn run(scene: &Scene, cmd: &Cmd) -> Result<Run> {
    let metered = Cmd::new("/usr/bin/time").words("--format %M --output peak").then(cmd.clone());
    let mut command = metered.to_command();
    let began = Instant::now();
    let output = command.current_dir(scene.path("")).output()?;
    let milliseconds = began.elapsed().as_secs_f64() * 1000.0;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let kibibytes: f64 = fs::read_to_string(scene.path("peak"))?.trim().parse()?;
    Ok(Run { milliseconds, mib: kibibytes / 1024.0 })
}
