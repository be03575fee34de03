//! Tells a program's own functions from those of the libraries that every program has.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::identity::Sighting;
use super::{FrameKind, Frames};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// The kernel, the C library, and the glue with which a runtime makes calls.
    System,
    /// A language's runtime and its standard library.
    Standard,
    /// From an interpreter's package manager. The program itself may be, too.
    Installed,
    Own,
}

/// As [`stem`] gives them.
const SYSTEM_LIBRARIES: [&str; 10] = [
    "c",
    "pthread",
    "rt",
    "gcc_s",
    "ld",
    "ld-linux",
    "ld-linux-x",
    "ld-linux-aarch",
    "ld-musl-x",
    "ld-musl-aarch",
];
const STANDARD_LIBRARIES: [&str; 3] = ["stdc++", "c++", "c++abi"];
const ENTRY_POINTS: [&str; 2] = ["_start", "_start_c"];
/// The first folders of those of Go's standard packages in which a goroutine waits or allocates.
const GO_PACKAGES: [&str; 10] =
    ["runtime", "internal", "syscall", "os", "io", "bufio", "fmt", "net", "sync", "time"];
/// Rust's and C++'s.
const STANDARD_NAMESPACES: [&str; 3] = ["std", "core", "alloc"];

/// Tells a program's own functions from one runtime's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Library<Words = Vec<String>> {
    /// The files that run scripts. Here and below, a file's name is without `lib` and a version.
    pub machinery_files: Words,
    /// If those files have other code too: the parts of names by which the machinery is known.
    pub machinery_names: Words,
    /// Parts of the names of functions that only pass calls on.
    pub glue: Words,
    /// The standard library's shared libraries, and how the names of its functions begin.
    pub standard_files: Words,
    pub standard_packages: Words,
    /// Parts of the paths of the standard library's sources, and of those that a package manager installs.
    pub standard_sources: Words,
    pub installed_sources: Words,
}

/// Each runtime's, with the mapping that its frames have in a profile.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Libraries(Arc<[(String, Library)]>);

impl Library<&'static [&'static str]> {
    pub const NONE: Self = Self {
        machinery_files: &[],
        machinery_names: &[],
        glue: &[],
        standard_files: &[],
        standard_packages: &[],
        standard_sources: &[],
        installed_sources: &[],
    };
}

impl Library {
    /// For a function in one of the files that run scripts. Its name may be empty.
    pub(super) fn is_machinery(&self, name: &str) -> bool {
        name.is_empty() || self.machinery_names.is_empty() || has_any(name, &self.machinery_names)
    }

    fn has_package_of(&self, name: &str) -> bool {
        self.standard_packages.iter().any(|package| name.starts_with(package))
    }
}

impl<'a> FromIterator<(&'a str, &'a Library<&'static [&'static str]>)> for Libraries {
    fn from_iter<All>(all: All) -> Self
    where
        All: IntoIterator<Item = (&'a str, &'a Library<&'static [&'static str]>)>,
    {
        let owned = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        let all = all.into_iter().map(|(mapping, it)| {
            let library = Library {
                machinery_files: owned(it.machinery_files),
                machinery_names: owned(it.machinery_names),
                glue: owned(it.glue),
                standard_files: owned(it.standard_files),
                standard_packages: owned(it.standard_packages),
                standard_sources: owned(it.standard_sources),
                installed_sources: owned(it.installed_sources),
            };
            (mapping.to_owned(), library)
        });
        Self(all.collect())
    }
}

impl Libraries {
    fn iter(&self) -> impl Iterator<Item = &Library> + Clone {
        self.0.iter().map(|(_, library)| library)
    }

    /// Whether a profile's mapping of this name has a runtime's frames.
    pub fn has_mapping(&self, name: &str) -> bool {
        self.0.iter().any(|(mapping, _)| mapping == name)
    }

    /// Whether a file, by its path, runs some runtime's scripts.
    pub fn is_machinery(&self, module: &str) -> bool {
        self.run_by(module).is_some()
    }

    /// Of a function in user space, by its name, its source file and its mapping.
    pub fn layer(&self, name: &str, file: &str, module: &str) -> Layer {
        let kind =
            if self.has_mapping(module) { FrameKind::Interpreted } else { FrameKind::Native };
        self.layer_of(&Sighting { file, module, ..Sighting::plain(name, kind) })
    }

    /// The runtime whose scripts this module runs.
    pub(super) fn run_by(&self, module: &str) -> Option<&Library> {
        let stem = stem(module);
        self.iter().find(|library| library.machinery_files.iter().any(|file| file == stem))
    }

