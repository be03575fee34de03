//! What `record` and `top` share: starting on a target, and noticing its end.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;
use rustix::thread::CapabilitySet;
use tokio::io::unix::AsyncFd;
use tokio::time::{sleep, timeout};

use super::command::Command;
use super::rules;
use super::sampling::Sampling;
use super::signals::StopSignals;
use super::sudo_user::SudoUser;
use crate::capture;
use crate::kernel::sys;
use crate::model::Pid;
use crate::pipeline::Finished;
use crate::session::{Config, Session};

const DEFAULT_FREQUENCY: u32 = 99;
/// How long a command has to end after a signal, before we go on without it.
const GRACE: Duration = Duration::from_secs(2);

pub struct Start<'a> {
    pub sampling: &'a Sampling,
    pub command: &'a [OsString],
    /// Whether we draw on the terminal, so that the command must be kept away from it.
    pub needs_terminal: bool,
    pub keeps_moments: bool,
    /// The capabilities to keep, besides those for sampling.
    pub capabilities: CapabilitySet,
}

pub struct Recording {
    pub session: Session,
    pub target: WatchedTarget,
    pub frequency: u32,
}

pub struct WatchedTarget {
    pub stops: StopSignals,
    pub command: Option<Command>,
    /// The command, or those of `-p`.
    pub named: Vec<Pid>,
    processes: Vec<AsyncFd<OwnedFd>>,
}

pub enum Ending {
    Deadline,
    Signal(Signal),
    CommandExited(u8),
    TargetsExited,
}

impl Start<'_> {
    /// `check` runs once the flags are known to be good. The exit code is for a command that
    /// could not be run.
    pub fn begin(self, check: impl FnOnce() -> Result<()>) -> Result<Result<Recording, ExitCode>> {
        let has_command = !self.command.is_empty();
        let frequency = self.sampling.frequency.unwrap_or(DEFAULT_FREQUENCY);
        let config = self.sampling.config(frequency, has_command)?;
        let config = Config { is_attended: true, keeps_moments: self.keeps_moments, ..config };
        rules::warn_of_unknown_keys(&config.conditions, &["tid".into()]);
        let mut named = config.target.pids.clone();
        check()?;
        // A cgroup never ends, so with one among the targets neither does the recording.
        let pids = config.target.pids.iter().filter(|_| config.target.cgroups.is_empty());
        let processes = pids.map(|&pid| sys::awaitable(capture::exit_watch(pid)?));
        let processes = processes.collect::<Result<_, _>>()?;
        let sudo_user = SudoUser::from_environment();
        let stops = StopSignals::catch()?;

        let session = Session::start(config)?;
        log::info!("sampling at {frequency} Hz{}", if has_command { "" } else { "; Ctrl-C stops" });
        let mut command = None;
        if let Some((program, rest)) = self.command.split_first() {
            match Command::start(program, rest, &session, sudo_user.as_ref(), self.needs_terminal) {
                Ok(started) => command = Some(started),
                Err(error) => {
                    log::error!("cannot run {}: {error}", program.display());
                    let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
                    return Ok(Err(ExitCode::from(code)));
                }
            }
        }
        named.extend(command.as_ref().and_then(Command::pid));
        let signalling = if has_command { CapabilitySet::KILL } else { CapabilitySet::empty() };
        session.reduce_privileges(self.capabilities | signalling);
        Ok(Ok(Recording {
            session,
            target: WatchedTarget { stops, command, named, processes },
            frequency,
        }))
    }
}

impl WatchedTarget {
    /// Safe to cancel.
    pub async fn ending(&mut self, duration: Option<Duration>) -> Ending {
        let Self { stops, command, processes, .. } = self;
        let all_gone = async {
            for process in processes.iter() {
                process.readable().await.ok();
            }
        };
        tokio::select! {
            biased;
            signal = stops.next() => Ending::Signal(signal),
            Some(code) = async { Some(command.as_mut()?.wait().await) } => Ending::CommandExited(code),
            () = sleep(duration.unwrap_or_default()), if duration.is_some() => Ending::Deadline,
            () = all_gone, if !processes.is_empty() => Ending::TargetsExited,
        }
    }

    /// For when the target has ended, and we go on.
    pub fn forget_all_but_signals(&mut self) {
        (self.command, self.processes) = (None, Vec::new());
    }
}

impl Ending {
    /// Tells the command to end, if it has not.
    pub async fn exit_code(self, command: Option<Command>) -> u8 {
        let Some(mut command) = command else { return 0 };
        let signal = match self {
            Self::CommandExited(code) => return code,
            Self::Signal(signal) => signal,
            Self::Deadline | Self::TargetsExited => Signal::TERM,
        };
        let mut code = None;
        if signal == Signal::INT && Command::shares_terminal() {
            code = timeout(GRACE, command.wait()).await.ok();
        }
        if code.is_none() {
            command.signal(signal);
            code = timeout(GRACE, command.wait()).await.ok();
        }
        if code.is_none() {
            log::warn!("the command is still running");
        }
        if matches!(self, Self::Deadline) { 0 } else { code.unwrap_or(128 + signal.as_raw() as u8) }
    }
}

pub fn warn_if_empty(Finished { profile, counts, .. }: &Finished, frequency: u32) {
    if !profile.sample.is_empty() {
        return;
    }
    match counts.filtered {
        0 => log::warn!(
            "no samples: the target was idle, or ran for less than 1/{frequency} s; record for longer, or raise -F"
        ),
        filtered => {
            log::warn!("no samples: --where matched none of the {filtered} that were taken")
        }
    }
}
