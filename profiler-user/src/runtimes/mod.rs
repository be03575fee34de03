//! Runtimes: programs that run code which no file describes.
//!
//! Each is a folder with a `RUNTIME`, and a name in `walkers/registry.rs`. The files here are what
//! they share.

mod attached;
mod chains;
mod evaluators;
mod instance;
mod interpreter;
mod loaded;
mod pairing;
pub mod perf_map;
mod plugin;
mod reader;
mod script;
mod sightings;
mod unread;
pub mod waiting;
mod weave;

pub use attached::{Attached, Runtimes};
pub use instance::{Answer, Due, Instance, News, Query};
pub use interpreter::Weaver;
#[cfg(feature = "fuzzing")]
pub use interpreter::weave_any_frames;
pub use loaded::Loaded;
use plugin::{Frames, Library, Runtime};

use crate::binary::Elf;
use crate::capture::ProcessMemory;
use crate::launch::Launcher;
use crate::model::{Architecture, Attachment, NsPid, RuntimeFile, Uninterpreted};

macro_rules! declare {
    ($($runtime:ident,)+) => {
        $(pub mod $runtime;)+

        /// A runtime's number is its place here.
        pub static RUNTIMES: &[Runtime] = &[$($runtime::RUNTIME),+];
        pub const LAUNCHERS: &[Launcher] = &[$($runtime::RUNTIME.launcher),+];
    };
}
with_runtimes!(declare);

/// The runtime that a file holds, if any.
pub fn recognise(file: &Elf) -> Option<RuntimeFile> {
    let architecture = Architecture::of(&file.object);
    let read = |(number, runtime): (u16, &Runtime)| {
        let is_known = architecture.is_some_and(|it| runtime.architectures.contains(&it));
        // A perf map can name all the frames of a runtime that is not woven in.
        (is_known || matches!(runtime.frames, Frames::Woven(_))).then_some(())?;
        let mut found = (runtime.recognise)(file)?;
        if !is_known {
            found.readable = found.readable.and(Err(Uninterpreted::UnknownBuild));
        }
        Some((Some(number), found))
    };
    let unread = || Some((None, unread::recognise(file)?));
    let (number, found) = (0..).zip(RUNTIMES).find_map(read).or_else(unread)?;
    Some(RuntimeFile { number, found, code: file.code_segments().collect() })
}

/// Each waiter and owner that a runtime's own locks record, by their ids in the process's namespace.
pub fn blocked_threads(attachment: &Attachment, memory: &ProcessMemory) -> Vec<[NsPid; 2]> {
    let read = RUNTIMES.get(usize::from(attachment.runtime)).and_then(|it| it.blocked_threads);
    read.and_then(|read| read(attachment, memory)).unwrap_or_default()
}

/// What reading back needs to know of the runtimes.
pub fn libraries() -> engine::query::Libraries {
    RUNTIMES.iter().map(|runtime| (runtime.mapping, &runtime.library)).collect()
}
