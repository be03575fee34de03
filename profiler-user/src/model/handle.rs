//! File descriptors that can travel inside a message to or from a worker.

use std::cell::RefCell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

static OPEN: AtomicUsize = AtomicUsize::new(0);
static MOST: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    /// The descriptors of the message that is being encoded or decoded.
    static ENCLOSED: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

/// A shared descriptor. One for a process's file is always `O_PATH`, which can be held and closed
/// without waiting for its filesystem.
#[derive(Clone, Debug)]
pub struct Handle(Arc<Counted>);

#[derive(Debug)]
struct Counted(OwnedFd);

impl Drop for Counted {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

impl Handle {
    pub fn new(descriptor: impl Into<OwnedFd>) -> Self {
        OPEN.fetch_add(1, Ordering::Relaxed);
        Self(Arc::new(Counted(descriptor.into())))
    }

    /// How many handles this process has open.
    pub fn open_count() -> usize {
        OPEN.load(Ordering::Relaxed)
    }

    /// How many this process may have. Whoever would keep a new one asks first.
    pub fn set_limit(most: usize) {
        MOST.store(most, Ordering::Relaxed);
    }

    pub fn are_too_many() -> bool {
        Self::open_count() > MOST.load(Ordering::Relaxed)
    }

    /// Whether what is left should be kept for the replies that are under way.
    pub fn are_short() -> bool {
        Self::open_count() > MOST.load(Ordering::Relaxed) / 4 * 3
    }

    /// A path that opens this very file, whatever has become of its name.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.as_fd().as_raw_fd()).into()
    }

    /// Runs `encode`, and returns the handles that it met.
    pub fn collect<T>(encode: impl FnOnce() -> T) -> (T, Vec<Self>) {
        (encode(), ENCLOSED.take())
    }

    /// Runs `decode` with the handles that came with its message.
    pub fn supply<T>(handles: Vec<Self>, decode: impl FnOnce() -> T) -> T {
        ENCLOSED.set(handles);
        Self::collect(decode).0
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.0.as_fd()
    }
}

impl Serialize for Handle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let index = ENCLOSED.with_borrow_mut(|handles| {
            handles.push(self.clone());
            handles.len() - 1
        });
        index.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Handle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let index = usize::deserialize(deserializer)?;
        ENCLOSED
            .with_borrow(|handles| handles.get(index).cloned())
            .ok_or_else(|| de::Error::custom("out of file descriptors"))
    }
}
