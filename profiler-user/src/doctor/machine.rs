//! What this machine allows us.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use rustix::process::{Resource, getrlimit};
use rustix::thread::CapabilitySet;

use crate::kernel::Features;

/// The kernel gives its initial namespaces fixed inode numbers.
const INITIAL_PID_NAMESPACE: u64 = 0xefff_fffc;
const INITIAL_USER_NAMESPACE: u64 = 0xefff_fffd;

#[derive(Clone, Debug)]
pub struct Machine {
    pub features: Features,
    pub capabilities: CapabilitySet,
    /// `/proc` numbers processes as our own PID namespace does.
    pub has_own_proc: bool,
    pub has_btf: bool,
    pub in_pid_namespace: bool,
    pub in_user_namespace: bool,
    pub has_seccomp_filter: bool,
    pub is_locked_down: bool,
    pub perf_event_paranoid: i64,
    pub kptr_restrict: i64,
    pub locked_memory: Option<u64>,
}

pub fn sysctl(name: &str) -> Option<i64> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

impl Machine {
    pub fn inspect() -> Self {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |key| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .unwrap_or_default()
                .split_whitespace()
        };
        let is_nested = |kind, initial| {
            fs::metadata(format!("/proc/self/ns/{kind}"))
                .is_ok_and(|namespace| namespace.ino() != initial)
        };
        let lockdown = fs::read_to_string("/sys/kernel/security/lockdown").unwrap_or_default();
        Self {
            features: Features::detect(),
            capabilities: rustix::thread::capabilities(None)
                .map_or(CapabilitySet::empty(), |sets| sets.effective),
            has_own_proc: field("NStgid:").count() == 1,
            has_btf: fs::metadata("/sys/kernel/btf/vmlinux").is_ok_and(|status| status.is_file()),
            in_pid_namespace: is_nested("pid", INITIAL_PID_NAMESPACE),
            in_user_namespace: is_nested("user", INITIAL_USER_NAMESPACE),
            has_seccomp_filter: field("Seccomp:").any(|mode| mode != "0"),
            is_locked_down: lockdown.contains("[confidentiality]"),
            perf_event_paranoid: sysctl("perf_event_paranoid").unwrap_or(2),
            kptr_restrict: sysctl("kptr_restrict").unwrap_or(0),
            locked_memory: getrlimit(Resource::Memlock).current,
        }
    }

    /// Whether we hold the capability, or the wider one that it was split from.
    pub fn can(&self, capability: CapabilitySet) -> bool {
        let wider = match capability {
            CapabilitySet::BPF | CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE => {
                CapabilitySet::SYS_ADMIN
            }
            CapabilitySet::DAC_READ_SEARCH => CapabilitySet::DAC_OVERRIDE,
            _ => capability,
        };
        self.capabilities.intersects(capability | wider)
    }
}

/// Reads `/proc/kallsyms` to find out, because the answer depends on two sysctls and a capability.
pub fn sees_kernel_symbols() -> bool {
    let lines = fs::File::open("/proc/kallsyms")
        .into_iter()
        .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
    let mut code = lines.filter(|line| line.contains(" T ") || line.contains(" t "));
    code.next().is_some_and(|line| !line.starts_with("0000000000000000"))
}

/// The tasks that `/proc` shows, and all that the machine has.
pub fn visible_tasks() -> Option<(u64, u64)> {
    let all = fs::read_to_string("/proc/loadavg").ok()?.split([' ', '/']).nth(4)?.parse().ok()?;
    // A folder has a link for each folder in it, and two of its own.
    let threads =
        |pid| Some(fs::metadata(format!("/proc/{pid}/task")).ok()?.nlink().saturating_sub(2));
    Some((crate::capture::visible_processes().into_iter().filter_map(threads).sum(), all))
}
