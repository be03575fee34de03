//! Tells a program's own functions from those of the libraries that every program has.

use super::FrameKind;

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
const GLUE: [&str; 5] = ["_start", "call_stub", "PyObject_", "_PyObject_", "_PyEval_EvalFrame"];
const STANDARD_MODULES: [&str; 7] =
    ["libstdc++", "libc++", "libjvm.", "libjli.", "libjava.", "libpython", "libruby"];
const JAVA_PACKAGES: [&str; 5] = ["java.", "javax.", "jdk.", "sun.", "com.sun."];
/// Of Go, then of Rust and C++.
const NATIVE_PACKAGES: &str = "runtime. runtime/ internal/ syscall. os. os/ io. bufio. fmt. net. net/ \
    sync. time. std:: <std:: core:: alloc:: <alloc::";
/// Where Python, Ruby and Node keep their standard libraries.
const STANDARD_SOURCES: [&str; 5] =
    ["/lib/python3", "/lib64/python3", "<frozen ", "/lib/ruby/", "node:"];
const INSTALLED_SOURCES: [&str; 4] = ["-packages/", "/gems/", "/node_modules/", "/vendor/"];

impl Layer {
    /// `module` and `source` are the paths of the function's binary and of its source file.
    pub(super) fn of(name: &str, kind: FrameKind, module: &str, source: &str) -> Self {
        let module = module.rsplit('/').next().unwrap_or(module);
        let begins = |text: &str, starts: &[&str]| starts.iter().any(|it| text.starts_with(it));
        let is_in = |folders: &[&str]| folders.iter().any(|it| source.contains(it));
        let is_standard = match kind {
            FrameKind::Kernel => return Self::System,
            _ if begins(name, &GLUE) || name.contains("$$Lambda") => return Self::System,
            FrameKind::Missing => false,
            FrameKind::Interpreted if is_in(&INSTALLED_SOURCES) => return Self::Installed,
            FrameKind::Interpreted | FrameKind::Jit => {
                begins(name, &JAVA_PACKAGES) || is_in(&STANDARD_SOURCES)
            }
            _ if begins(module, &SYSTEM_MODULES) => return Self::System,
            _ => {
                begins(module, &STANDARD_MODULES)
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
    match stem.strip_prefix("lib").unwrap_or(stem).trim_end_matches('-') {
        "python" | "platform-python" | "jvm" | "ruby" | "php" | "php-fpm" | "php-cgi" => true,
        // Its own builds have OpenSSL, zlib and other libraries inside.
        "node" | "nodejs" => {
            name.is_empty() || ["v8::", "Builtins_", "node::"].iter().any(|it| name.contains(it))
        }
        _ => false,
    }
}

/// `ReentrantLock.lock` says as much as the whole name, and leaves room for its callers.
pub fn without_java_package(name: &str) -> &str {
    let dot = name.rmatch_indices('.').nth(1);
    let dot = dot.filter(|_| JAVA_PACKAGES.iter().any(|package| name.starts_with(package)));
    dot.map_or(name, |(at, _)| &name[at + 1..])
}
