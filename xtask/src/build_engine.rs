//! `cargo xtask build-engine`: the engine as WebAssembly, which is committed so that users need no
//! tools for it.

use std::fs;
use std::io::{Read, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use nsprof_tests::paths::{target_dir, workspace_root};

use crate::pinned_rust::{extend, pinned_cargo, sysroot};
use crate::rustc_wrapper;
use crate::shell::Run;

const TARGET: &str = "wasm32-unknown-unknown";
const MODULE: &str = "profiler-user/page/engine.wasm.gz";

/// `cargo SUBCOMMAND` on the engine, whatever the caller's own cargo settings.
pub fn cargo(subcommand: &str) -> Result<Command> {
    let sysroot = sysroot()?;
    if !sysroot.join("lib/rustlib").join(TARGET).exists() {
        extend(&sysroot, &["target", "add", TARGET])?;
    }
    // Where the standard library's source is installed, its paths would get into messages.
    let version = Command::new(sysroot.join("bin/rustc")).arg("-vV").read()?;
    let commit =
        version.lines().find_map(|line| line.strip_prefix("commit-hash: ")).unwrap_or_default();
    let source = sysroot.join("lib/rustlib/src/rust");
    let mut cargo = pinned_cargo(&sysroot, None)?;
    cargo
        .current_dir(workspace_root())
        .args([
            subcommand,
            "--locked",
            "--package",
            "profiler-engine",
            "--profile",
            "wasm",
            "--target",
            TARGET,
        ])
        .env("CARGO_TARGET_DIR", target_dir().join("engine"))
        .env("CARGO_INCREMENTAL", "0")
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            format!("--remap-path-prefix={}=/rustc/{commit}", source.display()),
        );
    rustc_wrapper::install(&mut cargo)?;
    Ok(cargo)
}

pub fn run(check: bool) -> Result<()> {
    cargo("rustc")?.args(["--lib", "--crate-type", "cdylib"]).run()?;
    let built = target_dir().join("engine").join(TARGET).join("wasm/engine.wasm");
    let built = fs::read(&built).with_context(|| format!("cannot read {}", built.display()))?;

    let (module, mut committed) = (workspace_root().join(MODULE), Vec::new());
    let is_read = fs::File::open(&module)
        .and_then(|it| GzDecoder::new(it).read_to_end(&mut committed))
        .is_ok();
    if is_read && committed == built {
        eprintln!("{MODULE} is up to date");
        return Ok(());
    }
    ensure!(
        !check,
        "{MODULE} differs from its source: run `cargo xtask build-engine` and commit it"
    );
    let mut packer = GzEncoder::new(Vec::new(), Compression::best());
    packer.write_all(&built)?;
    let packed = packer.finish()?;
    fs::write(&module, &packed).with_context(|| format!("cannot write {MODULE}"))?;
    eprintln!("wrote {MODULE} ({} bytes)", packed.len());
    Ok(())
}
