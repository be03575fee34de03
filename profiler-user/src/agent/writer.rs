//! The thread that encodes windows and touches the disk.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::time::Duration;

use tokio::sync::oneshot;

use super::status::{Status, Unstored};
use crate::profile::Profile;
use crate::store::{self, Store, Uptime};

const MOST_WAITING: usize = 6;

/// A profile, and how many samples it has.
type Window = (Arc<Profile>, u64);

pub struct Writer {
    windows: SyncSender<Window>,
    drained: oneshot::Receiver<()>,
    status: Arc<Status>,
}

impl Writer {
    pub fn start(store: Store, status: Arc<Status>) -> io::Result<Self> {
        let (windows, waiting) = mpsc::sync_channel(MOST_WAITING);
        let (done, drained) = oneshot::channel();
        let writer = Self { windows, drained, status: status.clone() };
        std::thread::Builder::new().name("nsprof-store".into()).spawn(move || {
            write_all(store, &waiting, &status);
            done.send(()).ok();
        })?;
        Ok(writer)
    }

    /// Never waits.
    pub fn submit(&self, profile: Arc<Profile>, samples: u64) {
        let reason = match self.windows.try_send((profile, samples)) {
            Ok(()) => return,
            Err(TrySendError::Full(_)) => Unstored::DiskSlow,
            Err(TrySendError::Disconnected(_)) => Unstored::WriteFailed,
        };
        self.status.lock().count_unstored(reason, samples);
    }

    /// Says whether every window was dealt with in time.
    pub async fn finish(self, patience: Duration) -> bool {
        drop(self.windows);
        matches!(tokio::time::timeout(patience, self.drained).await, Ok(Ok(())))
    }
}

fn write_all(mut store: Store, waiting: &Receiver<Window>, status: &Status) {
    let mut last_failure = None;
    tidy(&mut store, status);
    for (profile, samples) in waiting {
        let error = store.add(&profile, Uptime::now()).err();
        drop(profile);
        let failure = error.as_ref().map(classify);
        // Only changes are logged: the log may be on the same full disk.
        if std::mem::replace(&mut last_failure, failure) != failure {
            match error {
                Some(error) => log::warn!(
                    "cannot store a window: {error}; sampling goes on, but windows are lost until --dir can be written"
                ),
                None => log::info!("storing windows again"),
            }
        }
        let mut totals = status.lock();
        match failure {
            Some(reason) => totals.count_unstored(reason, samples),
            None => {
                (totals.stored_windows, totals.store_failure) = (totals.stored_windows + 1, None)
            }
        }
        drop(totals);
        tidy(&mut store, status);
    }
}

fn tidy(store: &mut Store, status: &Status) {
    let upkeep = store.tidy(Uptime::now());
    let size = (store.files(), store.bytes());
    let mut totals = status.lock();
    totals.count_upkeep(upkeep);
    (totals.store_files, totals.store_bytes) = size;
}

fn classify(error: &io::Error) -> Unstored {
    match error.kind() {
        _ if store::is_full(error) => Unstored::DiskFull,
        ErrorKind::ReadOnlyFilesystem => Unstored::ReadOnly,
        _ => Unstored::WriteFailed,
    }
}
