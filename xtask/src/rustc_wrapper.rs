//! This binary as cargo's `RUSTC_WRAPPER`, to keep paths out of the committed objects.
//!
//! Cargo derives each crate's `-C metadata` from, among other things, the location of `core`'s
//! source and the host's triple. It ends up in symbol names, and no cargo flag replaces it.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

const MARKER: &str = "XTASK_IS_RUSTC_WRAPPER";

pub fn install(cargo: &mut Command) -> Result<()> {
    cargo.env("RUSTC_WRAPPER", env::current_exe()?).env(MARKER, "1");
    Ok(())
}

pub fn is_requested() -> bool {
    env::var_os(MARKER).is_some()
}

/// Becomes the compiler that cargo asked for, and so returns only on failure.
pub fn exec() -> Result<()> {
    let mut args = env::args_os().skip(1);
    let rustc = args.next().context("cargo named no compiler")?;
    let mut args: Vec<_> = args.collect();
    // Build scripts and macros run on the host, where one crate may be built in several ways.
    let is_cross_compiled = args.iter().any(|arg| arg == "--target");
    if let (true, Ok(name), Ok(version)) =
        (is_cross_compiled, env::var("CARGO_PKG_NAME"), env::var("CARGO_PKG_VERSION"))
    {
        for arg in args.iter_mut().filter(|arg| arg.as_encoded_bytes().starts_with(b"metadata=")) {
            *arg = OsString::from(format!("metadata={name}-{version}"));
        }
        // This covers the registry's sources and `core` alike, wherever they are.
        let source = env::var("CARGO_MANIFEST_DIR")?;
        args.push(format!("--remap-path-prefix={source}={name}").into());
    }
    Err(Command::new(&rustc).args(args).exec())
        .with_context(|| format!("cannot run {}", rustc.display()))
}
