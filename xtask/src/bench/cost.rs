//! What a sample costs: the interrupt, the profiler's CPU time, and its peak memory.
//!
//! A thread spins on a CPU of its own, 1 or 30 calls (7 KiB) down, with or without frame pointers.
//! The profiler is kept on the other CPUs.
//!
//! - The interrupt is what the thread sees as gaps of 0.5 to 250 µs in its own clock, less the gaps
//!   that it sees with no profiler, over the sampling rate.
//! - The BPF programs' part of that is from the kernel's statistics, in the middle half of the run. It
//!   covers every CPU, and is not added to the sum.
//! - CPU time is all that the profiler and its helpers use from launch to named output, over the
//!   samples in that output. Start-up is in it, so a longer `--seconds` gives a lower figure.
//! - Memory is as `memory.rs` defines it. perf's is the higher of its two steps'.
//!
//! The floor is `perf record` with no stacks. The peers are `perf record --call-graph dwarf` with
//! `perf script --no-inline`, and profile-bee with `--dwarf`. The share of stacks that reach `main`
//! shows whether each did the whole job. perf sits out the long runs: it pays nearly nothing once, so it
//! gains nothing in them.

use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use nsprof_tests::{BpfStatistics, Cmd, Program};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::meter::{Meter, Usage};
use super::rounds::{Series, interleave};
use super::table::{Table, Target};
use super::{HERTZ, Options, peers};

const DEPTHS: [(&str, u32); 2] = [("shallow", 1), ("deep", 30)];
/// The target is a third of the best peer for `--seconds 10`, and a quarter from this many.
const LONG_SECONDS: u32 = 60;
/// The runs that only give a rate of gaps pay nothing once, so they need be no longer.
const BASELINE_SECONDS: u32 = 5;
const BUILDS: [(&str, &str); 2] = [("with FP", ""), ("no FP", "-fomit-frame-pointer")];

#[derive(Clone, Copy)]
enum Profiler {
    None,
    Floor,
    PerfDwarf,
    ProfileBee,
    Nsprof,
}

#[derive(Default)]
struct Run {
    gap_microseconds_per_second: f64,
    bpf_microseconds_per_second: f64,
    cpu_microseconds: f64,
    peak_mib: f64,
    samples: u64,
    samples_under_main: u64,
}

/// The workload has a CPU of its own.
pub struct Placement {
    pub own_cpu: String,
    pub on_other_cpus: Cmd,
}

impl Placement {
    pub fn find() -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu));
        let mut cpus: Vec<_> = cpus.map(|cpu| cpu.to_string()).collect();
        let own_cpu = cpus.pop().filter(|_| !cpus.is_empty()).context("this needs two CPUs")?;
        Ok(Self {
            own_cpu,
            on_other_cpus: Cmd::new("taskset").arg("--cpu-list").arg(cpus.join(",")),
        })
    }
}

/// In microseconds, as the workload has reported them.
pub fn gaps_per_second(meter: &Meter, usage: &Usage) -> Result<f64> {
    let gaps = fs::read_to_string(meter.scene.path("gaps.txt"));
    Ok(gaps.with_context(|| format!("no gaps from {}", usage.output))?.parse::<f64>()? / 1e3)
}

pub fn measure(options: &Options) -> Result<Table> {
    let Placement { own_cpu, on_other_cpus } = Placement::find()?;
    let (mut table, _statistics) = (Table::default(), BpfStatistics::switch_on());
    for (build, flags) in BUILDS {
        let gaps = Program::from_c("gaps", &["bench/gaps.c"], flags);
        for (shape, depth) in DEPTHS {
            let case = format!("{shape}, {build}");
            if !options.includes(&case) {
                continue;
            }
            use Profiler::{Floor, Nsprof, PerfDwarf, ProfileBee};
            let profilers = [Profiler::None, Floor, PerfDwarf, ProfileBee, Nsprof];
            let series = interleave(options.rounds, profilers, |profiler| {
                let seconds = match profiler {
                    Profiler::None | Floor => options.seconds.min(BASELINE_SECONDS),
                    PerfDwarf if options.seconds >= LONG_SECONDS => return Ok(Run::default()),
                    _ => options.seconds,
                };
                let workload = gaps.steps(&format!("{depth} {} {own_cpu}", seconds * 1000));
                run(*profiler, on_other_cpus.clone(), workload, seconds)
            })?;
            add_rows(&case, &series, options.seconds, &mut table);
        }
    }
    Ok(table)
}

