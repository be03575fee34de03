//! The one compiler that makes the committed objects, installed on first use.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::Run;

/// Another compiler gives other bytes.
pub const RUST: &str = "1.95.0";
/// rustup waits for ever on a server that does not answer.
const RUSTUP_TIME_LIMIT: &str = "10m";

pub fn pinned_cargo(sysroot: &Path, more_tools: Option<&Path>) -> Result<Command> {
    let bin = sysroot.join("bin");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let first = more_tools.into_iter().chain([bin.as_path()]).map(Path::to_owned);
    let mut cargo = Command::new(bin.join("cargo"));
    cargo
        .env("PATH", env::join_paths(first.chain(env::split_paths(&inherited)))?)
        .env("CARGO", bin.join("cargo"))
        .env("RUSTC", bin.join("rustc"))
        // bpf-linker looks here for LLVM.
        .env("LD_LIBRARY_PATH", sysroot.join("lib"));
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"CARGO_PROFILE_") {
            cargo.env_remove(name);
        }
    }
    Ok(cargo)
}

pub fn sysroot() -> Result<PathBuf> {
    let version = Command::new("rustc").arg("--version").read()?;
    if version.split(' ').nth(1) == Some(RUST) {
        return Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into());
    }
    let installed = rustup().args(["toolchain", "list"]).read();
    let installed = installed.with_context(|| format!("the committed objects need Rust {RUST}"))?;
    if !installed.lines().any(|toolchain| toolchain.starts_with(RUST)) {
        rustup()
            .args(["toolchain", "install", RUST, "--no-self-update", "--profile=minimal"])
            .arg("--component=clippy,rust-src")
            .run()?;
    }
    Ok(rustup().args(["run", RUST, "rustc", "--print", "sysroot"]).read()?.into())
}

/// Adds a part of that toolchain, as in `target add NAME`.
pub fn extend(sysroot: &Path, words: &[&str]) -> Result<()> {
    let toolchain = sysroot.file_name().context("the sysroot has no name")?;
    rustup().args(words).arg("--toolchain").arg(toolchain).run()
}

fn rustup() -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", RUSTUP_TIME_LIMIT, "rustup"]);
    command
}
