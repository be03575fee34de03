//! `nsprof doctor`.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;

use super::symbols;
use crate::doctor::{self, Cause, Check, Machine, OverlayFile, Status};
use crate::model::{EventKind, Pid, text};
use crate::session::inspect::{
    FileReport, InterpreterReport, JitReport, Problem, ProcessReport, find_own, inspect,
};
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
            Ok(report) => process = Some(report),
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
        is_attended: false,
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

impl std::fmt::Display for Report {
    fn fmt(&self, output: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for Check { name, status, detail, remedy, .. } in &self.checks {
            let mark = match status {
                Status::Ok => "ok",
                Status::Warn => "warn",
                Status::Fail => "FAIL",
            };
            let remedy = remedy.clone().unwrap_or_default();
            writeln!(output, "{mark:<5} {name:<18} {detail}{remedy}")?;
        }
        let verdict = match self.checks.iter().find(|check| check.status == Status::Fail) {
            None => "works here",
            Some(Check { name: PROCESS, .. }) => {
                "works here, but that process was not found or is unreadable"
            }
            Some(_) => "does not work here",
        };
        writeln!(output, "\nProfiling {verdict}.")?;
        let Some(process) = &self.process else { return Ok(()) };
        let pids: Vec<_> = process.pids.iter().map(u32::to_string).collect();
        writeln!(output, "\n{}", text::printable(&process.executable))?;
        writeln!(output, "  PID at each level, from nsprof's down: {}", pids.join(", "))?;
        (process.files.iter().map(describe_file))
            .chain(process.interpreter.iter().map(describe_interpreter))
            .chain(process.jit.iter().map(describe_jit))
            .try_for_each(|section| output.write_str(&section))
    }
}

fn section(title: &str, rows: &[(&str, String)], problem: Option<&Problem>) -> String {
    let mut section = format!("\n{}\n", text::printable(title));
    let problem =
        problem.map(|Problem { reason, remedy }| ("unnamed", format!("{reason}: {remedy}")));
    for (key, value) in rows.iter().chain(&problem).filter(|(_, value)| !value.is_empty()) {
        writeln!(section, "  {key:<12}{}", text::printable(value)).ok();
    }
    section
}

fn describe_file(file: &FileReport) -> String {
    let rows = [
        ("found", file.found.unwrap_or_default().to_owned()),
        ("verified by", file.verified_by.join("; ")),
        ("build ID", file.build_id.clone()),
        ("debug file", file.debug_file.clone().unwrap_or_default()),
        ("symbols", file.sources.symbols.join(", ")),
        ("unwinding", file.sources.unwinding.join(", ")),
    ];
    section(&file.path, &rows, file.problem.as_ref())
}

fn describe_interpreter(InterpreterReport { name, file, problem }: &InterpreterReport) -> String {
    let frames = match problem {
        None => "read at each sample".to_owned(),
        Some(Problem { reason, remedy }) => format!("native only, {reason}: {remedy}"),
    };
    let rows = [("runtime", name.clone()), ("file", file.clone()), ("frames", frames)];
    section("interpreter", &rows, None)
}

fn describe_jit(jit: &JitReport) -> String {
    let or_none = |path: &Option<String>| path.clone().unwrap_or_else(|| "none".into());
    let rows = [
        ("runtime", jit.runtime.unwrap_or_default().to_owned()),
        ("perf map", or_none(&jit.perf_map)),
        ("jitdump", or_none(&jit.jitdump)),
        ("entries", jit.entries.to_string()),
    ];
    section("generated code", &rows, jit.problem.as_ref())
}
