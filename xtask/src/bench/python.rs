//! What a Python sample costs, and what reading interpreters costs a process that has none.
//!
//! The workload and the figures are those of `cost.rs`: the interrupt, plus the profiler's CPU from
//! launch to named output. The native stack has 30 calls. The Python stack has 30 frames, each of
//! another function and file, under Debian's 3.11, and ends in the same spinning code.
//!
//! py-spy stops its target for longer than counts as a gap, and cannot keep up the rate, so its figure
//! is its CPU alone, over the samples that it took.

use std::fs;

use anyhow::{Context, Result, ensure};
use nsprof_tests::{Cmd, Program, Sample, paths, pypi};

use super::cost::{Placement, gaps_per_second};
use super::meter::Meter;
use super::rounds::interleave;
use super::table::{Table, Target};
use super::{HERTZ, Options, peers};

const DEPTH: usize = 30;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Unprofiled,
    /// With the runtimes' programs neither loaded nor looked for.
    NativeOnly,
    Native,
    Python,
    PySpy,
}

struct Run {
    gap_microseconds_per_second: f64,
    cpu_microseconds_per_sample: f64,
}

pub fn install_py_spy() -> Result<()> {
    pypi::py_spy();
    Ok(())
}

pub fn measure(options: &Options) -> Result<Table> {
    let placement = Placement::find()?;
    use Case::{Native, NativeOnly, PySpy, Python, Unprofiled};
    let cases = [Unprofiled, NativeOnly, Native, Python, PySpy];
    let [alone, native_only, native, python, py_spy] =
        interleave(options.rounds, cases, |case| run(*case, &placement, options.seconds))?;
    let undisturbed = alone.median(|run| run.gap_microseconds_per_second);
    let interrupt = |run: &Run| (run.gap_microseconds_per_second - undisturbed) / f64::from(HERTZ);
    let cpu = |run: &Run| run.cpu_microseconds_per_sample;
    let both = |run: &Run| interrupt(run) + cpu(run);

    let mut table = Table::default();
    for (name, series) in
        [("native, without runtimes", &native_only), ("native", &native), ("Python", &python)]
    {
        table.median(format!("{name}: interrupt"), series, interrupt, "µs");
        table.median(format!("{name}: profiler CPU"), series, cpu, "µs");
    }
    let row = table.median("a Python sample", &python, both, "µs");
    row.against("a native one", native.median(both)).target(Target::AtMost(2.0));
    table.median("py-spy --native: profiler CPU", &py_spy, cpu, "µs");
    let row = table.median("a Python sample", &python, both, "µs");
    row.against("py-spy's", py_spy.median(cpu)).target(Target::Below(1.0));
    // Nothing, to within what these rounds can tell apart.
    let row = table.median("a native sample", &native, both, "µs");
    row.against("without runtimes", native_only.median(both)).target(Target::AtMost(1.05));
    Ok(table)
}

fn run(case: Case, placement: &Placement, seconds: u32) -> Result<Run> {
    let meter = Meter::new();
    let workload = if matches!(case, Case::Python | Case::PySpy) {
        let library = Program::from_c("gaps", &["bench/gaps.c"], "-shared -fPIC");
        Cmd::new("/usr/bin/python3")
            .arg(paths::workload_sources().join("bench/gaps.py"))
            .arg(library)
    } else {
        Program::from_c("gaps", &["bench/gaps.c"], "-fomit-frame-pointer").steps("")
    };
    let workload = workload.words(&format!("{DEPTH} {} {}", seconds * 1000, placement.own_cpu));
    let workload = workload.arg(meter.workload_procs()).arg("0");
    let py_spy = Cmd::new(pypi::py_spy())
        .words(&format!("record --native --format raw --output stacks --rate {HERTZ}"));
    let profiler = match case {
        Case::Unprofiled => Cmd::new("env"),
        Case::NativeOnly => peers::nsprof_record().env("NSPROF_NATIVE_ONLY=1"),
        Case::Native | Case::Python => peers::nsprof_record(),
        // Its exit code is at times an error about a child that has gone.
        Case::PySpy => Cmd::shell(r#""$0" "$@"; test -s stacks"#).then(py_spy),
    };
    let usage = meter.run(placement.on_other_cpus.clone().then(profiler).on(workload))?;
    let samples: u64 = match case {
        Case::Unprofiled => 1,
        Case::PySpy => {
            let count = |line: &str| line.rsplit(' ').next()?.parse::<u64>().ok();
            let stacks = fs::read_to_string(meter.scene.path("stacks"))?;
            stacks.lines().map(count).sum::<Option<_>>().context("a stack has no count")?
        }
        _ => {
            let profile = meter.scene.profile();
            let is_deep = |sample: &Sample| {
                sample.stack.iter().filter(|frame| frame.module == "[python]").count() == DEPTH
            };
            let deep = profile.filter(is_deep).time().div_duration_f64(profile.time());
            ensure!(
                case != Case::Python || deep > 0.95,
                "too few samples have their Python frames:\n{profile}"
            );
            profile.counted("samples taken")
        }
    };
    Ok(Run {
        gap_microseconds_per_second: gaps_per_second(&meter, &usage)?,
        cpu_microseconds_per_sample: usage.cpu.as_secs_f64() * 1e6 / samples as f64,
    })
}
