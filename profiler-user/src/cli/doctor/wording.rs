//! The doctor's findings as text: the verdict, the problems, and then everything else.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use super::{PROCESS, Report};
use crate::doctor::{Check, Status};
use crate::model::text;
use crate::session::inspect::{FileReport, InterpreterReport, JitReport, Problem, ProcessReport};

/// Of the files that have one problem.
const MOST_NAMED: usize = 4;

impl std::fmt::Display for Report {
    fn fmt(&self, output: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verdict = match self.checks.iter().find(|check| check.status == Status::Fail) {
            None => "works here",
            Some(Check { name: PROCESS, .. }) => {
                "works here, but that process was not found or is unreadable"
            }
            Some(_) => "does not work here",
        };
        writeln!(output, "Profiling {verdict}.")?;
        self.process.iter().try_for_each(|process| output.write_str(&summary(process)))?;
        writeln!(output)?;
        let (passed, problems): (Vec<_>, Vec<_>) =
            self.checks.iter().partition(|check| check.status == Status::Ok);
        for Check { name, status, detail, remedy, .. } in problems.into_iter().chain(passed) {
            let mark = match status {
                Status::Ok => "ok",
                Status::Warn => "warn",
                Status::Fail => "FAIL",
            };
            let remedy = remedy.clone().unwrap_or_default();
            writeln!(output, "{mark:<5} {name:<18} {detail}{remedy}")?;
        }
        let Some(process) = &self.process else { return Ok(()) };
        let pids: Vec<_> = process.pids.iter().map(u32::to_string).collect();
        writeln!(output, "\n{}", text::printable(&process.executable))?;
        writeln!(output, "  PID at each level, from nsprof's down: {}", pids.join(", "))?;
        (process.files.iter().map(describe_file))
            .chain(process.interpreters().map(describe_interpreter))
            .chain(process.jit.iter().map(describe_jit))
            .try_for_each(|section| output.write_str(&section))
    }
}

/// Each problem once, with the files that have it.
fn summary(process: &ProcessReport) -> String {
    let mut files: Vec<_> = process.files.iter().collect();
    files.sort_by_key(|file| file.path != process.executable);
    let parts =
        files.iter().map(|it| (it.path.rsplit('/').next().unwrap_or_default(), &it.problem));
    let parts = parts.chain(process.interpreters().map(|it| (&*it.name, &it.problem)));
    let mut problems = BTreeMap::<_, Vec<_>>::new();
    for (name, problem) in parts.chain(process.jit.iter().map(|it| ("generated code", &it.problem)))
    {
        if let Some(Problem { reason, remedy }) = problem {
            problems.entry((reason, remedy)).or_default().push(text::printable(name));
        }
    }
    let named = files.iter().filter(|file| file.problem.is_none()).count();
    let mut summary =
        format!("In that process, {named} of {} files have all their names.\n", files.len());
    for ((reason, remedy), mut names) in problems {
        let others = names.split_off(names.len().min(MOST_NAMED)).len();
        let others = if others > 0 { format!(" and {others} more") } else { String::new() };
        writeln!(summary, "  {}{others}\n    {reason}: {remedy}", names.join(", ")).ok();
    }
    summary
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
