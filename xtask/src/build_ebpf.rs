//! `cargo xtask build-ebpf`: the BPF objects, which are committed so that users need no BPF tools.

use std::fs;

use anyhow::{Context, Result, ensure};
use nsprof_tests::paths::workspace_root;

use crate::bpf_toolchain::{ARCHITECTURES, BpfToolchain, PACKAGE, PROFILE, TARGET};
use crate::shell::Run;

/// The instruction that calls a BPF function, before it is relocated.
const CALL: [u8; 8] = [0x85, 0x10, 0, 0, 0xff, 0xff, 0xff, 0xff];

pub fn run(check: bool) -> Result<()> {
    ARCHITECTURES.into_iter().try_for_each(|architecture| build(architecture, check))
}

fn build(architecture: &str, check: bool) -> Result<()> {
    let name = format!("profiler-user/bpf/{architecture}.bpf.o");
    BpfToolchain::install()?.cargo("build", architecture)?.run()?;
    let built = BpfToolchain::target_dir(architecture).join(TARGET).join(PROFILE).join(PACKAGE);
    let built = fs::read(&built).with_context(|| format!("cannot read {}", built.display()))?;

    ensure!(
        !built.windows(CALL.len()).any(|bytes| bytes == CALL),
        "the programs call a function of their own, perhaps `memset`: inline it. Linux 6.1's \
         verifier then follows every value exactly, and gives up"
    );

    let object = workspace_root().join(&name);
    if fs::read(&object).is_ok_and(|committed| committed == built) {
        eprintln!("{name} is up to date");
        return Ok(());
    }
    ensure!(!check, "{name} differs from its source: run `cargo xtask build-ebpf` and commit it");
    fs::create_dir_all(object.parent().context("the object has no folder")?)?;
    fs::write(&object, &built).with_context(|| format!("cannot write {name}"))?;
    eprintln!("wrote {name} ({} bytes)", built.len());
    Ok(())
}
