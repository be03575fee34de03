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

/// Tells a program's own functions from the runtime's, in a profile.
pub struct Library {
    /// Whether a native function helps to run scripts. It is given its file's name without `lib` and
    /// a version, and its own name, which may be empty.
    pub is_machinery: fn(&str, &str) -> bool,
    /// Whether a function of this name only passes calls on.
    pub is_glue: fn(&str) -> bool,
    /// How the names begin of the standard library's native files, and of its functions.
    pub standard_files: &'static [&'static str],
    pub standard_packages: &'static [&'static str],
    /// Parts of the paths of the standard library's sources, and of those that a package manager installs.
    pub standard_sources: &'static [&'static str],
    pub installed_sources: &'static [&'static str],
}

impl Library {
    pub const NONE: Self = Self {
        is_machinery: |_, _| false,
        is_glue: |_| false,
        standard_files: &[],
        standard_packages: &[],
        standard_sources: &[],
        installed_sources: &[],
    };
}
