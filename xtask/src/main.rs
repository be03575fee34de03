//! The project's chores, as `cargo xtask JOB`.

mod bench;
mod bpf_toolchain;
mod build_ebpf;
mod build_engine;
mod capture;
mod dist;
mod fuzz;
mod layouts;
mod lint;
mod lint_deploy;
mod pinned_rust;
mod run;
mod rustc_wrapper;
mod shell;
mod shop;
mod test;
mod test_deploy;
mod tools;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

/// Build, run and test nsprof.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Job {
    /// Build nsprof and run it as root; with no arguments, profile a sandboxed demo
    #[command(disable_help_flag = true)]
    Run {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run a small shop of real servers under an agent, with incidents to switch on and off
    Shop(shop::Options),
    /// Install what the tests need, then run the unit and end-to-end tests
    Test(test::Options),
    /// Deploy the package and the image in a Debian guest, under systemd, Docker and Podman
    TestDeploy,
    /// Measure nsprof beside other profilers, and hold the figures against its targets
    Bench(bench::Options),
    /// Feed generated inputs to the parsers, and report any that panic or take too long
    Fuzz(fuzz::Options),
    /// Check formatting, run each language's linter, and check the committed objects
    Lint,
    /// Build a static binary and a Debian package, in target/dist
    Dist(dist::Options),
    /// Rebuild the committed BPF objects, with tools that are installed on first use
    BuildEbpf {
        /// Change nothing, and fail if the committed object differs from its source
        #[arg(long)]
        check: bool,
    },
    /// Rebuild the committed WebAssembly module of the engine, which pages run
    BuildEngine,
    /// Rewrite the captures in tests/replays, from core dumps of real runtimes
    Capture(capture::Options),
    /// Format the Rust sources
    Format,
    /// Rewrite the tables of CPython's, Ruby's and PHP's offsets, from the headers of each version
    Layouts,
}

fn main() -> ExitCode {
    let outcome = if rustc_wrapper::is_requested() { rustc_wrapper::exec() } else { do_job() };
    if let Err(error) = outcome {
        eprintln!("xtask: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn do_job() -> Result<()> {
    match Job::parse() {
        Job::Run { args } => run::run(&args),
        Job::Shop(options) => shop::run(&options),
        Job::Test(options) => test::run(&options),
        Job::TestDeploy => test_deploy::run(),
        Job::Bench(options) => bench::run(&options),
        Job::Fuzz(options) => fuzz::run(&options),
        Job::Capture(options) => capture::run(&options),
        Job::Format => lint::format(&[]),
        Job::Lint => lint::run(),
        Job::Dist(options) => dist::run(&options),
        Job::Layouts => layouts::run(false),
        Job::BuildEngine => build_engine::run(false),
        Job::BuildEbpf { check } => build_ebpf::run(check),
    }
}
