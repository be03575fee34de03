//! The architectures that guests have, and building for them.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use crate::paths::Artifact;
use crate::{Cmd, cache, paths};

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    X86_64,
    Arm64,
}

thread_local! {
    static BUILDING_FOR: Cell<Machine> = const { Cell::new(Machine::X86_64) };
}

impl Machine {
    /// As `uname -m` has it.
    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    /// Every workload that `build` makes is for this machine.
    pub fn building<T>(self, build: impl FnOnce() -> T) -> T {
        let before = BUILDING_FOR.replace(self);
        (build(), BUILDING_FOR.set(before)).0
    }

    /// `gcc` or one of the binutils, for the machine that is being built for.
    pub fn tool(name: &str) -> String {
        match BUILDING_FOR.get() {
            Self::X86_64 => name.to_owned(),
            Self::Arm64 => format!("aarch64-linux-gnu-{name}"),
        }
    }

    /// Where Debian's programs and libraries for it are.
    pub fn root(self) -> PathBuf {
        const PACKAGES: &str = "btrfs-progs busybox-static musl-dev openssl perl-base \
            python3.11-minimal sqlite3 util-linux xz-utils";
        let fetch = |root: &Path| {
            let script = paths::workspace_root().join("tests/guest/fetch-root.sh");
            Cmd::new(script).arg(root).words("bookworm arm64").words(PACKAGES)
        };
        match self {
            Self::X86_64 => "/".into(),
            Self::Arm64 => cache::installed("bookworm-arm64", PACKAGES, fetch),
        }
    }

    /// The build of nsprof that needs no libraries.
    pub fn static_nsprof(self) -> PathBuf {
        match self {
            Self::X86_64 => Artifact::Static.path(),
            Self::Arm64 => Artifact::StaticForArm64.path(),
        }
    }
}

pub const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";
