//! `cargo xtask run`: nsprof, freshly built, as root.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use nsprof_tests::{Spin, paths};
use rustix::process::{getgid, getuid};

use crate::shell::{Run, as_root, cargo};

const DEMO_OUTPUT: &str = "profile.pb.gz";
const DEMO_STEPS: &str = "new-pid-ns [ empty-root burn 1500 burn-kernel 500 ] wait";

pub fn run(args: &[OsString]) -> Result<()> {
    cargo("build --locked --profile quick --package profiler-user").run()?;
    if args.is_empty() {
        return demo();
    }
    // By becoming nsprof we pass on its signals and its exit status.
    let mut nsprof = as_root(quick_nsprof());
    Err(nsprof.args(args).exec())
        .with_context(|| format!("cannot run {}", nsprof.get_program().display()))
}

fn quick_nsprof() -> PathBuf {
    paths::target_dir().join("quick/nsprof")
}

fn demo() -> Result<()> {
    let workload = Spin::named("demo").build();
    eprintln!("Profiling a demo that runs as PID 1 of its own namespace, in an empty filesystem.");
    // The demo needs root to make its sandbox, so nsprof must not run it as sudo's caller.
    as_root("env")
        .args(["--unset=SUDO_UID", "--unset=SUDO_GID", "--unset=SUDO_USER"])
        .arg(quick_nsprof())
        .args(["record", "-o", DEMO_OUTPUT, "--"])
        .arg(&workload)
        .args(DEMO_STEPS.split(' '))
        .run()?;
    let owner = format!("{}:{}", getuid().as_raw(), getgid().as_raw());
    as_root("chown").args(["--no-dereference", &owner, DEMO_OUTPUT]).run()?;
    eprintln!("\nOpen it with any pprof viewer, for example:");
    eprintln!("    go tool pprof -http=localhost:8080 {DEMO_OUTPUT}");
    Ok(())
}
