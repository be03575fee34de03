//! Opens paths that a process chose, without following it anywhere and without opening the file.

use std::os::fd::AsFd;

use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, Statx, StatxFlags, StatxTimestamp,
};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use crate::model::{Handle, Stamp};

const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// `STATX_MNT_ID_UNIQUE` (Linux 6.8): a mount id that is never reused.
const UNIQUE_MOUNT_ID: StatxFlags = StatxFlags::from_bits_retain(0x4000);

/// A process's root directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub directory: Handle,
    pub id: RootId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RootId {
    mount: u64,
    inode: u64,
}

/// A regular file, as it was when it was found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub handle: Handle,
    pub stamp: Stamp,
    pub is_deleted: bool,
}

impl Root {
    pub fn open(path: &str) -> Result<Self, Errno> {
        let directory =
            Handle::new(rustix::fs::open(path, PATH_ONLY | OFlags::DIRECTORY, Mode::empty())?);
        let status = status(&directory)?;
        Ok(Self { directory, id: RootId { mount: status.stx_mnt_id, inode: status.stx_ino } })
    }

    pub fn folder(&self, path: &[u8]) -> Result<Handle, Errno> {
        let flags = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        rustix::fs::openat2(
            &self.directory,
            path,
            PATH_ONLY | OFlags::DIRECTORY,
            Mode::empty(),
            flags,
        )
        .map(Handle::new)
    }

    /// Symlinks and `..` stay inside the root.
    pub fn find(&self, path: &[u8], flags: ResolveFlags) -> Result<Candidate, Errno> {
        let flags = flags | ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        let open = || rustix::fs::openat2(&self.directory, path, PATH_ONLY, Mode::empty(), flags);
        // A rename or a mount anywhere on the machine can make a lookup with `..` ask for a retry.
        let retries = if flags.contains(ResolveFlags::CACHED) { 0 } else { 8 };
        let opened =
            (0..retries).map(|_| open()).find(|result| !matches!(result, Err(Errno::AGAIN)));
        Candidate::of(Handle::new(opened.unwrap_or_else(open)?))
    }
}

impl Candidate {
    /// For a path of our own choosing, such as a link in `/proc`.
    pub fn open(path: impl rustix::path::Arg) -> Result<Self, Errno> {
        Self::of(Handle::new(rustix::fs::open(path, PATH_ONLY, Mode::empty())?))
    }

    /// Refuses FIFOs, devices and the like.
    pub fn of(handle: Handle) -> Result<Self, Errno> {
        let status = status(&handle)?;
        if FileType::from_raw_mode(status.stx_mode.into()) != FileType::RegularFile {
            return Err(Errno::NOEXEC);
        }
        let nanoseconds = |time: StatxTimestamp| {
            time.tv_sec.saturating_mul(1_000_000_000).saturating_add(time.tv_nsec.into())
        };
        let stamp = Stamp {
            device: rustix::fs::makedev(status.stx_dev_major, status.stx_dev_minor),
            inode: status.stx_ino,
            size: status.stx_size,
            modified: nanoseconds(status.stx_mtime),
            changed: nanoseconds(status.stx_ctime),
        };
        Ok(Self { handle, stamp, is_deleted: status.stx_nlink == 0 })
    }
}

/// From the kernel's cache: a network or FUSE filesystem is not asked.
fn status(file: impl AsFd) -> Result<Statx, Errno> {
    let wanted = StatxFlags::BASIC_STATS | StatxFlags::MNT_ID | UNIQUE_MOUNT_ID;
    rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)
}
