//! The Rust toolchain, as a workload.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{Run, in_workspace};

/// Workloads have a bare environment, in which rustup's proxies would not find it.
pub fn sysroot() -> Result<PathBuf> {
    Ok(in_workspace("rustc").args(["--print", "sysroot"]).read()?.into())
}
