//! The profilers' command lines.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use nsprof_tests::Cmd;

use super::HERTZ;
use crate::shell::{Run, cargo};
use nsprof_tests::paths::cache;

const PROFILE_BEE: &str = "0.3.13";
pub const PROFILE_BEE_OUTPUT: &str = "bee.folded";

pub fn nsprof_record() -> Cmd {
    Cmd::nsprof(&format!("record -F {HERTZ}"))
}

/// perf is spared its pass for build IDs and its thread for BPF events: no figure needs them.
pub fn perf_record(flags: &str) -> Cmd {
    Cmd::new("perf")
        .words(&format!("record --quiet -e cpu-clock -F {HERTZ} -o perf.data"))
        .words("--no-buildid --no-buildid-cache --no-bpf-event")
        .words(flags)
}

/// It needs tracefs and debugfs, and gets them in a mount namespace of its own.
pub fn profile_bee(seconds: u32) -> Result<Cmd> {
    let binary = profile_bee_root()?.join("bin/probee");
    ensure!(binary.exists(), "{} is missing: run without --no-build", binary.display());
    let mount = r#"mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
        mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug
        exec "$0" "$@""#;
    Ok(Cmd::new("unshare")
        .arg("--mount")
        .then(Cmd::shell(mount))
        .arg(binary)
        .words(&format!("--time {}", seconds * 1000))
        .words(&format!("--dwarf=true --frequency {HERTZ} -o {PROFILE_BEE_OUTPUT}")))
}

pub fn install_profile_bee() -> Result<()> {
    let root = profile_bee_root()?;
    if root.join("bin/probee").exists() {
        return Ok(());
    }
    cargo("install --locked --no-default-features profile-bee --version")
        .args([PROFILE_BEE, "--root"])
        .arg(root)
        .env_remove("CARGO_TARGET_DIR")
        .run()
}

fn profile_bee_root() -> Result<PathBuf> {
    Ok(cache().join(format!("profile-bee-{PROFILE_BEE}")))
}
