//! Runtimes: in a file, in a process, and in a sample.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{Address, ElfAddress, FrameShape, Line, Name, Segment};

/// What a file says of the runtime that it holds.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeFile {
    /// The runtime's place in the registry. One that is not read has none.
    pub number: Option<u16>,
    pub found: Recognised,
    /// The file's executable segments.
    pub code: Vec<Segment>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recognised {
    /// The runtime's name, with its version.
    pub title: String,
    pub readable: Result<Readable, Uninterpreted>,
}

/// A runtime sets only what it has a use for, so its captures lack the rest.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Readable {
    /// Where the walker starts from.
    pub base: ElfAddress,
    /// The walker's settings. They are empty if only the running process can tell.
    pub settings: Vec<u8>,
    /// Where in the process's memory the runtime's queries start from.
    pub symbols: Vec<ElfAddress>,
    /// The parts of the function that runs interpreted frames, if the file says where they are.
    pub evaluator: Option<Vec<Range<ElfAddress>>>,
    /// Functions to which the evaluator leaves its instructions, sorted. They too stand for those frames.
    pub handlers: Vec<Range<ElfAddress>>,
    /// The parts of the function that runs the main program, where nothing else shows that it runs.
    pub program_runner: Vec<Range<ElfAddress>>,
    /// The shapes that a frame of an interpreter's generated code can have, the likeliest first.
    pub generated_frames: Vec<FrameShape>,
}

/// What a walker needs to read one runtime's frames in one process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub runtime: u16,
    /// This tells it from the process's other attachments.
    pub base: Address,
    pub settings: Vec<u8>,
    pub symbols: Vec<Address>,
}

/// What a runtime's walker added to a sample.
#[derive(Clone, Debug)]
pub struct Walked<'a> {
    /// These two are of the attachment that it went by.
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
pub struct UserFrame {
    pub address: Address,
    /// The frame's locals lie from here up to its caller's. It is not known past the snapshot.
    pub stack_pointer: Option<Address>,
    pub origin: Origin,
}

/// Where a frame gets its name.
#[derive(Clone, Debug)]
pub enum Origin {
    File,
    /// A perf map may name it, and an interpreter may own it.
    Generated(Option<Owner>),
    Described(Rc<Described>),
    /// It has been woven in, and this is the name of its mapping.
    Interpreted(&'static str, Line),
}

/// An interpreter's claim to a frame in code that it has generated.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    /// The base of the interpreter's attachment.
    pub base: Address,
    pub role: Role,
    /// The code does not keep the line of the interpreter's innermost frame up to date.
    pub hides_line: bool,
}

/// What a native frame is to an interpreter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Foreign,
    /// It is in the interpreter's file.
    Own,
    /// It is in the function that runs the interpreter's frames.
    Evaluator,
    /// It has taken that function's place, and keeps its name from a perf map.
    NamedEvaluator,
    /// It only stands for interpreted frames, and is left out where those are known.
    StandIn,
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
