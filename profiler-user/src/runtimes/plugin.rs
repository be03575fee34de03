//! All that the rest of nsprof knows of a runtime.

use super::interpreter::Interpreter;
use super::reader::Unwinding;
use crate::binary::Elf;
use crate::launch::Launcher;
use crate::model::{Architecture, Recognised};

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
}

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
