//! `cargo xtask capture`: dumps real runtimes, and makes the captures in `tests/replays` of the dumps.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use nsprof_tests::captures::{self, Build};
use nsprof_tests::guest::{Guest, arm64_kernels};
use nsprof_tests::paths::{built_workloads, cache, workload_sources, workspace_root};
use nsprof_tests::{Cmd, Program};

use crate::shell::{Run, as_root, cargo};
use crate::test::test_program;
use crate::tools::{self, Purpose};

/// A story may be dumped at a moment that shows too little, as in a collection.
const TRIES: usize = 6;
const ON_ARM64: &str = "python-3.11-arm64";

#[derive(clap::Args)]
pub struct Options {
    /// Capture only the builds whose names contain one of these
    filters: Vec<String>,
}

pub fn run(Options { filters }: &Options) -> Result<()> {
    tools::install_missing(Purpose::Test)?;
    let tool = test_program(cargo("test --locked --package profiler-user --lib --no-run"))?;
    let is_wanted = |name: &str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    for build in captures::all().iter().filter(|build| is_wanted(&build.name)) {
        capture(&tool, build)?;
    }
    if is_wanted(ON_ARM64) {
        let script =
            Program { name: String::new(), path: workspace_root().join("tests/replays/dump.sh") };
        let guest = Guest::boot_without_nsprof(arm64_kernels()[0], "capture", "", &[script]);
        guest.output("dump").exited_with(0);
        let stacks = reduce(&tool, ON_ARM64, &guest.path("dumps"), &guest.path("files"))?;
        let expected = [
            "[python] <module> *",
            "[python] checkout *",
            "* PyObject_CallOneArg",
            "[python] Cart.total *",
        ];
        ensure!(
            holds(&stacks, "sorting", &expected.map(String::from)),
            "{ON_ARM64} gives\n{stacks}"
        );
    }
    Ok(())
}

fn capture(tool: &str, Build { name, command, warming, stories }: &Build) -> Result<()> {
    let (dumps, command) = (tempfile::tempdir()?, command());
    let mut wrong: Vec<_> = stories.iter().collect();
    for _ in 0..TRIES {
        for (story, _) in &wrong {
            let dump = Cmd::new(workspace_root().join("tests/replays/dump.sh"))
                .arg(dumps.path().join(story));
            let dump = dump.arg(story).arg(warming.to_string()).words("setarch -R");
            at_neutral_paths(&dump.then(command.clone()).arg(story).to_string()).read()?;
        }
        let stacks = reduce(tool, name, dumps.path(), Path::new("/nowhere"))?;
        wrong.retain(|(story, expected)| !holds(&stacks, story, expected));
        if wrong.is_empty() {
            eprintln!("captured {name}");
            return as_root("rm").arg("-r").arg(dumps.keep()).read().map(drop);
        }
    }
    bail!("tests/replays/{name}.txt lacks {wrong:#?}")
}

/// Returns the stacks that the capture gives.
fn reduce(tool: &str, name: &str, dumps: &Path, files: &Path) -> Result<String> {
    let settings = format!("NAME={name} DUMPS={} ROOT={}", dumps.display(), files.display());
    let tool = Cmd::new(tool)
        .words("--ignored --exact replays::cores::capture --nocapture")
        .env(&settings);
    at_neutral_paths(&tool.to_string()).read()?;
    Ok(fs::read_to_string(workspace_root().join(format!("tests/replays/{name}.txt")))?)
}

/// Runs a command with the runtimes and the workloads under `/mnt`, so that a capture holds no path
/// of the machine that made it.
fn at_neutral_paths(line: &str) -> Command {
    let (mut mounts, mut line) = ("mount -t tmpfs none /mnt".to_owned(), line.to_owned());
    for (folder, name) in
        [(cache(), "runtimes"), (workload_sources(), "src"), (built_workloads(), "built")]
    {
        mounts += &format!(" && mount --mkdir --bind '{}' /mnt/{name}", folder.display());
        line = line.replace(&*folder.to_string_lossy(), &format!("/mnt/{name}"));
    }
    let mut command = as_root("unshare");
    command.args(["--mount", "sh", "-c", &format!("{mounts} && {line}")]);
    command
}

/// Whether a story's stack is whole, lacks nothing, and has lines that fit the patterns.
fn holds(stacks: &str, story: &str, patterns: &[String]) -> bool {
    let lines = stacks.lines().skip_while(|line| *line != format!("# {story}")).skip(1);
    let lines: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let is_flawed = |line: &&str| line.contains("[truncated]") || line.starts_with("lacks ");
    !lines.iter().any(is_flawed) && fits(&lines, patterns, true)
}

/// Native frames may be passed over, and with `may_pass_any` a runtime's too.
fn fits(lines: &[&str], patterns: &[String], may_pass_any: bool) -> bool {
    let Some((pattern, later)) = patterns.split_first() else { return true };
    if pattern == "..." {
        return fits(lines, later, true);
    }
    let Some((line, rest)) = lines.split_first() else { return false };
    let is_native = !line.starts_with('[');
    (is_native == pattern.starts_with('*') && matches(line, pattern) && fits(rest, later, false))
        || ((may_pass_any || is_native) && fits(rest, patterns, may_pass_any))
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return text == pattern };
    let Some(text) = text.strip_prefix(start) else { return false };
    (0..=text.len()).filter_map(|at| text.get(at..)).any(|tail| matches(tail, rest))
}
