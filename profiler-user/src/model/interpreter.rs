//! Interpreters: in a file, in a process, and in a sample.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Address, ElfAddress, FrameShape, Line, Name, Region, Segment};

/// An interpreter in a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Interpreter {
    /// The number of its BPF program and of its reader.
    pub runtime: u16,
    pub found: Recognised,
    /// Its frames are unwound with the native ones, and not woven in.
    pub is_unwound: bool,
    /// The file's executable segments.
    pub code: Vec<Segment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recognised {
    /// With its version.
    pub title: String,
    pub readable: Result<Readable, Uninterpreted>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Readable {
    /// Where the BPF program starts from.
    pub base: ElfAddress,
    /// For that program alone to understand. Empty if only the running process can tell.
    pub settings: Vec<u8>,
    /// Where in the process's memory the runtime's queries start from.
    pub symbols: Vec<ElfAddress>,
    /// The parts of the function that runs interpreted frames, if the file says where they are.
    pub evaluator: Option<Vec<Range<ElfAddress>>>,
    /// Functions to which the evaluator leaves its instructions. They too stand for those frames. Sorted.
    pub handlers: Vec<Range<ElfAddress>>,
    pub trampolines: Option<Trampolines>,
    pub compiled: Option<CompiledFrame>,
}

/// The native frame of code that an interpreter compiles, and for which it keeps its own frames too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompiledFrame {
    /// The shapes that it can have, the likeliest first. Its return address is in the interpreter.
    pub shapes: Vec<FrameShape>,
    /// The evaluator jumps to the code, which is in shared memory and runs in the evaluator's frame.
    pub is_evaluators: bool,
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
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attachment {
    pub runtime: u16,
    pub base: Address,
    pub settings: Vec<u8>,
    pub symbols: Vec<Address>,
}

impl Interpreter {
    pub fn attachment(&self, bias: u64) -> Result<Attachment, Uninterpreted> {
        let readable = self.found.readable.as_ref().map_err(|&reason| reason)?;
        let loaded = |address: &ElfAddress| Address(address.0.wrapping_add(bias));
        Ok(Attachment {
            runtime: self.runtime,
            base: loaded(&readable.base),
            settings: readable.settings.clone(),
            symbols: readable.symbols.iter().map(loaded).collect(),
        })
    }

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
    Described(Rc<Described>),
}

/// What a runtime calls one of its frames on the native stack.
#[derive(Debug)]
pub struct Described {
    /// The name of its mapping.
    pub module: &'static str,
    pub name: Name,
    /// The window that it was last counted in, and its index there.
    pub in_window: Cell<Option<(u64, u32)>>,
}

impl Described {
    pub fn code(module: &'static str, name: Name) -> Rc<Self> {
        Rc::new(Self { module, name, in_window: Cell::default() })
    }

    pub fn lines(&self) -> &[Line] {
        self.name.as_deref().unwrap_or_default()
    }
}

/// Why a sample has only native frames where an interpreter's belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Uninterpreted {
    UnknownVersion,
    UnknownBuild,
    UnknownLanguage,
    NotAttached,
    TooManyThreads,
    Unreadable,
}

impl Uninterpreted {
    /// How profiles and metrics spell the reason, and what the user can do about it.
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::UnknownVersion => (
                "unknown_version",
                "nsprof does not know this version; the README lists those that it does",
            ),
            Self::UnknownBuild => (
                "unknown_build",
                "this build lays out its objects in a way that nsprof does not know",
            ),
            Self::UnknownLanguage => (
                "unknown_language",
                "nsprof shows only this interpreter's own C, and no debug file or flag adds the script's functions",
            ),
            Self::NotAttached => (
                "not_attached",
                "nsprof had not yet recognised the process, or could not read its memory",
            ),
            Self::TooManyThreads => {
                ("too_many_threads", "the process is past a limit in docs/limits.md")
            }
            Self::Unreadable => {
                ("unreadable", "its frames were being changed, freed, swapped out or corrupt")
            }
        }
    }
}
