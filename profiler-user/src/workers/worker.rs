//! Our side of one worker process.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::Instant;

use super::WORKER_ARGUMENT;
use super::failure::Failure;
use super::wire::Message;
use crate::kernel::sys;
use crate::launch::OWN_NAME;
use crate::model::{Pid, Unnamed};

/// A worker that wants no CPU at all for this long is waiting for something that is not coming.
/// Even a slow disk lets it run a little for each page.
const STALL: Duration = Duration::from_millis(1500);
const CHECK_EVERY: Duration = Duration::from_millis(250);
const MOST_CPU: Duration = Duration::from_secs(30);
const LONGEST_JOB: Duration = Duration::from_secs(120);

pub struct Worker {
    process: Child,
    socket: UnixStream,
    pub last_used: Instant,
    pub started: Instant,
}

impl Worker {
    pub fn spawn() -> io::Result<Self> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        // No output: a worker that is stuck for good must not keep our caller's pipes open.
        // A group of its own: Ctrl-C is when it has the most to do.
        let process = Command::new("/proc/self/exe")
            .arg0(OWN_NAME)
            .arg(WORKER_ARGUMENT)
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self {
            process,
            socket: UnixStream::from_std(ours)?,
            last_used: Instant::now(),
            started: Instant::now(),
        })
    }

    /// How the worker ended, if it has.
    pub fn death(&mut self) -> Option<Failure> {
        self.process.try_wait().transpose().map(|status| Failure::Died(status.ok()))
    }

    /// After an error the worker is of no more use.
    pub async fn call(&mut self, request: &Message, most_bytes: usize) -> Result<Message, Failure> {
        let pid = Pid(self.process.id().unwrap_or(0));
        let reply = tokio::select! {
            biased;
            reply = exchange(&mut self.socket, request, most_bytes) => reply,
            failure = overdue(pid) => return Err(failure),
        };
        self.last_used = Instant::now();
        match reply {
            Ok(reply) => Ok(reply),
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
                Err(Failure::Refused(Unnamed::TooLarge))
            }
            Err(_) => {
                let status = tokio::time::timeout(STALL, self.process.wait()).await;
                Err(Failure::Died(status.ok().and_then(Result::ok)))
            }
        }
    }

    /// Returns once the process is gone, which for one stuck in a filesystem may be never.
    pub async fn end(mut self) {
        if let Err(error) = self.process.kill().await {
            log::debug!("cannot end a worker: {error}");
        }
    }
}

async fn exchange(
    socket: &mut UnixStream,
    request: &Message,
    most_bytes: usize,
) -> io::Result<Message> {
    let rest = socket.async_io(Interest::WRITABLE, || request.begin_sending(&*socket)).await?;
    socket.write_all(rest).await?;
    let mut reply = socket
        .async_io(Interest::READABLE, || Message::begin_receiving(&*socket, most_bytes))
        .await?;
    socket.read_exact(&mut reply.body).await?;
    Ok(reply)
}

/// Time is counted in checks, so that none passes while we ourselves are stopped.
async fn overdue(pid: Pid) -> Failure {
    let (mut first, mut last, mut idle, mut waited) = (None, None, Duration::ZERO, Duration::ZERO);
    while waited <= LONGEST_JOB {
        tokio::time::sleep(CHECK_EVERY).await;
        let used = sys::cpu_time(pid);
        // On a starved machine, a worker that has had no CPU may be waiting for nothing else.
        let is_idle = std::mem::replace(&mut last, used) == used && state(pid) != Some('R');
        idle = if is_idle { idle + CHECK_EVERY } else { Duration::ZERO };
        waited += CHECK_EVERY;
        first = first.or(used);
        if used.zip(first).is_some_and(|(used, first)| used.saturating_sub(first) > MOST_CPU) {
            return Failure::Refused(Unnamed::TooLarge);
        }
        if idle >= STALL {
            break;
        }
    }
    match state(pid) {
        Some('T' | 't') => Failure::Stopped,
        _ => Failure::Refused(Unnamed::Stalled),
    }
}

/// The scheduler's letter for a process, as `ps` shows it.
fn state(pid: Pid) -> Option<char> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("State:"))?.trim_start().chars().next()
}
