//! The store's folder: its lock, its format version, and writing a file whole or not at all.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::model::text;

const FORMAT_FILE: &str = "nsprof-format";
const FORMAT: &str = "2";
/// It has no history, and is otherwise the same.
const FIRST_FORMAT: &str = "1";
const DRAFT_PREFIX: &str = ".nsprof-draft-";

pub struct Folder {
    path: PathBuf,
    /// The lock is on the folder itself, so it needs no writing, and ends with the process.
    handle: Mutex<File>,
}

/// Refuses a store of another format. A folder without a format file passes.
pub fn check_format(folder: &Path) -> Result<()> {
    match fs::read_to_string(folder.join(FORMAT_FILE)) {
        Ok(format) => ensure!(
            [FIRST_FORMAT, FORMAT].contains(&format.trim()),
            "it has format {:.20}, and this nsprof knows only formats {FIRST_FORMAT} and {FORMAT}; upgrade nsprof, or use another folder",
            text::printable(format.trim())
        ),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => bail!("cannot read {FORMAT_FILE}: {error}"),
    }
    Ok(())
}

fn make_and_lock(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let handle = File::open(path)?;
    match handle.try_lock() {
        Err(TryLockError::WouldBlock) => Err(io::Error::other(
            "another agent is using it; stop that one, or give this one its own --dir",
        )),
        result => Ok(result.map(|()| handle)?),
    }
}

impl Folder {
    pub fn lock(path: &Path) -> Result<Self> {
        let handle = Mutex::new(make_and_lock(path)?);
        let folder = Self { path: fs::canonicalize(path)?, handle };
        check_format(path)?;
        for draft in folder.names()?.iter().filter(|name| name.starts_with(DRAFT_PREFIX)) {
            folder.remove(draft).ok();
        }
        Ok(folder)
    }

    /// Makes the folder a store again if it has been removed, replaced or emptied, and says so.
    pub fn restore(&self) -> io::Result<bool> {
        let identity = |status: fs::Metadata| (status.dev(), status.ino());
        let locked = identity(self.handle.lock().metadata()?);
        let is_replaced = fs::metadata(&self.path).ok().map(identity) != Some(locked);
        if is_replaced {
            let handle = make_and_lock(&self.path)?;
            check_format(&self.path).map_err(io::Error::other)?;
            *self.handle.lock() = handle;
        }
        let is_emptied = !self.file(FORMAT_FILE).exists();
        self.record_format()?;
        Ok(is_replaced || is_emptied)
    }

    pub fn record_format(&self) -> io::Result<()> {
        if self.file(FORMAT_FILE).exists() {
            return Ok(());
        }
        self.write(FORMAT_FILE, format!("{FORMAT}\n").as_bytes())
    }

    /// Comes before any history, which an nsprof that knows only the first format would pass over.
    pub fn raise_format(&self) -> io::Result<()> {
        if fs::read_to_string(self.file(FORMAT_FILE)).is_ok_and(|it| it.trim() == FORMAT) {
            return Ok(());
        }
        self.write(FORMAT_FILE, format!("{FORMAT}\n").as_bytes()).and_then(|()| self.sync())
    }

    /// The bytes that its filesystem has left.
    pub fn free_bytes(&self) -> Option<u64> {
        let status =
            rustix::fs::fstatvfs(&*self.handle.lock()).ok().filter(|it| it.f_blocks > 0)?;
        Some(status.f_bavail.saturating_mul(status.f_frsize))
    }

    pub fn is_ours(&self) -> bool {
        let user = rustix::process::geteuid().as_raw();
        self.handle.lock().metadata().is_ok_and(|status| status.uid() == user)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    /// The names of the regular files, sorted.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                names.extend(entry.file_name().into_string());
            }
        }
        names.sort();
        Ok(names)
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.write_all(contents)?;
        self.keep(draft, name)
    }

    /// It is readable by its owner alone.
    pub fn draft(&self) -> io::Result<NamedTempFile> {
        tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(&self.path)
    }

    pub fn keep(&self, draft: NamedTempFile, name: &str) -> io::Result<()> {
        draft.as_file().sync_data()?;
        draft.persist(self.file(name))?;
        Ok(())
    }

    /// Makes the names written so far outlast a power cut.
    pub fn sync(&self) -> io::Result<()> {
        self.handle.lock().sync_all()
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        match fs::remove_file(self.file(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}
