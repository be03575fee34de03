//! All that the rest of nsprof knows of a runtime.

use super::interpreter::Interpreter;
use super::reader::Unwinding;
use super::waiting::WaitList;
use crate::binary::Elf;
use crate::capture::ProcessMemory;
use crate::launch::Launcher;
use crate::model::{Architecture, Attachment, NsPid, Recognised};

pub struct Runtime {
    /// The mapping that its frames have in a profile.
    pub mapping: &'static str,
    /// The processors on which its frames are read.
    pub architectures: &'static [Architecture],
    /// Runs in a worker, for every file that is mapped, so it has to rule most out quickly.
    pub recognise: fn(&Elf) -> Option<Recognised>,
    pub frames: Frames,
    pub launcher: Launcher,
    /// What a user can do when code that it generates has no names.
    pub advice: Option<Advice>,
    pub library: Library,
    /// What its scripts' functions, and its own native ones, say of a wait.
    pub waits: WaitList,
    pub native_waits: WaitList,
    /// Present if its locks record their owners. It runs in a worker: see [`super::blocked_threads`].
    pub blocked_threads: Option<BlockedThreads>,
}

type BlockedThreads = fn(&Attachment, &ProcessMemory) -> Option<Vec<[NsPid; 2]>>;

pub enum Frames {
    /// They are in the runtime's own memory. Its walker copies them, and they are woven in.
    Woven(Interpreter),
    /// They are on the native stack. Its walker stamps them, and they are unwound with the rest.
    Unwound(Unwinding),
}

#[derive(Clone, Copy, Debug)]
pub struct Advice {
    /// How the name of the runtime's executable or library begins.
    pub files: &'static [&'static str],
    pub name: &'static str,
    pub remedy: &'static str,
}

pub type Library = engine::query::Library<&'static [&'static str]>;
