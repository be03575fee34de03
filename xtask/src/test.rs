//! `cargo xtask test`: the unit tests, then the end-to-end tests as root.

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nsprof_tests::paths::target_dir;
use nsprof_tests::{ARM64_TARGET, TOTAL_IS_OFF};
use serde_json::Value;

use crate::dist;
use crate::shell::{ROOT_PATH, Run, cargo, in_workspace, is_root};
use crate::tools::{self, Purpose};

/// Most tests keep one CPU busy, or wait. More at a time would starve the profiler that they judge.
const MODULES_AT_A_TIME: usize = 2;
/// An emulated CPU misses ticks when its host is busy, so these have the machine to themselves.
const MODULES_WITH_GUESTS: [&str; 2] = ["matrix", "memory_guest"];

#[derive(clap::Args)]
pub struct Options {
    /// Also run the slowest tests, and every version between the oldest and the newest
    #[arg(long)]
    all: bool,
    /// Run only the tests whose names contain one of these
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

pub fn run(Options { all, filters }: &Options) -> Result<()> {
    tools::install_missing(Purpose::Test)?;
    cargo("test --locked --workspace --lib --bins --").args(filters).run()?;

    // The tests use the ordinary build, the static one and the package.
    dist::run(&dist::Options::default())?;
    let path = format!("{}:{ROOT_PATH}", tools::path_with_go()?);
    let suite = Suite { program: build_end_to_end()?, path, all: *all };
    let tests = suite.list(filters)?;
    if tests.iter().any(|test| ["matrix", "deploy"].contains(&module_of(test))) {
        dist::run(&dist::Options { target: Some(ARM64_TARGET.into()) })?;
    }
    let start = Instant::now();
    let failures = suite.run(&tests, MODULES_AT_A_TIME)?;
    eprintln!("The end-to-end tests took {} s", start.elapsed().as_secs());

    // Chance or skipped ticks can spoil a measurement, and such a test gets one more go. Samples that
    // are misplaced, or missing with nothing said, do not, since a repeat would hide a race.
    let (spoilt, mut failures): (Vec<_>, _) =
        failures.into_iter().partition(Failure::is_of_the_total);
    if !spoilt.is_empty() {
        let tests = Vec::from_iter(spoilt.into_iter().map(|it| it.test));
        eprintln!("Measuring again, because {TOTAL_IS_OFF}: {}", tests.join(", "));
        failures.extend(suite.run(&tests, 1)?);
    }
    // The whole outputs above can be thousands of lines, of which a log may keep only the last.
    let causes = failures.iter().map(|it| format!("\n{}: {}", it.test, it.cause()));
    ensure!(failures.is_empty(), "these tests failed:{}", causes.collect::<String>());
    Ok(())
}

/// Returns the path of the program.
fn build_end_to_end() -> Result<String> {
    let messages = cargo("test --locked --package nsprof-tests --test e2e --no-run")
        .arg("--message-format=json-render-diagnostics")
        .read()?;
    let mut messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let program = messages.find_map(|message| Some(message["executable"].as_str()?.to_owned()));
    program.context("cargo built no test program")
}

fn module_of(test: &str) -> &str {
    test.split_once("::").map_or(test, |(module, _)| module)
}

impl Suite {
    fn list(&self, filters: &[String]) -> Result<Vec<String>> {
        let list = Command::new(&self.program).arg("--list").args(filters).read()?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(String::from).collect())
    }

    /// Each module gets a process, since its tests share recordings. Threads would not do: while
    /// one forks, a program that another has just written cannot be executed.
    fn run(&self, tests: &[String], at_a_time: usize) -> Result<Vec<Failure>> {
        let (with_guests, others) = tests
            .chunk_by(|one, next| module_of(one) == module_of(next))
            .partition(|module| MODULES_WITH_GUESTS.contains(&module_of(&module[0])));
        let mut failures = self.run_modules(others, at_a_time)?;
        failures.extend(self.run_modules(with_guests, 1)?);
        for Failure { test, output } in &failures {
            println!("\n---- {test} ----\n{output}");
        }
        Ok(failures)
    }

    fn run_modules(&self, modules: Vec<&[String]>, at_a_time: usize) -> Result<Vec<Failure>> {
        let queue = Mutex::new(modules.into_iter());
        let next = || queue.lock().expect("no holder panics").next();
        let work = || Vec::from_iter(std::iter::from_fn(next).map(|it| self.run_module(it)));
        let outcomes: Result<Vec<_>> = std::thread::scope(|scope| {
            let workers: Vec<_> = (0..at_a_time).map(|_| scope.spawn(work)).collect();
            workers.into_iter().flat_map(|it| it.join().expect("no worker panics")).collect()
        });
        Ok(outcomes?.into_iter().flatten().collect())
    }

    /// Shows each test's verdict as it comes.
    fn run_module(&self, tests: &[String]) -> Result<Vec<Failure>> {
        let (printed, writer) = io::pipe()?;
        let mut running = self
            .as_root()?
            .args(["--test-threads=1", "--color=never", "--exact"])
            .args(self.all.then_some("--include-ignored"))
            .args(tests)
            .stdin(Stdio::null())
            .stdout(writer)
            .spawn()?;
        let (module, mut report) = (module_of(&tests[0]), String::new());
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
