//! Interpreters: in a file, in a process, and in a sample.

use std::borrow::Cow;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Address, ElfAddress, FrameShape, Line, Region, Segment};

/// An interpreter in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interpreter {
    /// The number of its BPF program and of its reader.
    pub runtime: u16,
    pub found: Recognised,
    /// The file's executable segments.
    pub code: Vec<Segment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognised {
    /// With its version.
    pub title: String,
    pub readable: Result<Readable, Uninterpreted>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Readable {
    /// Where the BPF program starts from.
    pub base: ElfAddress,
    /// For that program alone to understand.
    pub settings: Vec<u8>,
    /// The function that runs interpreted frames, if the file says where it is.
    pub evaluator: Option<Range<ElfAddress>>,
    pub trampolines: Option<Trampolines>,
}

/// Code that an interpreter generates only so that native profilers see a name for each function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trampolines {
    /// How their names begin.
    pub prefix: String,
    /// The frame of one that has made its call, if the file shows it.
    pub shape: Option<FrameShape>,
}

/// What a BPF program needs to read one process's frames.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub runtime: u16,
    pub base: Address,
    pub settings: Vec<u8>,
}

impl Interpreter {
    /// What a process adds to the file's addresses, given one of its mappings of the file.
    pub fn bias(&self, region: &Region) -> Option<u64> {
        let end = region.file_offset(region.range.end).0;
        let is_mapped = |it: &&Segment| {
            it.offset.0 < end && region.offset.0 < it.offset.0.saturating_add(it.size)
        };
        let segment = self.code.iter().find(is_mapped)?;
        Some(region.address(segment.offset).0.wrapping_sub(segment.address.0))
    }
}

/// What a runtime's BPF program added to a sample.
#[derive(Clone, Debug)]
pub struct Interpreted<'a> {
    /// Those of the attachment that it went by.
    pub runtime: u16,
    pub base: Address,
    pub bytes: Cow<'a, [u8]>,
    pub end: WalkEnd,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WalkEnd {
    Root,
    /// Past a limit.
    TooLong,
    Broken,
}

#[derive(Clone, Debug)]
pub enum UserFrame {
    Native(Address),
    /// With the name of its mapping.
    Interpreted(&'static str, Line),
}

/// Why a sample has only native frames where an interpreter's belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Uninterpreted {
    UnknownVersion,
    UnknownBuild,
    NotAttached,
    TooManyThreads,
    Unreadable,
}

impl Uninterpreted {
    /// How profiles and metrics spell the reason, and what the user can do about it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownVersion => {
                ("unknown_version", "nsprof does not know this version; see docs/python.md")
            }
            Self::UnknownBuild => (
                "unknown_build",
                "this build lays out its objects in a way that nsprof does not know",
            ),
            Self::NotAttached => (
                "not_attached",
                "nsprof had not yet recognised the process, or could not read its memory",
            ),
            Self::TooManyThreads => {
                ("too_many_threads", "the process is past a limit in docs/limits.md")
            }
            Self::Unreadable => {
                ("unreadable", "its frames were being changed, swapped out or corrupt")
            }
        }
    }
}
