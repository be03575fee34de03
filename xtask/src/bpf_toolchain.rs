//! The pinned tools that compile Rust to BPF, installed on first use.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nsprof_tests::paths::{cache, target_dir, workspace_root};

use crate::rustc_wrapper;
use crate::shell::{Run, is_on_path};

/// Another compiler gives other bytes, so the committed object pins one.
const RUST: &str = "1.95.0";
/// The last version that borrows rustc's LLVM; later ones need one on the system.
const BPF_LINKER: &str = "0.10.4";
/// rustup waits for ever on a server that does not answer.
const RUSTUP_TIME_LIMIT: &str = "10m";
const LIBRARY: &str = "lib/rustlib/src/rust/library";

pub const TARGET: &str = "bpfel-unknown-none";
pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
pub const PACKAGE: &str = "profiler-ebpf";
pub const PROFILE: &str = "bpf";

pub struct BpfToolchain {
    sysroot: PathBuf,
    library_source: PathBuf,
    linker_folder: PathBuf,
}

impl BpfToolchain {
    pub fn install() -> Result<Self> {
        let sysroot = sysroot()?;
        Ok(Self {
            library_source: library_source(&sysroot)?,
            linker_folder: linker_folder(&sysroot)?,
            sysroot,
        })
    }

    /// Apart from the host's, because the flags differ and each would evict the other's builds.
    pub fn target_dir(architecture: &str) -> PathBuf {
        target_dir().join("ebpf").join(architecture)
    }

    /// `cargo SUBCOMMAND` on the BPF crate, whatever the caller's own cargo settings.
    pub fn cargo(&self, subcommand: &str, architecture: &str) -> Result<Command> {
        let mut cargo = pinned_cargo(&self.sysroot, Some(&self.linker_folder))?;
        cargo
            .current_dir(workspace_root())
            .args([subcommand, "--locked", "--package", PACKAGE, "--profile", PROFILE])
            .args(["--target", TARGET, "-Zbuild-std=core"])
            .env("CARGO_TARGET_DIR", Self::target_dir(architecture))
            .env("CARGO_INCREMENTAL", "0")
            .env("CARGO_ENCODED_RUSTFLAGS", format!(r#"--cfg=bpf_target_arch="{architecture}""#))
            // `-Zbuild-std` on a stable compiler, with a source that may be outside its sysroot.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.library_source);
        rustc_wrapper::install(&mut cargo)?;
        Ok(cargo)
    }
}

fn pinned_cargo(sysroot: &Path, more_tools: Option<&Path>) -> Result<Command> {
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

fn sysroot() -> Result<PathBuf> {
    let version = Command::new("rustc").arg("--version").read()?;
    if version.split(' ').nth(1) == Some(RUST) {
        return Ok(Command::new("rustc").args(["--print", "sysroot"]).read()?.into());
    }
    let installed = rustup().args(["toolchain", "list"]).read();
    let installed = installed.with_context(|| format!("the BPF program needs Rust {RUST}"))?;
    if !installed.lines().any(|toolchain| toolchain.starts_with(RUST)) {
        rustup()
            .args(["toolchain", "install", RUST, "--no-self-update", "--profile=minimal"])
            .arg("--component=clippy,rust-src")
            .run()?;
    }
    Ok(rustup().args(["run", RUST, "rustc", "--print", "sysroot"]).read()?.into())
}

fn library_source(sysroot: &Path) -> Result<PathBuf> {
    let cached = cache().join(format!("rust-src-{RUST}"));
    let has_source = |prefix: &&Path| prefix.join(LIBRARY).join("Cargo.lock").exists();
    let find = || [sysroot, &cached].into_iter().find(has_source);
    if find().is_none() {
        if is_on_path("micromamba") {
            Command::new("micromamba")
                .args(["create", "--yes", "--no-deps", "--channel=conda-forge", "--prefix"])
                .arg(&cached)
                .arg(format!("rust-src={RUST}"))
                .run()?;
        } else {
            let toolchain = sysroot.file_name().context("the sysroot has no name")?;
            rustup().args(["component", "add", "rust-src", "--toolchain"]).arg(toolchain).run()?;
        }
    }
    Ok(find().context("rust-src is missing even after its installation")?.join(LIBRARY))
}

fn linker_folder(sysroot: &Path) -> Result<PathBuf> {
    let root = cache().join(format!("bpf-linker-{BPF_LINKER}"));
    if !root.join("bin/bpf-linker").exists() {
        pinned_cargo(sysroot, None)?
            .args(["install", "--locked", "bpf-linker", "--version", BPF_LINKER, "--root"])
            .arg(&root)
            .run()?;
    }
    Ok(root.join("bin"))
}

fn rustup() -> Command {
    let mut command = Command::new("timeout");
    command.args(["--foreground", RUSTUP_TIME_LIMIT, "rustup"]);
    command
}
