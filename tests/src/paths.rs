//! Where things are in the checkout.

use std::env;
use std::path::{Path, PathBuf};

use crate::ARM64_TARGET;

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this package is in the workspace")
}

pub fn target_dir() -> PathBuf {
    workspace_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

pub fn nsprof() -> PathBuf {
    target_dir().join("release/nsprof")
}

/// What `cargo xtask dist` fills.
pub fn dist_dir() -> PathBuf {
    target_dir().join("dist")
}

/// A form of nsprof that `cargo xtask test` builds only for the tests that use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Artifact {
    Static,
    StaticForArm64,
    Package,
    PackageForArm64,
}

impl Artifact {
    /// The environment variable with the [`Self::list`] of those that have just been built.
    pub const FRESH: &str = "NSPROF_FRESH_ARTIFACTS";

    pub fn list(artifacts: impl IntoIterator<Item = Self>) -> String {
        Vec::from_iter(artifacts.into_iter().map(|it| format!("{it:?}"))).join(",")
    }

    /// Panics unless it was built for this run: an earlier build would pass for today's code.
    #[track_caller]
    pub fn path(self) -> PathBuf {
        let fresh = env::var(Self::FRESH).unwrap_or_default();
        assert!(
            fresh.split(',').any(|name| name == Self::list([self])),
            "{self:?} is not in {}, so it may be stale: use `cargo xtask test`, and list this \
             test in xtask/src/test/needs.rs",
            Self::FRESH
        );
        let package = |architecture| {
            dist_dir().join(format!("nsprof_{}_{architecture}.deb", env!("CARGO_PKG_VERSION")))
        };
        match self {
            Self::Static => target_dir().join("release/nsprof-static"),
            Self::StaticForArm64 => target_dir().join(ARM64_TARGET).join("release/nsprof-static"),
            Self::Package => package("amd64"),
            Self::PackageForArm64 => package("arm64"),
        }
    }

    /// For what is built together with it.
    #[track_caller]
    pub fn folder(self) -> PathBuf {
        self.path().parent().expect("a file has a folder").to_owned()
    }
}

pub fn workload_sources() -> PathBuf {
    workspace_root().join("tests/workloads")
}

pub fn built_workloads() -> PathBuf {
    target_dir().join("workloads")
}

/// For tools and runtimes that are installed on first use.
pub fn cache() -> PathBuf {
    let chosen = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    chosen.unwrap_or_else(|| env::home_dir().expect("HOME is set").join(".cache")).join("nsprof")
}
