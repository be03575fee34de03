//! `cargo xtask test`: the unit tests, then the end-to-end tests as root.

mod needs;
mod schedule;

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nsprof_tests::TOTAL_IS_OFF;
use nsprof_tests::paths::{Artifact, target_dir};
use serde_json::Value;

use crate::shell::{ROOT_PATH, Run, cargo, in_workspace, is_root};
use crate::tools;

/// Of the programs, only xtask has tests. Naming nsprof would compile its library a second time.
const UNIT_TESTS: &str = "test --locked --workspace --lib --bin xtask --";

#[derive(clap::Args)]
pub struct Options {
    /// Also run the slowest tests, and every version between the oldest and the newest
    #[arg(long)]
    all: bool,
    /// Run only the unit tests, which need no root, no tools and no release build
    #[arg(long, conflicts_with = "all")]
    quick: bool,
    /// Run only the tests whose names contain one of these. Without --quick, a word that is in an
    /// end-to-end test's name chooses no unit test
    filters: Vec<String>,
}

struct Suite {
    program: String,
    path: String,
    all: bool,
}

struct Failure {
    test: String,
    output: String,
}

pub fn run(Options { all, quick, filters }: &Options) -> Result<()> {
    if *quick {
        return run_unit_tests(filters);
    }
    let program = test_program(cargo("test --locked --package nsprof-tests --test e2e --no-run"))?;
    let list = |filters: &[String]| names_in(Command::new(&program).args(filters));
    let mut for_unit_tests = Vec::new();
    for filter in filters.chunks(1) {
        if list(filter)?.is_empty() {
            for_unit_tests.extend_from_slice(filter);
        }
    }
    if filters.is_empty() || !for_unit_tests.is_empty() {
        run_unit_tests(&for_unit_tests)?;
    }
    let tests = list(filters)?;
    if tests.is_empty() {
        return Ok(());
    }
    tools::install_for_tests(&tests)?;
    needs::build_for(&tests)?;
    let path = format!("{}:{ROOT_PATH}", tools::path_with_go()?);
    run_end_to_end(&Suite { program, path, all: *all }, &tests)
}

fn run_unit_tests(filters: &[String]) -> Result<()> {
    for filter in filters {
        let tests = names_in(cargo(UNIT_TESTS).arg(filter))?;
        ensure!(!tests.is_empty(), "no test that this command runs has `{filter}` in its name");
    }
    cargo(UNIT_TESTS).args(filters).run()
}

/// The tests that this command would run.
fn names_in(tests: &mut Command) -> Result<Vec<String>> {
    let list = tests.arg("--list").read()?;
    Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect())
}

fn run_end_to_end(suite: &Suite, tests: &[String]) -> Result<()> {
    let start = Instant::now();
    let failures = shown(schedule::side_by_side(tests, |module| suite.run_module(module)))?;
    eprintln!("The end-to-end tests took {} s", start.elapsed().as_secs());

    // Chance or skipped ticks can spoil a measurement, and such a test gets one more go. Samples that
    // are misplaced, or missing with nothing said, do not, since a repeat would hide a race.
    let (spoilt, mut failures): (Vec<_>, _) =
        failures.into_iter().partition(Failure::is_of_the_total);
    if !spoilt.is_empty() {
        let tests = Vec::from_iter(spoilt.into_iter().map(|it| it.test));
        eprintln!("Measuring again, because {TOTAL_IS_OFF}: {}", tests.join(", "));
        failures.extend(shown(schedule::modules(&tests).map(|module| suite.run_module(module)))?);
    }
    // The whole outputs above can be thousands of lines, of which a log may keep only the last.
    let causes = failures.iter().map(|it| format!("\n{}: {}", it.test, it.cause()));
    ensure!(failures.is_empty(), "these tests failed:{}", causes.collect::<String>());
    Ok(())
}

