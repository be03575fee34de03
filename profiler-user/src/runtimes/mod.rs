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
mod weave;

pub use attached::{Attached, Runtimes};
pub use instance::{Answer, Due, Instance, News, Query};
pub use interpreter::Weaver;
#[cfg(feature = "fuzzing")]
pub use interpreter::weave_any_frames;
pub use loaded::Loaded;
use plugin::{Frames, Library, Runtime};

use crate::binary::Elf;
use crate::launch::Launcher;
use crate::model::{Architecture, RuntimeFile, Uninterpreted};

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

/// What reading back needs to know of the runtimes.
pub fn libraries() -> engine::query::Libraries {
    RUNTIMES.iter().map(|runtime| (runtime.mapping, &runtime.library)).collect()
}
