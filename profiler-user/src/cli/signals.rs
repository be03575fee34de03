//! The signals that ask us to stop.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};

const ECHOES: Duration = Duration::from_millis(500);

pub struct StopSignals {
    interrupt: unix::Signal,
    terminate: unix::Signal,
    /// Absent when SIGHUP is ignored, as under `nohup`.
    hangup: Option<unix::Signal>,
}

impl StopSignals {
    pub fn catch() -> io::Result<Self> {
        let status = procfs::process::Process::myself().and_then(|own| own.status());
        let ignores_hangup =
            status.is_ok_and(|status| status.sigign & 1 << (libc::SIGHUP - 1) != 0);
        Ok(Self {
            interrupt: unix::signal(SignalKind::interrupt())?,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: (!ignores_hangup).then(|| unix::signal(SignalKind::hangup())).transpose()?,
        })
    }

    /// A second request to stop. One keystroke can bring several signals: a terminal's, a
    /// wrapper's such as sudo or timeout, and the hangup when the shell goes.
    pub async fn insisted(&mut self) {
        let began = Instant::now();
        while self.next().await == Signal::HUP || began.elapsed() < ECHOES {}
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.interrupt.recv() => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }
}
