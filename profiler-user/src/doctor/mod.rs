//! Says why profiling cannot work here, and what to do about it.

use anyhow::{Result, anyhow, bail};

use crate::kernel::{Failure, Step, sys};

/// Reading another namespace's `/proc` would give us the wrong process for each PID.
pub fn check_proc() -> Result<()> {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let pids = status.lines().find_map(|line| line.strip_prefix("NStgid:"));
    if pids.is_none_or(|pids| pids.split_whitespace().count() != 1) {
        bail!(
            "/proc is not mounted, or belongs to another PID namespace than nsprof's; mount this namespace's own, as `unshare --mount-proc` does"
        );
    }
    Ok(())
}

pub fn explain(failure: Failure) -> anyhow::Error {
    let syscall = if matches!(failure.step, Step::OpenEvent) { "perf_event_open" } else { "bpf" };
    if let Some(error) = sys::blocked_syscall(syscall) {
        return anyhow!(
            "seccomp blocks the {syscall} system call ({error}); allow it in the container's seccomp profile"
        );
    }
    match failure.errno() {
        Some(libc::EPERM | libc::EACCES) => {
            anyhow::Error::from(failure).context("nsprof needs root")
        }
        _ => failure.into(),
    }
}
