//! How many stacks of the distribution's own stripped programs reach a true root.
//!
//! nsprof and `perf record --call-graph dwarf` sample one run of each job; there are no rounds, since
//! nothing is timed. Only the named program's samples count, and not those without a user stack.
//!
//! Neither profiler's word is taken for a root. The outermost frame has to be at its file's entry
//! point, or in a function that starts a thread or a goroutine. A stack that nsprof does not mark as
//! truncated, and that ends anywhere else, has a false root.

use std::collections::HashSet;
use std::fs;

use anyhow::{Result, ensure};
use nsprof_tests::{Cmd, Frame, Profile, Scene, entry_offset, paths};

use super::table::{Table, Target};
use super::{Options, peers};
use crate::tools::{self, Purpose};

/// Each job of `bench/stacks.sh`, and the base name of the program whose samples count.
const JOBS: &[(&str, &str)] = &[
    ("nginx_tls", "nginx"),
    ("openssl_speed", "openssl"),
    ("postgresql", "postgres"),
    ("redis", "redis-check-rdb"),
    ("sqlite", "sqlite3"),
    ("ffmpeg_x264", "ffmpeg"),
    ("ffmpeg_x265", "ffmpeg"),
    ("ffmpeg_vp9", "ffmpeg"),
    ("ffmpeg_decoders", "ffmpeg"),
    ("libjpeg_turbo", "tjbench"),
    ("webp", "cwebp"),
    ("numpy_openblas", "python3.11"),
    ("gmp_factor", "factor"),
    ("gnupg", "gpg"),
    ("zstd_round_trip", "zstd"),
    ("hugo_cgo", "hugo"),
    ("restic_go", "restic"),
    ("sccache_tokio", "sccache"),
];

const THREAD_ROOTS: &[&str] = &["clone", "__clone", "clone3", "__clone3", "_dl_start_user"];
/// The last two hand a thread to the scheduler, and Go's own tracebacks end there too.
const GO_ROOTS: &[&str] = &["goexit", "rt0_go", "mstart", "mcall", "morestack"];
/// `_start` is shorter than this.
const ENTRY_BYTES: u64 = 64;
const STACKS_SHOWN: usize = 3;

pub fn install_programs() -> Result<()> {
    tools::install_missing(Purpose::StacksBench)
}

pub fn measure(options: &Options) -> Result<Table> {
    let script = paths::workload_sources().join("bench/stacks.sh");
    let mut table = Table::default();
    for (job, program) in JOBS.iter().filter(|(job, _)| options.includes(job)) {
        eprintln!("  {job}");
        let scene = Scene::new();
        let step = |step| Cmd::new("bash").arg(&script).arg(step).arg(job);
        scene.run(step("prepare")).exited_with(0);
        let run = step("run").arg(options.seconds.to_string());
        let both = peers::nsprof_record().on(peers::perf_record("--call-graph dwarf").on(run));
        scene.run(both).exited_with(0);
        let profile = scene.profile().filter(|sample| {
            sample.label("exe").ends_with(&format!("/{program}"))
                && sample.stack.iter().any(|frame| !frame.is_in_kernel)
        });
        add_job(job, &profile, perf_share(&scene, &profile)?, &mut table)?;
    }
    Ok(table)
}

fn add_job(job: &str, profile: &Profile, perf: f64, table: &mut Table) -> Result<()> {
    let count = |profile: &Profile| profile.count() as f64;
    ensure!(count(profile) >= 200.0, "{job} ran too little:\n{profile}");
    let rest = profile.filter(|sample| !is_true_root(&sample.stack[0]));
    let false_roots = rest.filter(|sample| sample.stack[0].name != "[truncated]");
    let whole = 100.0 - 100.0 * count(&rest) / count(profile);
    let what = format!("{job}: whole, of {} samples", count(profile));
    table.row(what, whole, "%").target(Target::AtLeast(99.0));
    table
        .row(format!("{job}: perf's are {perf:.1} %; ahead by"), whole - perf, "%")
        .target(Target::AtLeast(0.0));
    table.row(format!("{job}: false roots"), count(&false_roots), "").target(Target::AtMost(0.0));
    for stacks in [&rest, &false_roots].into_iter().filter(|it| !it.samples.is_empty()) {
        for line in stacks.to_string().lines().take(STACKS_SHOWN).filter(|it| it.contains(';')) {
            table.note(format!("- {job}: {:.240}", line.trim()));
        }
    }
    Ok(())
}

pub fn is_true_root(frame: &Frame) -> bool {
    THREAD_ROOTS.contains(&frame.name.as_str())
        || frame.name.strip_prefix("runtime.").is_some_and(|name| GO_ROOTS.contains(&name))
        || entry_offset(&frame.module).is_some_and(|it| frame.offset.wrapping_sub(it) < ENTRY_BYTES)
}

/// Of the same processes. perf names no stripped Go, so a root also counts by its address.
fn perf_share(scene: &Scene, ours: &Profile) -> Result<f64> {
    let pids: HashSet<_> = ours.samples.iter().map(|sample| sample.label("pid")).collect();
    let roots = ours.samples.iter().map(|sample| &sample.stack[0]).filter(|it| is_true_root(it));
    let roots: HashSet<_> = roots.map(|it| (it.module.as_str(), it.offset)).collect();
    let script = "perf script -i perf.data -F pid,ip,sym,dso --no-inline --max-stack 2048 >stacks";
    scene.run(Cmd::shell(script)).exited_with(0);
    let (mut whole, mut all) = (0.0, 0.0);
    for stack in fs::read_to_string(scene.path("stacks"))?.split("\n\n") {
        let mut lines = stack.lines().map(str::trim).filter(|line| !line.is_empty());
        let is_ours = lines.next().is_some_and(|pid| pids.contains(pid));
        let mut frames = lines.rev().filter_map(perf_frame).filter(|it| it.module.starts_with('/'));
        if is_ours {
            let is_root = |it: Frame| is_true_root(&it) || roots.contains(&(&it.module, it.offset));
            whole += f64::from(frames.next().is_some_and(is_root));
            all += 1.0;
        }
    }
    ensure!(all > 0.0, "perf has no samples of these processes");
    Ok(100.0 * whole / all)
}

/// From a line such as `27249 main (/usr/bin/app)`.
fn perf_frame(line: &str) -> Option<Frame> {
    let (offset, rest) = line.split_once(' ')?;
    let (name, module) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    let offset = u64::from_str_radix(offset, 16).ok()?;
    Some(Frame { name: name.into(), module: module.into(), offset, ..Frame::default() })
}