    pub(super) fn layer_of(&self, &Sighting { name, kind, file, module, .. }: &Sighting) -> Layer {
        // A perf map does not say which runtime wrote it.
        let own = self
            .0
            .iter()
            .filter(|(mapping, _)| kind != FrameKind::Interpreted || mapping == module);
        let mut own = own.map(|(_, library)| library);
        let library = Some(stem(module))
            .filter(|_| module.rsplit('/').next().is_some_and(|it| it.contains(".so")));
        let is_among = |stems: &[&str]| library.is_some_and(|stem| stems.contains(&stem));
        let is_standard = match kind {
            FrameKind::Kernel => return Layer::System,
            _ if own.clone().any(|it| has_any(name, &it.glue)) => return Layer::System,
            FrameKind::Missing => false,
            FrameKind::Interpreted
                if own.clone().any(|it| has_any(file, &it.installed_sources)) =>
            {
                return Layer::Installed;
            }
            FrameKind::Interpreted | FrameKind::Jit => {
                own.any(|it| it.has_package_of(name) || has_any(file, &it.standard_sources))
            }
            _ if is_among(&SYSTEM_LIBRARIES)
                || module == "[vdso]"
                || ENTRY_POINTS.contains(&name) =>
            {
                return Layer::System;
            }
            _ => {
                is_among(&STANDARD_LIBRARIES)
                    || own.any(|it| it.standard_files.iter().any(|file| Some(&**file) == library))
                    || is_in_standard_package(name)
            }
        };
        if is_standard { Layer::Standard } else { Layer::Own }
    }

    /// `ReentrantLock.lock` says as much as the whole name, and leaves room for its callers.
    pub fn without_package<'a>(&self, name: &'a str) -> &'a str {
        let dot = name.rmatch_indices('.').nth(1);
        let dot = dot.filter(|_| self.iter().any(|library| library.has_package_of(name)));
        dot.map_or(name, |(at, _)| &name[at + 1..])
    }
}

/// Which frames of one stack are the program's own.
pub(super) struct Ownership<'a> {
    frames: &'a Frames,
    /// Among interpreted frames, the native ones are the interpreter's.
    pub has_managed: bool,
    /// A program that is installed has nothing else but the top level of a script that starts it.
    is_installed: bool,
}

impl<'a> Ownership<'a> {
    pub fn in_stack(stack: &[u32], frames: &'a Frames) -> Self {
        let has_managed = stack.iter().any(|&frame| is_managed(frames.kind(frame)));
        let written = Self { frames, has_managed, is_installed: false };
        let is_written = |&it: &u32| written.is_own(it) && !frames.bare_name(it).starts_with('<');
        Self { is_installed: !stack.iter().any(is_written), ..written }
    }

    pub fn is_program(&self, frame: u32) -> bool {
        let kind = self.frames.kind(frame);
        !self.has_managed || is_managed(kind) || kind == FrameKind::Missing
    }

    pub fn is_own(&self, frame: u32) -> bool {
        let layer = self.frames.layer(frame);
        self.is_program(frame)
            && (layer == Layer::Own || (self.is_installed && layer == Layer::Installed))
    }
}

fn is_managed(kind: FrameKind) -> bool {
    matches!(kind, FrameKind::Interpreted | FrameKind::Jit)
}

fn has_any(text: &str, parts: &[String]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

/// A module's name without its folder, `lib` and its version.
fn stem(module: &str) -> &str {
    let file = module.rsplit('/').next().unwrap_or(module);
    let stem = file.split(|it: char| it == '.' || it.is_ascii_digit()).next().unwrap_or(file);
    stem.strip_prefix("lib").unwrap_or(stem).trim_end_matches('-')
}

fn is_in_standard_package(name: &str) -> bool {
    let namespace = name.trim_start_matches('<').split_once("::").map(|(first, _)| first);
    // In the path of any other Go package, the first folder is a host or a module's own name.
    let package = name.split(['(', '[']).next().unwrap_or(name);
    let folder =
        package.split_once('/').or_else(|| package.split_once('.')).map(|(first, _)| first);
    namespace.is_some_and(|it| STANDARD_NAMESPACES.contains(&it))
        || folder.is_some_and(|it| GO_PACKAGES.contains(&it))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name or a file that only begins like a system's is the program's own.
    #[test]
    fn a_likeness_is_not_enough() {
        let python = Library {
            glue: &["PyObject_"][..],
            standard_sources: &["/lib/python3."],
            ..Library::NONE
        };
        let java = Library { glue: &["call_stub"][..], ..Library::NONE };
        let libraries = Libraries::from_iter([("[python]", &python), ("[jvm]", &java)]);
        let layer = |(name, module, file)| {
            let kind =
                if module == "[python]" { FrameKind::Interpreted } else { FrameKind::Native };
            libraries.layer_of(&Sighting { module, file, ..Sighting::plain(name, kind) })
        };
        let system = [
            ("_start", "/app", ""),
            ("f", "/lib/librt.so.1", ""),
            ("f", "/lib/ld-linux-x86-64.so.2", ""),
        ];
        assert_eq!(system.map(layer), [Layer::System; 3]);
        let standard = [
            ("net/http.(*conn).serve", "/app", ""),
            ("time.Sleep", "/app", ""),
            ("<alloc::Vec as Drop>::drop", "/app", ""),
        ];
        assert_eq!(standard.map(layer), [Layer::Standard; 3]);
        let own = [
            ("_start_worker", "[python]", "/srv/a.py"),
            ("_start", "[python]", "/srv/a.py"),
            ("call_stubborn_peer", "[python]", "/var/lib/python3-shop/a.py"),
            ("_start_worker", "/app", ""),
            ("rte_eth_rx", "/lib/librte_ethdev.so.23", ""),
            ("f", "/usr/bin/ld.gold", ""),
            ("net.example.com/shop.Pay", "/app", ""),
        ];
        assert_eq!(own.map(layer), [Layer::Own; 7]);
    }
}
