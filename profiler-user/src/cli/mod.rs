//! The command line: a file for each subcommand.

mod agent;
mod command;
mod config;
mod deaths;
mod doctor;
mod generate;
mod help;
mod output;
mod query;
mod record;
mod recording;
mod replay;
mod report;
mod rules;
mod sampling;
mod signals;
mod sudo_user;
mod sum;
mod symbols;
mod top;
mod values;

use std::io::Write;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Result;
use clap::{ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{export, workers};

static VERSION: LazyLock<String> = LazyLock::new(|| {
    format!("{} (OTLP profiles {})", env!("CARGO_PKG_VERSION"), export::OTLP_VERSION)
});

/// An always-on profiler for Linux that sees through containers and sandboxes.
#[derive(Parser)]
#[command(name = "nsprof", version = VERSION.as_str(), args_override_self = true)]
struct Arguments {
    /// Show diagnostics, those of the BPF program too
    #[arg(short, long, global = true, action = ArgAction::Count)]
    verbose: u8,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    Record(record::Arguments),
    Top(top::Arguments),
    Agent(Box<agent::Arguments>),
    Report(Box<report::Arguments>),
    Doctor(doctor::Arguments),
    #[command(hide = true)]
    Query(query::Arguments),
    #[command(hide = true)]
    Sum(sum::Arguments),
    #[command(hide = true)]
    Replay(replay::Arguments),
    #[command(hide = true)]
    Generate(generate::Arguments),
}

/// Arguments that clap accepts one by one, but that make no sense together or here.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Runs the `nsprof` command with this process's arguments.
pub fn run() -> ExitCode {
    crate::kernel::nss::keep_out_foreign_modules();
    // Started through `/proc/self/exe`, a process of ours would be called `exe`.
    if rustix::thread::name().is_ok_and(|name| name.as_bytes() == b"exe") {
        rustix::thread::set_name(c"nsprof").ok();
    }
    let own: Vec<_> = std::env::args_os().skip(1).take(2).collect();
    match own.as_slice() {
        [word] if word == workers::WORKER_ARGUMENT => {
            return workers::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
        }
        [word, syscall] if word == crate::doctor::PROBE_ARGUMENT => {
            return crate::doctor::probe(&syscall.to_string_lossy());
        }
        _ => {}
    }
    let matches = Arguments::command().get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = matches.subcommand().map_or(&matches, |(_, flags)| flags);
    start_logging(arguments.verbose > 0);
    perform(arguments.action, flags).unwrap_or_else(|error| {
        log::error!("{error:#}");
        ExitCode::from(if error.is::<UsageError>() { 2 } else { 1 })
    })
}

fn perform(action: Action, flags: &ArgMatches) -> Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, async {
        match action {
            Action::Record(arguments) => record::run(arguments).await,
            Action::Agent(arguments) => agent::run(*arguments, flags).await,
            Action::Top(arguments) => top::run(arguments).await,
            Action::Report(arguments) => report::run(*arguments).await,
            Action::Query(arguments) => query::run(arguments).await,
            Action::Sum(arguments) => sum::run(arguments),
            Action::Doctor(arguments) => doctor::run(arguments).await,
            Action::Replay(arguments) => replay::run(arguments).await,
            Action::Generate(arguments) => generate::run(arguments),
        }
    });
    // Whatever is still under way is of no use now, and may never end.
    runtime.shutdown_background();
    result
}

fn start_logging(verbose: bool) {
    let level = if verbose { log::LevelFilter::Debug } else { log::LevelFilter::Info };
    let mut logger = env_logger::Builder::new();
    logger
        .filter_level(log::LevelFilter::Error)
        .filter_module("nsprof", level)
        .filter_module("profiler_ebpf", level);
    logger.parse_default_env().format(|output, record| match record.level() {
        log::Level::Info => writeln!(output, "nsprof: {}", record.args()),
        log::Level::Warn => writeln!(output, "nsprof: warning: {}", record.args()),
        level => writeln!(output, "nsprof: {}: {}", level.as_str().to_lowercase(), record.args()),
    });
    logger.init();
}

/// Writes to stderr, and ignores a failure: the profile matters more.
fn say(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}
