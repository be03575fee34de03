//! A file's bytes.

use std::fs::File;
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::{Mmap, UncheckedAdvice};

use crate::model::{Unnamed, limits};

pub struct MappedFile {
    pub file: File,
    bytes: Mmap,
}

impl MappedFile {
    /// `path` must be known to lead to a regular file.
    pub fn open(path: &Path) -> Result<Self, Unnamed> {
        // Without `O_NONBLOCK`, the file's owner could hold us up with a lease.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        if file.metadata()?.len() > limits::FILE_BYTES {
            return Err(Unnamed::TooLarge);
        }
        // SAFETY: the owner can change or shrink the file under us. That is why only a worker
        // maps files: the most it can come to is a dead worker and one failed job.
        let bytes = unsafe { Mmap::map(&file) }?;
        Ok(Self { file, bytes })
    }

    pub(super) fn release(&self) {
        // SAFETY: the mapping is shared and read-only, so its pages come back as they were.
        unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
    }
}

impl Deref for MappedFile {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
