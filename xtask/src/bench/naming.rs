//! The time and peak memory that it takes to name a profile of a large binary.
//!
//! There are two workloads. rustc compiles a file: its libraries have large symbol tables, but
//! rustup's have no DWARF. And nsprof's own debug build, which has both, profiles a spinning thread.
//!
//! nsprof's time runs from the command's end to its exit, plus all the CPU time that its workers,
//! which do the naming, had used before. Its memory is that of the whole run, rings included.
//!
//! perf's time and memory are those of `perf report` alone, without inlined frames. It reports once
//! on DWARF stacks, which is the job that nsprof does, and once on samples without stacks, which is
//! the least that it can do. Total CPU time covers recording too. `meter.rs` keeps the accounts.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use nsprof_tests::{Cmd, Spin, paths};

use super::meter::Meter;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{Options, peers, symbolizer, toolchain};
use crate::shell::{Run, cargo};

struct Workload {
    name: &'static str,
    command: Cmd,
    files: Vec<PathBuf>,
    /// Part of a name that shows that a profile of it has been named.
    landmark: &'static str,
}

enum Namer {
    Nsprof,
    Perf { record_flags: &'static str },
}

struct Naming {
    milliseconds: f64,
    total_cpu_milliseconds: f64,
    peak_mib: f64,
}

/// With full DWARF for its own code, where the dev profile has only line tables.
pub fn build_debug_nsprof() -> Result<()> {
    cargo("build --locked --package profiler-user")
        .args(["--config", "profile.dev.package.profiler-user.debug=true"])
        .run()?;
    fs::copy(paths::target_dir().join("debug/nsprof"), debug_nsprof())?;
    Ok(())
}

fn debug_nsprof() -> PathBuf {
    paths::target_dir().join("debug/nsprof-dwarf")
}

pub fn measure(options: &Options) -> Result<Table> {
    let mut table = Table::default();
    for workload in [compiler(&toolchain::sysroot()?)?, debug_build()?] {
        compare(&workload, options, &mut table)?;
    }
    Ok(table)
}

fn compiler(sysroot: &Path) -> Result<Workload> {
    let command = Cmd::new(sysroot.join("bin/rustc"))
        .words("--edition=2024 --crate-type=lib -O -g -Ccodegen-units=1")
        .arg(paths::workload_sources().join("bench/generics.rs"));
    let is_compiler = |file: &fs::DirEntry| {
        let name = file.file_name().display().to_string();
        name.starts_with("librustc_driver") || name.starts_with("libLLVM.so")
    };
    let files = fs::read_dir(sysroot.join("lib"))?.flatten().filter(is_compiler);
    let files = files.map(|file| file.path()).collect();
    Ok(Workload { name: "rustc", command, files, landmark: "rustc_middle" })
}

fn debug_build() -> Result<Workload> {
    let binary = debug_nsprof();
    ensure!(binary.exists(), "{} is missing: run without --no-build", binary.display());
    let spin = Spin::named("inner").build();
    let command =
        Cmd::new(&binary).words("record -F 4999 -o inner.pb.gz").on(spin.steps("burn 1000"));
    Ok(Workload { name: "debug build", command, files: vec![binary], landmark: "gimli" })
}

fn compare(workload: &Workload, options: &Options, table: &mut Table) -> Result<()> {
    let perf = |record_flags| Namer::Perf { record_flags };
    let namers = [Namer::Nsprof, perf("--call-graph dwarf"), perf("")];
    let [ours, stacks, flat] = interleave(options.rounds, namers, |namer| name(workload, namer))?;

    let name = workload.name;
    let sizes = workload.files.iter().map(|file| symbolizer::symbol_and_dwarf_bytes(file));
    table.row(format!("{name}: symbols and DWARF"), sizes.sum::<Result<u64>>()? as f64 / 1e6, "MB");
    let mut rows = |what, unit, figure: fn(&Naming) -> f64, target: Option<Target>| {
        for (peer, theirs) in [("perf with stacks", &stacks), ("perf without", &flat)] {
            table.median(format!("{name}: {what}, {peer}"), theirs, figure, unit);
            let row = table.median(format!("{name}: {what}, nsprof"), &ours, figure, unit);
            row.against(peer, theirs.median(figure));
            if let Some(target) = target {
                row.target(target);
            }
        }
    };
    rows("time", "ms", |run| run.milliseconds, Some(Target::AtMost(0.5)));
    rows("peak memory", "MiB", |run| run.peak_mib, Some(Target::AtMost(1.0)));
    rows("total CPU", "ms", |run| run.total_cpu_milliseconds, None);
    Ok(())
}

fn name(workload: &Workload, namer: &Namer) -> Result<Naming> {
    let meter = Meter::new();
    let (command, landmark) = (meter.workload(workload.command.clone()), workload.landmark);
    let (time, cpu, peak_mib) = match namer {
        Namer::Nsprof => {
            let run = meter.run(peers::nsprof_record().on(command))?;
            let is_named = meter.scene.profile().frames().any(|it| it.name.contains(landmark));
            ensure!(is_named, "nsprof named nothing in {landmark}: {}", run.output);
            (run.time_after_workload + run.helpers_cpu_during_workload, run.cpu, run.peak_mib)
        }
        Namer::Perf { record_flags } => {
            let record = meter.run(peers::perf_record(record_flags).on(command))?;
            let report = Cmd::new("perf").words("report -i perf.data --stdio --no-inline");
            let report = meter.run(report)?;
            let is_named = report.output.stdout().contains(landmark);
            ensure!(is_named, "perf named nothing in {landmark}: {}", report.output);
            (report.time_after_workload, record.cpu + report.cpu, report.peak_mib)
        }
    };
    Ok(Naming {
        milliseconds: time.as_secs_f64() * 1e3,
        total_cpu_milliseconds: cpu.as_secs_f64() * 1e3,
        peak_mib,
    })
}
