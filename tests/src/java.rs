//! The programs in `workloads/java`, which the oldest JDK builds for all.

use std::path::Path;

use crate::{Cmd, Program, conda, paths};

pub const OLDEST_JDK: &str = "8";

/// For C that includes `jni.h`.
pub fn jni_flags() -> String {
    format!("-isystem {0}/include -isystem {0}/include/linux", conda::jdk(OLDEST_JDK).display())
}

pub fn javac() -> Cmd {
    Cmd::new(conda::jdk(OLDEST_JDK).join("bin/javac")).words("-encoding UTF-8 -Xlint:all -Werror")
}

/// A jar with every class. It is also an agent, for `Truth`.
pub fn classes() -> Program {
    // `built_by` adds `-o PATH`.
    let script = format!(
        r#"set -e; built=$(mktemp -d); {} -d "$built" "$0"/*.java; "$1" cfm "$3" "$0"/manifest.txt -C "$built" .; rm -r "$built""#,
        javac()
    );
    let build = Cmd::shell(&script).arg(paths::workload_sources().join("java"));
    Program::built_by("classes.jar", build.arg(conda::jdk(OLDEST_JDK).join("bin/jar")))
}

/// `java` with these flags and the classes. The main class goes next.
pub fn java(home: &Path, flags: &str) -> Cmd {
    Cmd::new(home.join("bin/java")).words(flags).arg("-cp").arg(classes())
}

pub fn native_library(sources: &[&str], flags: &str) -> Program {
    Program::from_c("libnatives.so", sources, &format!("-shared -fPIC {} {flags}", jni_flags()))
}
