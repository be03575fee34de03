//! The user's COMMAND.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};

use rustix::process::Signal;
use tokio::process::Child;

use super::sudo_user::SudoUser;
use crate::kernel::sys;
use crate::model::Pid;
use crate::session::Session;

pub struct Command(Child);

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
        tokio::process::Command::from(command).spawn().map(Self)
    }

    /// The exit code as a shell would report it.
    pub async fn wait(&mut self) -> u8 {
        let code =
            |status: ExitStatus| status.code().or(status.signal().map(|signal| 128 + signal));
        self.0.wait().await.ok().and_then(code).map_or(1, |code| code as u8)
    }

    /// Until it has been waited for, the PID is still its own.
    pub fn pid(&self) -> Option<Pid> {
        self.0.id().map(Pid)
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
