//! The user's COMMAND.

use std::ffi::{OsStr, OsString};
use std::future::poll_fn;
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use rustix::process::Signal;
use tokio::process::Child;

use super::sudo_user::SudoUser;
use crate::kernel::sys;
use crate::model::Pid;
use crate::session::Session;

pub struct Command {
    child: Child,
    /// Once it has ended: its own, and that of the descendants that it waited for.
    pub cpu_time: Option<Duration>,
}

impl Command {
    pub fn start(
        program: &OsStr,
        arguments: &[OsString],
        session: &Session,
        sudo_user: Option<&SudoUser>,
        keep_from_terminal: bool,
    ) -> io::Result<Self> {
        let mut command = std::process::Command::new(program);
        command.args(arguments);
        if keep_from_terminal {
            let stream = |is_terminal| if is_terminal { Stdio::null() } else { Stdio::inherit() };
            command.stdin(stream(io::stdin().is_terminal())).stdout(Stdio::null());
            command.stderr(stream(io::stderr().is_terminal()));
        }
        if let Some((name, home)) = sudo_user.and_then(|sudo_user| sudo_user.account.as_ref()) {
            command.env("HOME", home).env("USER", name).env("LOGNAME", name);
        }
        let marks = session.marks().cloned().ok_or(io::ErrorKind::Unsupported)?;
        sys::prepare_command(
            &mut command,
            marks,
            sudo_user.map(|sudo_user| sudo_user.credentials.clone()),
            session.open_files_limit,
        );
        tokio::process::Command::from(command).spawn().map(|child| Self { child, cpu_time: None })
    }

    /// The exit code as a shell would report it.
    pub async fn wait(&mut self) -> u8 {
        let code =
            |status: ExitStatus| status.code().or(status.signal().map(|signal| 128 + signal));
        let mut exit = pin!(self.child.wait());
        // Workers are our children too, so only the moment in which this one is reaped counts.
        let (status, cpu_time) = poll_fn(|context| {
            let before = cpu_time_of_children();
            exit.as_mut()
                .poll(context)
                .map(|it| (it, cpu_time_of_children().saturating_sub(before)))
        })
        .await;
        self.cpu_time.get_or_insert(cpu_time);
        status.ok().and_then(code).map_or(1, |code| code as u8)
    }

    /// Until it has been waited for, the PID is still its own.
    pub fn pid(&self) -> Option<Pid> {
        self.child.id().map(Pid)
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid().and_then(Pid::to_rustix)
            && let Err(error) = rustix::process::kill_process(pid, signal)
        {
            log::warn!("cannot signal the command: {error}");
        }
    }

    /// Whether Ctrl-C at the terminal reaches the command too, so that it needs no second one.
    pub fn shares_terminal() -> bool {
        let stat = procfs::process::Process::myself().and_then(|own| own.stat());
        stat.is_ok_and(|stat| stat.tty_nr != 0 && stat.tpgid == stat.pgrp)
    }
}

fn cpu_time_of_children() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN);
    let time = usage.map_or(0, |it| (it.user_time() + it.system_time()).num_microseconds());
    Duration::from_micros(time.unsigned_abs())
}
