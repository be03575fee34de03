//! Tells a program's own functions from those of the libraries that every program has.

use super::FrameKind;
use crate::runtimes::RUNTIMES;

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

const SYSTEM_MODULES: [&str; 7] =
    ["libc.so", "libc-2", "libpthread", "ld-", "[vdso]", "libgcc_s", "librt"];
const STANDARD_MODULES: [&str; 2] = ["libstdc++", "libc++"];
/// Go's standard packages, then Rust's and C++'s.
const NATIVE_PACKAGES: &str = "runtime. runtime/ internal/ syscall. os. os/ io. bufio. fmt. net. net/ \
    sync. time. std:: <std:: core:: alloc:: <alloc::";

impl Layer {
    /// `module` and `source` are the paths of the function's binary and of its source file.
    pub(super) fn of(name: &str, kind: FrameKind, module: &str, source: &str) -> Self {
        let module = module.rsplit('/').next().unwrap_or(module);
        let begins = |text: &str, starts: &[&str]| starts.iter().any(|it| text.starts_with(it));
        let is_in = |folders: &[&str]| folders.iter().any(|it| source.contains(it));
        let mut libraries = RUNTIMES.iter().map(|runtime| &runtime.library);
        let is_glue = name.starts_with("_start") || libraries.clone().any(|it| (it.is_glue)(name));
        let is_standard = match kind {
            FrameKind::Kernel => return Self::System,
            _ if is_glue => return Self::System,
            FrameKind::Missing => false,
            FrameKind::Interpreted if libraries.clone().any(|it| is_in(it.installed_sources)) => {
                return Self::Installed;
            }
            FrameKind::Interpreted | FrameKind::Jit => {
                libraries.any(|it| begins(name, it.standard_packages) || is_in(it.standard_sources))
            }
            _ if begins(module, &SYSTEM_MODULES) => return Self::System,
            _ => {
                begins(module, &STANDARD_MODULES)
                    || libraries.any(|it| begins(module, it.standard_files))
                    || NATIVE_PACKAGES.split(' ').any(|package| name.starts_with(package))
            }
        };
        if is_standard { Self::Standard } else { Self::Own }
    }
}

/// Whether a native function is part of the machinery that runs a script. `name` may be empty.
pub(super) fn is_interpreters_own(module: &str, name: &str) -> bool {
    let file = module.rsplit('/').next().unwrap_or(module);
    let stem = file.split(|it: char| it == '.' || it.is_ascii_digit()).next().unwrap_or(file);
    let stem = stem.strip_prefix("lib").unwrap_or(stem).trim_end_matches('-');
    RUNTIMES.iter().any(|runtime| (runtime.library.is_machinery)(stem, name))
}

/// `ReentrantLock.lock` says as much as the whole name, and leaves room for its callers.
pub fn without_java_package(name: &str) -> &str {
    let dot = name.rmatch_indices('.').nth(1);
    let mut packages = RUNTIMES.iter().flat_map(|runtime| runtime.library.standard_packages);
    let dot = dot.filter(|_| packages.any(|package| name.starts_with(package)));
    dot.map_or(name, |(at, _)| &name[at + 1..])
}
