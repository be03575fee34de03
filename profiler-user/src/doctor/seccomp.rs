//! Tells a seccomp filter from the kernel's own refusal.
//!
//! Each call is made with arguments that the kernel rejects before it checks any privilege, so any
//! other answer is a filter's. A child makes it, because a filter may answer by killing.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};

use super::Machine;
use crate::kernel::sys;

/// With the name of a system call, makes nsprof try it and exit with the unexpected error number.
pub const PROBE_ARGUMENT: &str = "--probe";

pub fn probe(syscall: &str) -> ExitCode {
    let no_core = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    rustix::process::setrlimit(rustix::process::Resource::Core, no_core).ok();
    ExitCode::from(sys::unexpected_refusal(syscall).map_or(0, |errno| errno as u8))
}

/// How the filter answers this call, if it does not let it through.
pub fn blocks(machine: &Machine, syscall: &str) -> Option<String> {
    let status = machine
        .has_seccomp_filter
        .then(|| Command::new("/proc/self/exe").args([PROBE_ARGUMENT, syscall]).status())?
        .ok()?;
    // Before Linux 5.19, `bpf` checks for the capability first.
    let may_be_capability = syscall == "bpf"
        && machine.features.version < [5, 19, 0]
        && !machine.can(rustix::thread::CapabilitySet::BPF);
    match (status.code(), status.signal()) {
        (Some(libc::EPERM), _) if may_be_capability => None,
        (Some(errno @ 1..), _) => Some(format!("{:?}", nix::errno::Errno::from_raw(errno))),
        (_, Some(libc::SIGSYS)) => Some("SIGSYS".into()),
        _ => None,
    }
}
