//! Running other programs.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use nsprof_tests::paths::{target_dir, workspace_root};

pub trait Run {
    /// Runs to the end, and fails unless the program succeeds.
    fn run(&mut self) -> Result<()>;
    /// Like [`Run::run`], and returns what the program printed, trimmed.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", describe(self)))?;
        ensure!(output.status.success(), "`{}` failed: {}", describe(self), output.status);
        Ok(String::from_utf8(output.stdout)?.trim().to_owned())
    }
}

fn describe(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ")
}

/// The folders that Debian puts on `PATH` only for root.
pub const ROOT_PATH: &str = "/usr/sbin:/sbin";

pub fn is_on_path(program: &str) -> bool {
    let path = format!("{}:{ROOT_PATH}", std::env::var("PATH").unwrap_or_default());
    std::env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// `program`, through sudo unless we are root already.
pub fn as_root(program: impl AsRef<OsStr>) -> Command {
    if is_root() {
        return Command::new(program);
    }
    let mut sudo = Command::new("sudo");
    sudo.arg(program);
    sudo
}

/// `program`, run in the workspace's root.
pub fn in_workspace(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(workspace_root());
    command
}

/// Builds go where the harness looks for them, whatever cargo's configuration says.
pub fn cargo(words: &str) -> Command {
    let mut cargo = in_workspace("cargo");
    cargo.args(words.split_whitespace()).env("CARGO_TARGET_DIR", target_dir());
    // `cargo run` set these for us. Build scripts watch some, and would run again each time.
    for (name, _) in std::env::vars_os() {
        let is_ours = |prefix: &&str| name.as_encoded_bytes().starts_with(prefix.as_bytes());
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(is_ours) {
            cargo.env_remove(&name);
        }
    }
    cargo
}

pub fn build_nsprof() -> Result<()> {
    cargo("build --locked --release --package profiler-user").run()
}