/// Runs a `cargo test --no-run`, and returns the path of the program that it builds.
pub fn test_program(mut build: Command) -> Result<String> {
    let messages = build.arg("--message-format=json-render-diagnostics").read()?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let program = messages.find_map(|message| Some(message["executable"].as_str()?.to_owned()));
    program.context("cargo built no test program")
}

/// Prints each failure's whole output.
fn shown(modules: impl IntoIterator<Item = Result<Vec<Failure>>>) -> Result<Vec<Failure>> {
    let modules: Vec<_> = modules.into_iter().collect::<Result<_>>()?;
    let failures = Vec::from_iter(modules.into_iter().flatten());
    for Failure { test, output } in &failures {
        println!("\n---- {test} ----\n{output}");
    }
    Ok(failures)
}

impl Suite {
    /// Shows each test's verdict as it comes.
    ///
    /// Each module gets a process, since its tests share recordings. Threads would not do: while
    /// one forks, a program that another has just written cannot be executed.
    fn run_module(&self, tests: &[String]) -> Result<Vec<Failure>> {
        let (printed, writer) = io::pipe()?;
        let mut running = self
            .as_root()?
            .args(["--test-threads=1", "--color=never", "--exact"])
            .args(self.all.then_some("--include-ignored"))
            .args(tests)
            .env(Artifact::FRESH, Artifact::list(needs::artifacts_of(tests)))
            .stdin(Stdio::null())
            .stdout(writer)
            .spawn()?;
        let (module, mut report) = (schedule::name_of(tests), String::new());
        for line in BufReader::new(printed).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned() + "\n";
            match line.strip_prefix("test result") {
                Some(totals) => print!("{module}{totals}"),
                None if line.starts_with("test ") => print!("{line}"),
                None => report += &line,
            }
        }
        let (status, failures) = (running.wait()?, Failure::all_in(&report));
        ensure!(status.success() || !failures.is_empty(), "{module}: {status}\n{report}");
        Ok(failures)
    }

    /// Cargo builds as the user, and only the test program goes through sudo.
    fn as_root(&self) -> Result<Command> {
        let mut command = in_workspace(if is_root() { "env" } else { "sudo" });
        if !is_root() {
            command.args(["--preserve-env", "env"]);
        }
        // sudo resets these even so, and the tests need the user's cargo and Go.
        command.arg(format!("PATH={}", self.path)).arg(format!("HOME={}", env::var("HOME")?));
        command.arg(&self.program).env("CARGO_TARGET_DIR", target_dir());
        Ok(command)
    }
}

impl Failure {
    fn all_in(report: &str) -> Vec<Self> {
        let parts = report.split("\n---- ").skip(1);
        let failures = parts.filter_map(|part| part.split_once(" stdout ----"));
        failures.map(|(test, output)| Self { test: test.into(), output: output.into() }).collect()
    }

    /// Where the test panicked, the message's first line, and the values that differed.
    fn cause(&self) -> String {
        let mut lines = self.output.lines().skip_while(|line| !line.contains(" panicked at "));
        let opening = [lines.next(), lines.next()].into_iter().flatten();
        let values = lines.filter(|it| it.starts_with("  left: ") || it.starts_with(" right: "));
        Vec::from_iter(opening.chain(values).map(|line| format!("{line:.300}"))).join("\n    ")
    }

    fn is_of_the_total(&self) -> bool {
        self.output.contains(TOTAL_IS_OFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each failure is judged by its own output, and a low share alone earns no repeat.
    #[test]
    fn only_a_wrong_total_is_repeated() {
        let report = format!(
            "failures:\n\n---- a::paused stdout ----\n{TOTAL_IS_OFF}: hot has 112.7% of the time\n\
             \n---- a::cut stdout ----\nsamples are misplaced: hot has 89.6% of the time\n"
        );
        let failures = Failure::all_in(&report);
        let verdicts: Vec<_> =
            failures.iter().map(|it| (&*it.test, it.is_of_the_total())).collect();
        assert_eq!(verdicts, [("a::paused", true), ("a::cut", false)]);
    }
}
