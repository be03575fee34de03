//! `nsprof doctor`.

mod wording;

use std::io::{ErrorKind, Write as _};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::thread::CapabilitySet;
use serde::Serialize;

use super::symbols;
use crate::doctor::{self, Cause, Check, Machine, OverlayFile, Status};
use crate::kernel::privileges;
use crate::model::{EventKind, Pid, Unnamed};
use crate::session::inspect::{ProcessReport, find_own, inspect};
use crate::session::{Config, Session, SymbolSources, Target};

/// The check that fails for the process given, and not for the machine.
const PROCESS: &str = "process";
const PERIOD: Duration = Duration::from_micros(2003);
const ENOUGH_SAMPLES: u64 = 10;
const LONGEST_TRIAL: Duration = Duration::from_secs(5);

/// Say whether profiling works here, and if not, why and what to do
#[derive(clap::Args)]
pub struct Arguments {
    /// Also say why this process's frames would or would not be named
    #[arg(short, long)]
    pid: Option<u32>,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Look for debug files in this folder too; a URL is ignored, since doctor asks no server
    #[arg(long, value_name = "DIR")]
    symbols: Vec<String>,
}

#[derive(Serialize)]
struct Report {
    /// Whether every check passed.
    ok: bool,
    checks: Vec<Check>,
    process: Option<ProcessReport>,
}

pub async fn run(arguments: Arguments) -> Result<ExitCode> {
    let SymbolSources { folders, servers } = symbols::sources(&arguments.symbols)?;
    if servers.is_some() {
        log::warn!("doctor asks no debuginfod server, so the URL in --symbols is ignored");
    }
    let machine = Machine::inspect();
    let mut checks = doctor::preflight(&machine);
    checks.extend(doctor::survey(&machine));
    let passed = |checks: &[Check]| checks.iter().all(|check| check.status != Status::Fail);
    if passed(&checks) {
        checks.extend(trial(&machine).await);
        checks.push(overlay_trial(&machine).await);
    }
    let mut process = None;
    if let Some(pid) = arguments.pid.filter(|_| machine.has_own_proc) {
        let inspected = async { inspect(Target::find(&[pid], &[], false)?.pids[0], folders).await };
        match inspected.await {
            Ok(mut report) => {
                name_missing_capabilities(&mut report, &machine);
                process = Some(report);
            }
            Err(_) if lacks_tracing(pid, &machine) => {
                checks.push(Check::fail(PROCESS, &Cause::Capabilities(CapabilitySet::SYS_PTRACE)));
            }
            Err(error) => checks.push(Check::fail(PROCESS, &Cause::Other(format!("{error:#}")))),
        }
    }
    let report = Report { ok: passed(&checks), checks, process };
    let shown = if arguments.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        report.to_string()
    };
    std::io::stdout().write_all(shown.as_bytes())?;
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether the process is there, and only the capability keeps us from its mappings.
fn lacks_tracing(pid: u32, machine: &Machine) -> bool {
    let refusal = std::fs::read_link(format!("/proc/{pid}/exe")).err().map(|error| error.kind());
    refusal == Some(ErrorKind::PermissionDenied) && !machine.can(CapabilitySet::SYS_PTRACE)
}

/// The usual remedy is to run this very command.
fn name_missing_capabilities(process: &mut ProcessReport, machine: &Machine) {
    let for_files = (privileges::READING - CapabilitySet::SYSLOG).iter();
    let missing: CapabilitySet = for_files.filter(|&it| !machine.can(it)).collect();
    let of_files = process.files.iter_mut().map(|file| &mut file.problem);
    for problem in of_files.chain(process.jit.as_mut().map(|jit| &mut jit.problem)).flatten() {
        if problem.reason == Unnamed::NoPermission.code() && !missing.is_empty() {
            problem.remedy = Cause::Capabilities(missing).describe().into();
        }
    }
}

/// Takes every real step, by profiling this process for a moment.
async fn trial(machine: &Machine) -> Vec<Check> {
    let target = Target { pids: vec![Pid::own()], ..Target::default() };
    let config = Config {
        target,
        events: vec![EventKind::Cpu],
        period: PERIOD,
        conditions: Vec::new(),
        symbols: SymbolSources::default(),
        labels: Default::default(),
        rules: Vec::new(),
        most_memory: None,
        reserved_descriptors: 0,
        is_attended: false,
        keeps_moments: false,
    };
    let mut session = match Session::start_unchecked(config, machine) {
        Ok(session) => session,
        Err(error) => {
            let cause = error.downcast().unwrap_or_else(|error| Cause::Other(format!("{error:#}")));
            return vec![Check::fail("start", &cause)];
        }
    };
    let began = Instant::now();
    while session.progress().samples < ENOUGH_SAMPLES && began.elapsed() < LONGEST_TRIAL {
        let burst = Instant::now();
        while burst.elapsed() < 10 * PERIOD {}
        session.step().await;
    }
    let counts = session.finish(std::future::pending::<()>()).await.counts;
    let (whole, named) =
        (counts.taken - counts.truncated, counts.frames - counts.unnamed.values().sum::<u64>());
    let sampling = match counts.taken {
        0 => Check::fail("sampling", &Cause::Other("the BPF program runs but cannot read a task's identity, as under kernel lockdown before Linux 5.13".into())),
        taken => Check::ok("sampling", format!("{taken} samples of nsprof itself: {whole} whole stacks, {named} of {} frames named", counts.frames)),
    };
    let steps = "opened the perf events, mapped their rings, loaded and attached the BPF programs";
    vec![Check::ok("start", steps), sampling]
}

/// Containers' files are on overlays, which kernels describe in several ways.
async fn overlay_trial(machine: &Machine) -> Check {
    let file = match OverlayFile::map(machine) {
        Ok(file) => file,
        Err(why) => return Check::ok("overlay", format!("not tried: {why:#}")),
    };
    match find_own(file.record.clone()).await {
        Ok(_) => Check::ok("overlay", "a file on an overlay was found and proven from its record"),
        Err(reason) => {
            let (code, meaning) = reason.describe();
            let cause =
                Cause::Other(format!("a file on an overlay was refused ({code}: {meaning})"));
            Check::warn("overlay", &cause, "programs that start in containers may get no names")
        }
    }
}
