//! The thread that encodes windows and touches the disk.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::errands::Errands;
use super::status::{Status, Unstored};
use super::summing::Summing;
use super::token::Token;
use crate::profile::Profile;
use crate::store::{self, Store, Uptime};

/// The queue's size in stacks, not windows: many short windows finish together when their names come.
const ROOM: usize = 16 << 10;
const FEWEST_WAITING: usize = 4;
const MOST_WAITING: usize = 64;

/// A profile, how many samples it has, and its share of the room.
type Window = (Arc<Profile>, u64, OwnedSemaphorePermit);

pub struct Writer {
    windows: Sender<Window>,
    room: Arc<Semaphore>,
    /// Windows that have closed since there last was room for one of any size.
    closed_without_room: u32,
    drained: oneshot::Receiver<()>,
    status: Arc<Status>,
}

impl Writer {
    pub fn start(
        store: Store,
        errands: Arc<Errands>,
        token: Option<Arc<Token>>,
        status: Arc<Status>,
    ) -> io::Result<Self> {
        let (windows, waiting) = mpsc::channel();
        let (done, drained) = oneshot::channel();
        let room = Arc::new(Semaphore::new(ROOM));
        let writer =
            Self { windows, room, closed_without_room: 0, drained, status: status.clone() };
        std::thread::Builder::new().name("nsprof-store".into()).spawn(move || {
            write_all(store, Summing::new(errands), token, &waiting, &status);
            done.send(()).ok();
        })?;
        Ok(writer)
    }

    /// Whether to submit a window now. Those that were held back for their names finish all at
    /// once, and take turns. Once the disk has fallen a whole window behind, holding on to more
    /// would only use up memory.
    pub fn is_ready(&mut self) -> bool {
        if self.room.available_permits() >= ROOM / FEWEST_WAITING {
            self.closed_without_room = 0;
            return true;
        }
        self.closed_without_room > 1
    }

    pub fn note_closing(&mut self) {
        self.closed_without_room = self.closed_without_room.saturating_add(1);
    }

    /// Lifts the limit on waiting windows, for an agent that will make no more.
    pub fn take_all(&self) {
        self.room.add_permits(Semaphore::MAX_PERMITS - ROOM);
    }

    /// Never waits: a window for which the queue has no room is counted as lost.
    pub fn submit(&self, profile: Arc<Profile>, samples: u64) {
        let weight = profile.sample.len().clamp(ROOM / MOST_WAITING, ROOM / FEWEST_WAITING);
        let place = self.room.clone().try_acquire_many_owned(weight as u32);
        let reason = match place.map(|place| self.windows.send((profile, samples, place))) {
            Ok(Ok(())) => return,
            Ok(Err(_)) => Unstored::WriteFailed,
            Err(_) => Unstored::DiskSlow,
        };
        self.status.lock().count_unstored(reason, samples);
    }

    /// Says whether every window was dealt with in time.
    pub async fn finish(self, patience: Duration) -> bool {
        drop(self.windows);
        matches!(tokio::time::timeout(patience, self.drained).await, Ok(Ok(())))
    }
}

fn write_all(
    mut store: Store,
    mut summing: Summing,
    token: Option<Arc<Token>>,
    waiting: &Receiver<Window>,
    status: &Status,
) {
    let mut last_failure = None;
    tidy(&mut store, status);
    loop {
        if summing.go_on(&mut store) {
            tidy(&mut store, status);
        }
        let (profile, samples, place) = match waiting.recv_timeout(summing.patience()) {
            Ok(window) => window,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return,
        };
        let error = store.add(&profile, Uptime::now()).err();
        drop((profile, place));
        // The folder may have been emptied, or have had no room at the start.
        if let Some(Err(error)) = token.as_ref().map(|token| token.save()) {
            log::debug!("cannot write the token: {error}");
        }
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
                totals.stored_samples += samples;
                (totals.stored_windows, totals.store_failure) = (totals.stored_windows + 1, None)
            }
        }
        drop(totals);
        tidy(&mut store, status);
    }
}

fn tidy(store: &mut Store, status: &Status) {
    let now = Uptime::now();
    let latest = (store.tidy(now), store.files(), store.bytes(), store.reach(now));
    let totals = &mut *status.lock();
    (totals.upkeep, totals.store_files, totals.store_bytes, totals.reach) = latest;
}

fn classify(error: &io::Error) -> Unstored {
    match error.kind() {
        _ if store::is_full(error) => Unstored::DiskFull,
        ErrorKind::ReadOnlyFilesystem => Unstored::ReadOnly,
        _ => Unstored::WriteFailed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn writer() -> (Writer, Receiver<Window>) {
        let (windows, waiting) = mpsc::channel();
        let (room, drained) = (Arc::new(Semaphore::new(ROOM)), oneshot::channel().1);
        (Writer { windows, room, closed_without_room: 0, drained, status: Arc::default() }, waiting)
    }

    /// A backlog of windows waits for a disk that works, but not for one that has stalled.
    #[test]
    fn a_backlog_takes_turns() {
        let (mut writer, waiting) = writer();
        let fill = |writer: &mut Writer| {
            while writer.is_ready() {
                writer.submit(Arc::default(), 5);
            }
        };
        for _ in 0..3 {
            fill(&mut writer);
            writer.note_closing();
            assert!(!writer.is_ready() && waiting.try_iter().count() > 0);
        }
        assert!(writer.status.lock().unstored_windows.is_empty());
        fill(&mut writer);
        (0..2).for_each(|_| writer.note_closing());
        assert!(writer.is_ready());
    }

    /// While the disk does not answer, a burst of small windows waits, and the rest are counted.
    #[test]
    fn stalled_disk_never_blocks() {
        let (writer, waiting) = writer();
        (0..MOST_WAITING + 2).for_each(|_| writer.submit(Arc::default(), 5));
        assert_eq!(waiting.try_iter().count(), MOST_WAITING);
        writer.submit(Arc::default(), 5);
        assert_eq!(waiting.try_iter().count(), 1);
        assert_eq!(writer.status.lock().unstored_samples[&Unstored::DiskSlow], 10);
    }
}
