//! The pinned tools that compile Rust to BPF, installed on first use.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use nsprof_tests::paths::{cache, target_dir, workspace_root};

use crate::pinned_rust::{RUST, extend, pinned_cargo, sysroot};
use crate::rustc_wrapper;
use crate::shell::{Run, is_on_path};

/// The last version that borrows rustc's LLVM; later ones need one on the system.
const BPF_LINKER: &str = "0.10.4";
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
            extend(sysroot, &["component", "add", "rust-src"])?;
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
