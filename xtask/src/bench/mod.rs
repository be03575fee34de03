//! `cargo xtask bench`: nsprof's figures, beside its peers' and its targets.
//!
//! Each benchmark is a file, whose header gives its method.

mod accuracy;
mod agent;
mod agreement;
mod builds;
mod cost;
mod gate;
mod growth;
mod jvm;
mod memory;
mod meter;
mod moments;
mod naming;
mod node;
mod page;
mod peers;
mod perf_map;
mod pollers;
mod processes;
mod python;
mod replay;
mod report;
mod rounds;
mod scripts;
mod services;
mod soak;
mod stacks;
mod startup;
mod symbolizer;
mod table;
mod toolchain;
mod truth;
mod vitals;
mod wait;
mod warm;
mod week;

use std::env;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Args, value_parser};

use self::table::Table;
use crate::shell::{as_root, build_nsprof, is_root};
use crate::tools::{self, Purpose};

/// Samples per second, for every profiler.
const HERTZ: u32 = 997;

struct Benchmark {
    name: &'static str,
    /// Runs as the user, so that it leaves no files of root's in their caches.
    build: fn() -> Result<()>,
    /// Runs as root.
    measure: fn(&Options) -> Result<Table>,
}

const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "naming", build: naming::build_debug_nsprof, measure: naming::measure },
    Benchmark { name: "processes", build: || Ok(()), measure: processes::measure },
    Benchmark { name: "accuracy", build: || Ok(()), measure: accuracy::measure },
    Benchmark { name: "truth", build: truth::install, measure: truth::measure },
    Benchmark { name: "stacks", build: stacks::install_programs, measure: stacks::measure },
    Benchmark { name: "cost", build: peers::install_profile_bee, measure: cost::measure },
    Benchmark { name: "python", build: python::install_py_spy, measure: python::measure },
    Benchmark { name: "jvm", build: jvm::install, measure: jvm::measure },
    Benchmark { name: "node", build: node::install, measure: node::measure },
    Benchmark { name: "ruby", build: scripts::install, measure: scripts::measure_ruby },
    Benchmark { name: "php", build: scripts::install, measure: scripts::measure_php },
    Benchmark { name: "wait", build: || Ok(()), measure: wait::measure },
    Benchmark { name: "memory", build: || Ok(()), measure: growth::measure },
    Benchmark { name: "startup", build: || Ok(()), measure: startup::measure },
    Benchmark { name: "replay", build: services::install, measure: replay::measure },
    Benchmark { name: "perf-map", build: || Ok(()), measure: perf_map::measure },
    Benchmark { name: "agent", build: services::install, measure: agent::measure },
    Benchmark { name: "moments", build: services::install, measure: moments::measure },
    Benchmark { name: "pollers", build: || Ok(()), measure: pollers::measure },
    Benchmark { name: "vitals", build: || Ok(()), measure: vitals::measure },
    Benchmark { name: "report", build: || Ok(()), measure: report::measure },
    Benchmark { name: "week", build: week::build, measure: week::measure },
    Benchmark { name: "gate", build: || Ok(()), measure: gate::measure },
    Benchmark { name: "builds", build: || Ok(()), measure: builds::measure },
    Benchmark { name: "page", build: || Ok(()), measure: page::measure },
    Benchmark { name: "soak", build: || Ok(()), measure: soak::measure },
];

#[derive(Args)]
pub struct Options {
    /// Run only these
    #[arg(value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(BENCHMARKS.iter().map(|each| each.name)))]
    names: Vec<String>,
    /// Each figure is the median of this many interleaved rounds
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// How long a workload spins in each round
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u32).range(1..=600))]
    seconds: u32,
    /// In `cost`, `agent`, `stacks`, `truth` and the runtimes' benchmarks, run only the jobs whose names contain this
    #[arg(long, value_name = "PART")]
    only: Option<String>,
    /// Measure the binaries that are there already
    #[arg(long)]
    no_build: bool,
}

impl Options {
    fn includes(&self, job: &str) -> bool {
        self.only.as_ref().is_none_or(|part| job.contains(part))
    }
}

/// Fails if a benchmark cannot measure. A missed target is a result, and shows in its table.
pub fn run(options: &Options) -> Result<()> {
    let is_chosen = |benchmark: &&Benchmark| {
        options.names.is_empty() || options.names.iter().any(|name| name == benchmark.name)
    };
    let chosen = || BENCHMARKS.iter().filter(is_chosen);
    if !options.no_build {
        build_nsprof()?;
        chosen().try_for_each(|benchmark| (benchmark.build)())?;
    }
    if !is_root() {
        return start_again_as_root(options);
    }
    tools::install_missing(Purpose::Bench)?;
    let mut failed = Vec::new();
    for benchmark in chosen() {
        eprintln!("Measuring {}", benchmark.name);
        match (benchmark.measure)(options) {
            Ok(table) => println!("\n## {}\n\n{table}", benchmark.name),
            Err(error) => {
                eprintln!("{error:#}");
                failed.push(benchmark.name);
            }
        }
    }
    ensure!(failed.is_empty(), "these benchmarks could not measure: {}", failed.join(", "));
    Ok(())
}

fn start_again_as_root(options: &Options) -> Result<()> {
    let mut again = as_root("--preserve-env");
    // sudo resets these even so, and the workloads need the user's Rust.
    again.arg("env").arg(format!("PATH={}:/usr/sbin:/sbin", env::var("PATH")?));
    again.arg(format!("HOME={}", env::var("HOME")?));
    again.arg(env::current_exe()?).args(["bench", "--no-build"]).args(&options.names);
    again.arg(format!("--rounds={}", options.rounds)).arg(format!("--seconds={}", options.seconds));
    again.args(options.only.iter().map(|part| format!("--only={part}")));
    Err(again.exec()).context("cannot run sudo, and the benchmarks need root")
}
