//! `cargo xtask build-ebpf`: the BPF object, which is committed so that users need no BPF tools.

use std::fs;

use anyhow::{Context, Result, ensure};
use nsprof_tests::paths::workspace_root;

use crate::bpf_toolchain::{BpfToolchain, PACKAGE, PROFILE, TARGET};
use crate::shell::Run;

const OBJECT: &str = "profiler-user/bpf/nsprof.bpf.o";

pub fn run(check: bool) -> Result<()> {
    BpfToolchain::install()?.cargo("build")?.run()?;
    let built = BpfToolchain::target_dir().join(TARGET).join(PROFILE).join(PACKAGE);
    let built = fs::read(&built).with_context(|| format!("cannot read {}", built.display()))?;

    let object = workspace_root().join(OBJECT);
    if fs::read(&object).is_ok_and(|committed| committed == built) {
        eprintln!("{OBJECT} is up to date");
        return Ok(());
    }
    ensure!(!check, "{OBJECT} differs from its source: run `cargo xtask build-ebpf` and commit it");
    fs::create_dir_all(object.parent().context("the object has no folder")?)?;
    fs::write(&object, &built).with_context(|| format!("cannot write {OBJECT}"))?;
    eprintln!("wrote {OBJECT} ({} bytes)", built.len());
    Ok(())
}
