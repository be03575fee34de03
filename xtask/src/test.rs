//! `cargo xtask test`: the unit tests, then the end-to-end tests as root.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::dist;
use crate::shell::{Run, cargo, is_root};
use crate::tools::{self, Purpose};

/// In the harness's message for a share that is out of bounds.
const MISSED_SHARE: &str = "% of the ";

pub fn run(filters: &[String]) -> Result<()> {
    tools::install_missing(Purpose::Test)?;
    cargo("test --locked --workspace --lib --bins --").args(filters).run()?;

    // The tests use the ordinary build, the static one and the package.
    dist::run()?;
    let Err(report) = end_to_end(filters)? else { return Ok(()) };

    // A share of CPU time is a measurement, and a hypervisor's pause can spoil one. Such a test
    // gets one more go. A wrong name, or any other failure, does not.
    let failures: Vec<_> = report
        .split("\n---- ")
        .skip(1)
        .filter_map(|failure| failure.split_once(" stdout ----"))
        .collect();
    let is_measurement = |(_, output): &(&str, &str)| output.contains(MISSED_SHARE);
    ensure!(!failures.is_empty() && failures.iter().all(is_measurement), "end-to-end tests failed");
    let names: Vec<String> = failures.iter().map(|(name, _)| (*name).to_owned()).collect();
    eprintln!("Measuring again: {}", names.join(", "));
    ensure!(
        end_to_end(&[&["--exact".to_owned()], &names[..]].concat())?.is_ok(),
        "end-to-end tests failed twice"
    );
    Ok(())
}

/// Shows the tests' output as it comes, and returns it if they fail.
fn end_to_end(arguments: &[String]) -> Result<Result<(), String>> {
    let mut tests = cargo("test --locked --package nsprof-tests --test e2e");
    if !is_root() {
        tests.arg("--config").arg(sudo_runner()?);
    }
    // One at a time: the tests measure CPU time, and some make up to 200 processes.
    let mut running =
        tests.args(["--", "--test-threads=1"]).args(arguments).stdout(Stdio::piped()).spawn()?;
    let mut report = String::new();
    for line in BufReader::new(running.stdout.take().context("no output")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned() + "\n";
        print!("{line}");
        report += &line;
    }
    Ok(if running.wait()?.success() { Ok(()) } else { Err(report) })
}

/// Cargo builds as the user, and only the test binary goes through sudo.
fn sudo_runner() -> Result<String> {
    let mut runner = ["sudo", "--preserve-env", "env"].map(String::from).to_vec();
    // sudo resets these even so, and the tests need the user's cargo and Go.
    runner.push(format!("PATH={}:/usr/sbin:/sbin", env::var("PATH")?));
    runner.push(format!("HOME={}", env::var("HOME")?));
    // An array of strings in JSON is one in TOML too.
    Ok(format!("target.'cfg(all())'.runner = {}", serde_json::to_string(&runner)?))
}
