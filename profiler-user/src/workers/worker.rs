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
use super::wire::Message;
use crate::kernel::sys;
use crate::model::{Pid, Unnamed};

/// A worker that uses no CPU at all for this long is waiting for something that is not coming.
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
            .arg0("nsprof")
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

    pub fn is_alive(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// After an error the worker is of no more use.
    pub async fn call(&mut self, request: &Message) -> Result<Message, Unnamed> {
        let pid = Pid(self.process.id().unwrap_or(0));
        let result = tokio::select! {
            biased;
            reply = exchange(&mut self.socket, request) => reply.map_err(|error| match error.kind() {
                io::ErrorKind::FileTooLarge => Unnamed::TooLarge,
                _ => Unnamed::Corrupt,
            }),
            reason = overdue(pid) => Err(reason),
        };
        self.last_used = Instant::now();
        result
    }

    /// Returns once the process is gone, which for one stuck in a filesystem may be never.
    pub async fn end(mut self) {
        if let Err(error) = self.process.kill().await {
            log::debug!("cannot end a worker: {error}");
        }
    }
}

async fn exchange(socket: &mut UnixStream, request: &Message) -> io::Result<Message> {
    let rest = socket.async_io(Interest::WRITABLE, || request.begin_sending(&*socket)).await?;
    socket.write_all(rest).await?;
    let mut reply =
        socket.async_io(Interest::READABLE, || Message::begin_receiving(&*socket)).await?;
    socket.read_exact(&mut reply.body).await?;
    Ok(reply)
}

/// Time is counted in checks, so that none passes while we ourselves are stopped.
async fn overdue(pid: Pid) -> Unnamed {
    let (mut first, mut last, mut idle, mut waited) = (None, None, Duration::ZERO, Duration::ZERO);
    while idle < STALL {
        tokio::time::sleep(CHECK_EVERY).await;
        let used = sys::cpu_time(pid);
        idle = if std::mem::replace(&mut last, used) == used {
            idle + CHECK_EVERY
        } else {
            Duration::ZERO
        };
        waited += CHECK_EVERY;
        first = first.or(used);
        if used.zip(first).is_some_and(|(used, first)| used.saturating_sub(first) > MOST_CPU)
            || waited > LONGEST_JOB
        {
            return Unnamed::TooLarge;
        }
    }
    Unnamed::Stalled
}