fn run(profiler: Profiler, placement: Cmd, workload: Cmd, seconds: u32) -> Result<Run> {
    let meter = Meter::new();
    // profile-bee names only a live process, so it stops by its own timer while the workload sleeps.
    let seconds_to_stay = if matches!(profiler, Profiler::ProfileBee) { "3" } else { "0" };
    let workload = workload.arg(meter.workload_procs()).arg(seconds_to_stay);
    let recorder = match profiler {
        Profiler::None => Cmd::new("env"),
        Profiler::Floor => peers::perf_record(""),
        Profiler::PerfDwarf => peers::perf_record("--call-graph dwarf"),
        Profiler::ProfileBee => peers::profile_bee(seconds + 1)?,
        Profiler::Nsprof => peers::nsprof_record(),
    };
    let (usage, bpf) = thread::scope(|scope| {
        let bpf = scope.spawn(|| bpf_microseconds_per_second(&meter, seconds));
        (meter.run(placement.then(recorder).on(workload)), bpf.join())
    });
    let mut usage = usage?;
    let read = |name| fs::read_to_string(meter.scene.path(name));
    let mut run = Run {
        gap_microseconds_per_second: gaps_per_second(&meter, &usage)?,
        bpf_microseconds_per_second: bpf.ok().context("the reader of statistics panicked")?,
        ..Run::default()
    };
    match profiler {
        Profiler::None | Profiler::Floor => return Ok(run),
        Profiler::PerfDwarf => {
            let script = meter.run(Cmd::new("perf").words("script -i perf.data --no-inline"))?;
            usage.cpu += script.cpu;
            usage.peak_mib = usage.peak_mib.max(script.peak_mib);
            for sample in script.output.stdout().split_terminator("\n\n") {
                run.count(1, sample.contains(" main+"));
            }
        }
        Profiler::ProfileBee => {
            for line in read(peers::PROFILE_BEE_OUTPUT)?.lines() {
                let (stack, count) = line.rsplit_once(' ').context("a stack has no count")?;
                run.count(count.parse()?, stack.split(';').any(|frame| frame == "main"));
            }
        }
        Profiler::Nsprof => {
            for sample in meter.scene.profile().samples {
                let has = |name| sample.stack.iter().any(|frame| frame.name == name);
                if !has("[lost]") {
                    run.count(sample.count, has("main"));
                }
            }
        }
    }
    ensure!(run.samples > 0, "no samples from {}", usage.output);
    Ok(Run { cpu_microseconds: usage.cpu.as_secs_f64() * 1e6, peak_mib: usage.peak_mib, ..run })
}

fn bpf_microseconds_per_second(meter: &Meter, seconds: u32) -> f64 {
    let quarter = Duration::from_secs(seconds.into()) / 4;
    thread::sleep(quarter);
    let (before, began) = (meter.bpf_time(), Instant::now());
    thread::sleep(2 * quarter);
    meter.bpf_time().saturating_sub(before).div_duration_f64(began.elapsed()) * 1e6
}

impl Run {
    fn count(&mut self, samples: u64, is_under_main: bool) {
        self.samples += samples;
        self.samples_under_main += if is_under_main { samples } else { 0 };
    }
}

fn add_rows(case: &str, series: &[Series<Run>; 5], seconds: u32, table: &mut Table) {
    let [alone, floor, perf, bee, nsprof] = series;
    let undisturbed = alone.median(|run| run.gap_microseconds_per_second);
    let interrupt = |run: &Run| (run.gap_microseconds_per_second - undisturbed) / f64::from(HERTZ);
    let cpu = |run: &Run| run.cpu_microseconds / run.samples as f64;
    let both = |run: &Run| interrupt(run) + cpu(run);
    table.median(format!("{case}: interrupt, floor"), floor, interrupt, "µs");

    let peers = &[("perf", perf), ("profile-bee", bee)][usize::from(seconds >= LONG_SECONDS)..];
    let best = |figure: &dyn Fn(&Run) -> f64| {
        let medians = peers.iter().map(|&(name, runs)| (name, runs.median(figure)));
        medians.min_by(|one, other| one.1.total_cmp(&other.1)).unwrap_or_default()
    };
    let mut rows =
        |what, unit, figure: &dyn Fn(&Run) -> f64, goal: Option<((&str, f64), Target)>| {
            for (name, runs) in peers {
                table.median(format!("{case}: {what}, {name}"), runs, figure, unit);
            }
            let row = table.median(format!("{case}: {what}, nsprof"), nsprof, figure, unit);
            if let Some(((whose, theirs), target)) = goal {
                row.against(whose, theirs).target(target);
            }
        };
    let memory = |run: &Run| run.peak_mib;
    let share = if seconds < LONG_SECONDS { 0.333 } else { 0.25 };
    rows(
        "interrupt",
        "µs",
        &interrupt,
        Some((("floor", floor.median(interrupt)), Target::AtMost(1.5))),
    );
    rows("BPF programs", "µs", &|run| run.bpf_microseconds_per_second / f64::from(HERTZ), None);
    rows("profiler CPU", "µs", &cpu, None);
    rows("both", "µs", &both, Some((best(&both), Target::AtMost(share))));
    rows("peak memory", "MiB", &memory, Some((best(&memory), Target::Below(1.0))));
    let whole = |run: &Run| 100.0 * run.samples_under_main as f64 / run.samples as f64;
    rows("stacks reach main", "%", &whole, None);
}
