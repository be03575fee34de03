//! A command line as a value, so that one can be put inside another.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{fmt, fs};

use crate::paths;

#[derive(Clone)]
pub struct Cmd(Vec<OsString>);

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self(vec![program.as_ref().to_owned()])
    }

    /// The release build of nsprof, with these arguments.
    pub fn nsprof(words: &str) -> Self {
        let binary = paths::nsprof();
        assert!(binary.exists(), "{} is missing: use `cargo xtask test`", binary.display());
        Self::new(binary).words(words)
    }

    /// `nsprof record`, at a rate that measures a short burn to well within 5%.
    pub fn record(flags: &str) -> Self {
        Self::nsprof("record -F 997").words(flags)
    }

    pub fn shell(script: &str) -> Self {
        Self::new("sh").arg("-c").arg(script)
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.0.push(arg.as_ref().to_owned());
        self
    }

    /// Adds an argument for each word.
    pub fn words(self, words: &str) -> Self {
        words.split_whitespace().fold(self, Self::arg)
    }

    /// Adds another command line, for this one to run.
    pub fn then(mut self, inner: Self) -> Self {
        self.0.extend(inner.0);
        self
    }

    /// Adds `-- COMMAND`.
    pub fn on(self, command: Self) -> Self {
        self.arg("--").then(command)
    }

    /// With more environment variables, given as `KEY=VALUE` words.
    pub fn env(self, assignments: &str) -> Self {
        Self::new("env").words(assignments).then(self)
    }

    /// With a terminal as its stdin, stdout and stderr. What that shows comes out on stdout.
    pub fn on_terminal(self) -> Self {
        Self::new("script")
            .words("--quiet --return --command")
            .arg(format!("stty cols 120 rows 40; exec {self}"))
            .arg("/dev/null")
            .env("TERM=xterm")
    }

    pub fn to_command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    /// Runs a development tool, outside any scene, and returns its stdout. It runs as whoever built
    /// the tests, so that it leaves no files of root's in their caches.
    #[track_caller]
    pub fn run_tool(&self) -> String {
        let mut command = self.to_command();
        if rustix::process::geteuid().is_root() {
            let owner = fs::metadata(paths::target_dir()).expect("cargo has made its folder");
            command.uid(owner.uid()).gid(owner.gid());
        }
        let output = command.output().unwrap_or_else(|error| {
            panic!("cannot run {self}: {error}; `cargo xtask test` installs the tools it needs")
        });
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{self} failed: {}\n{stderr}", output.status);
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}

/// Quoted for a shell.
impl fmt::Display for Cmd {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let quote = |word: &OsString| {
            let word = word.to_string_lossy();
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_/.,=".contains(c);
            if !word.is_empty() && word.chars().all(is_plain) {
                word.into_owned()
            } else {
                format!("'{}'", word.replace('\'', r"'\''"))
            }
        };
        formatter.write_str(&self.0.iter().map(quote).collect::<Vec<_>>().join(" "))
    }
}
