//! Where things are in the checkout.

use std::env;
use std::path::{Path, PathBuf};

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

pub fn deb() -> PathBuf {
    dist_dir().join(concat!("nsprof_", env!("CARGO_PKG_VERSION"), "_amd64.deb"))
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
