//! Which file is which.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{ElfAddress, FileOffset, Handle, Region, RuntimeFile};

/// A file as the kernel numbers a mapping of it. `stat` can disagree, and the numbers get reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode {
    pub major: u32,
    pub minor: u32,
    pub number: u64,
    /// 0 when unknown.
    pub generation: u64,
}

impl Inode {
    /// Whether all but the generation is equal: `/proc` shows none.
    pub fn has_numbers_of(self, other: Self) -> bool {
        (self.major, self.minor, self.number) == (other.major, other.minor, other.number)
    }
}

/// One version of one file, by `stat`. Times are nanoseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

/// Files of equal identity have equal names. A build ID alone is not enough: it can be copied.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileIdentity {
    pub stamp: Stamp,
    /// Lowercase hex, or empty.
    pub build_id: String,
    pub debug: Option<Stamp>,
    pub supplement: Option<Stamp>,
    pub overlay: Option<OnOverlay>,
    /// Present when the ELF file is a part of the file that `stamp` describes.
    pub member: Option<Member>,
    /// The mount and inode of the container's root in which split DWARF is looked for.
    pub split_dwarf_root: Option<(u64, u64)>,
}

/// Some kernels' records describe a file on an overlay as its layer has it. This is the rest.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct OnOverlay {
    /// Its numbers in `/proc/PID/maps`.
    pub listed_as: Inode,
    /// Its path as the process sees it, if the record has another.
    pub path: Option<Bytes>,
    /// It may have been copied up, so that an older mapping with its numbers is of another file.
    pub may_be_copy: bool,
}

/// A file that is stored in a zip archive.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    /// Its place in the archive.
    pub bytes: Range<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segment {
    pub offset: FileOffset,
    pub address: ElfAddress,
    pub size: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileInfo {
    pub identity: FileIdentity,
    /// A member's offsets count from the start of its archive, as those of its mappings do.
    pub segments: Vec<Segment>,
    /// Whether the file or its debug file has DWARF.
    pub has_dwarf: bool,
    pub runtime: Option<Arc<RuntimeFile>>,
}

impl FileInfo {
    /// The path by which the process knows the file, given the one that the kernel reported.
    pub fn path<'a>(&'a self, reported: &'a [u8]) -> &'a [u8] {
        let overlay = self.identity.overlay.as_ref();
        overlay.and_then(|overlay| overlay.path.as_deref()).unwrap_or(reported)
    }

    /// Whether a scan's region is of this file, though a record would number it differently.
    pub fn is_listed_as(&self, region: &Region) -> bool {
        self.identity.overlay.as_ref().is_some_and(|overlay| overlay.listed_as == region.inode)
    }

    /// Whether a mapping from this offset is of this ELF file, and not of another in one archive.
    pub fn is_mapped_from(&self, offset: FileOffset) -> bool {
        let end = self.segments.iter().map(|it| it.offset.0.saturating_add(it.size)).max();
        let whole_file = 0..end.unwrap_or(u64::MAX);
        self.identity.member.as_ref().map_or(&whole_file, |it| &it.bytes).contains(&offset.0)
    }

    pub fn elf_address(&self, offset: FileOffset) -> Option<ElfAddress> {
        self.segments.iter().find_map(|segment| {
            let within = offset.0.checked_sub(segment.offset.0).filter(|&at| at < segment.size)?;
            segment.address.0.checked_add(within).map(ElfAddress)
        })
    }
}

/// A file that was proven to be the one mapped. Dropping the last reference lets go of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct HeldFile {
    pub info: Arc<FileInfo>,
    pub file: Handle,
    /// A private copy, for a file so new that it may well be overwritten before it is read.
    pub copy: Option<Handle>,
    pub debug: Option<Handle>,
    /// The DWARF that `debug` shares with other files (`dwz`).
    pub supplement: Option<Handle>,
    /// The process's own root, when it supplied a debug file or may supply split DWARF. Holding it
    /// keeps its id from reuse.
    pub debug_root: Option<Handle>,
    pub split_dwarf: Option<SplitDwarfPlaces>,
}

impl HeldFile {
    /// A file that has no copy and no debug files.
    pub fn alone(info: Arc<FileInfo>, file: Handle) -> Self {
        let (copy, debug, supplement, debug_root, split_dwarf) = Default::default();
        Self { info, file, copy, debug, supplement, debug_root, split_dwarf }
    }

    #[cfg(test)]
    pub fn without_contents(info: Arc<FileInfo>) -> Arc<Self> {
        Self::alone(info, Handle::new(std::fs::File::open("/dev/null").unwrap())).into()
    }
}

/// Where to look for `.dwo` and `.dwp` files, for a program whose DWARF may refer to some.
#[derive(Debug, Serialize, Deserialize)]
pub struct SplitDwarfPlaces {
    pub program: Vec<u8>,
    /// Held, because a container's volumes cannot be reached from its root once it has ended.
    pub program_folder: Option<Handle>,
    pub root_is_host: bool,
    pub symbol_folders: Vec<PathBuf>,
}
