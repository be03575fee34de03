//! A program that a test has started.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::wait::eventually;
use crate::{Burn, Output};

/// Killed when dropped. Its output goes to files, which never block it or its orphans.
pub struct Process {
    child: Child,
    name: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub(crate) fn spawn(mut command: Command, name: String) -> Self {
        let [stdout, stderr] = [(); 2]
            .map(|()| tempfile::Builder::new().append(true).tempfile().expect("a temporary file"));
        let share = |file: &NamedTempFile| file.as_file().try_clone().expect("a descriptor");
        command.stdin(Stdio::piped()).stdout(share(&stdout)).stderr(share(&stderr));
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { child, name, stdout, stderr }
    }

    /// As the test sees it.
    pub(crate) fn outer_pid(&self) -> u32 {
        self.child.id()
    }

    /// As its scene sees it.
    pub fn pid(&self) -> i64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.outer_pid()));
        let status = status.expect("the process's status");
        let levels = status.lines().find(|line| line.starts_with("NSpid:")).expect("NSpid");
        levels.split_whitespace().last().and_then(|pid| pid.parse().ok()).expect("a PID")
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("our child takes signals");
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("our child has a status").is_none()
    }

    pub fn type_in(&mut self, input: &str) {
        let stdin = self.child.stdin.as_mut().expect("stdin is open");
        stdin.write_all(input.as_bytes()).expect("the process reads its stdin");
    }

    /// Lets a workload go on from one `pause`.
    pub fn resume(&mut self) {
        self.type_in("\n");
    }

    /// Waits until a workload has reached `count` pauses in all.
    #[track_caller]
    pub fn await_pauses(&mut self, count: usize) {
        self.await_output("a pause", |output| output.stdout().matches("paused").count() >= count);
    }

    /// Waits until a workload has finished `N` burns in all.
    #[track_caller]
    pub fn await_burns<const N: usize>(&mut self) -> [Burn; N] {
        self.await_output("a burn", |output| output.all_burns().len() >= N).burns()
    }

    /// Waits until nsprof has begun to sample.
    #[track_caller]
    pub fn await_sampling(&mut self) {
        self.await_output("sampling", Output::began_sampling);
    }

    #[track_caller]
    pub fn await_output(&mut self, what: &str, holds: impl Fn(&Output) -> bool) -> Output {
        eventually(|| !self.is_running() || holds(&self.so_far()));
        let output = self.so_far();
        assert!(holds(&output), "waited in vain for {what} from {output}");
        output
    }

    /// Closes stdin, which ends every `pause`, and waits for the exit.
    #[track_caller]
    pub fn finish(mut self) -> Output {
        drop(self.child.stdin.take());
        self.await_exit()
    }

    /// Waits for the exit, with stdin still open.
    #[track_caller]
    pub fn await_exit(&mut self) -> Output {
        self.await_output("the exit", |output| output.status.is_some())
    }

    /// Sends the signal of Ctrl-C, and expects a clean exit.
    #[track_caller]
    pub fn interrupt(self) -> Output {
        self.signal(Signal::INT);
        let output = self.finish().exited_with(0);
        // The test runner shows this only if the test fails.
        eprint!("{}", output.stderr);
        output
    }

    fn so_far(&mut self) -> Output {
        let read = |file: &NamedTempFile| fs::read(file).expect("the output file");
        Output {
            name: self.name.clone(),
            status: self.child.try_wait().expect("our child has a status"),
            stdout_bytes: read(&self.stdout),
            stderr: String::from_utf8_lossy(&read(&self.stderr)).into_owned(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.so_far());
        }
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}
