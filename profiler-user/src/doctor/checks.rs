//! Works out causes: before trying, and from a step that failed.

use rustix::thread::CapabilitySet as Capabilities;
use serde::Serialize;

use super::machine::{sees_kernel_symbols, visible_tasks};
use super::{Cause, Machine, Remedy, seccomp};
use crate::kernel::{Failure, Step};

const OLDEST_KERNEL: [u32; 3] = [5, 10, 0];

/// Capabilities that we can do without, and what is lost then.
const OPTIONAL: [(&str, Capabilities, &str); 3] = [
    (
        "other_processes",
        Capabilities::SYS_PTRACE,
        "most processes that are older than nsprof, and files that exist only in a container, get no names",
    ),
    (
        "private_files",
        Capabilities::DAC_READ_SEARCH,
        "files that nsprof's user may not read get no names",
    ),
    (
        "deleted_files",
        Capabilities::CHECKPOINT_RESTORE,
        "libraries that were deleted before nsprof saw them get no names",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// Profiling works, with less.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub cause: Option<&'static str>,
    pub remedy: Option<Remedy>,
}

impl Check {
    pub fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, detail: detail.into(), cause: None, remedy: None }
    }

    pub fn fail(name: &'static str, cause: &Cause) -> Self {
        Self {
            name,
            status: Status::Fail,
            detail: cause.describe(),
            cause: Some(cause.into()),
            remedy: Some(cause.remedy()),
        }
    }

    pub fn warn(name: &'static str, cause: &Cause, loss: &str) -> Self {
        Self {
            status: Status::Warn,
            detail: format!("{}: {loss}", cause.describe()),
            ..Self::fail(name, cause)
        }
    }
}

fn blocked(machine: &Machine, syscall: &'static str) -> Option<Cause> {
    seccomp::blocks(machine, syscall).map(|answer| Cause::Seccomp { syscall, answer })
}

fn missing_privilege(machine: &Machine) -> Option<Cause> {
    let missing: Capabilities = [Capabilities::BPF, Capabilities::PERFMON]
        .into_iter()
        .filter(|&needed| !machine.can(needed))
        .collect();
    if machine.in_user_namespace {
        Some(Cause::UserNamespace)
    } else {
        (!missing.is_empty()).then_some(Cause::Capabilities(missing))
    }
}

/// The checks that load nothing. They find what would make starting useless, harmful or fatal, and
/// what will be missing from profiles.
pub fn preflight(machine: &Machine) -> Vec<Check> {
    let version = machine.features.version.map(|part| part.to_string()).join(".");
    let (hazard, version) = (machine.features.hazard(), format!("Linux {version}"));
    let required = [
        ("kernel", hazard.map(Cause::UnsafeKernel), &*version),
        (
            "proc",
            (!machine.has_own_proc).then_some(Cause::ForeignProc),
            "/proc is this PID namespace's",
        ),
        ("btf", (!machine.has_btf).then_some(Cause::NoBtf), "the kernel describes its types"),
        (
            "lockdown",
            machine.is_locked_down.then_some(Cause::Lockdown),
            "not known to forbid reading the kernel",
        ),
        ("perf_event_open", blocked(machine, "perf_event_open"), "no filter blocks it"),
        ("bpf", blocked(machine, "bpf"), "no filter blocks it"),
        ("privileges", missing_privilege(machine), "may load BPF programs and open perf events"),
    ];
    let mut checks = Vec::from(required.map(|(name, cause, detail)| match cause {
        Some(cause) => Check::fail(name, &cause),
        None => Check::ok(name, detail),
    }));
    if hazard.is_none() && machine.features.version < OLDEST_KERNEL {
        let cause = Cause::OldKernel(machine.features.version);
        checks[0] = Check::warn("kernel", &cause, "it works only with the features backported");
    }
    checks.extend(OPTIONAL.map(|(name, capability, loss)| match machine.can(capability) {
        true => Check::ok(name, "may be read"),
        false => Check::warn(name, &Cause::Capabilities(capability), loss),
    }));
    let hider = match machine.kptr_restrict {
        2.. => Cause::KptrRestrict,
        _ if !machine.can(Capabilities::SYSLOG) => Cause::Capabilities(Capabilities::SYSLOG),
        _ => Cause::Other("/proc/kallsyms is missing or masked".into()),
    };
    checks.push(match sees_kernel_symbols() {
        true => Check::ok("kernel_symbols", "may be read"),
        false => Check::warn("kernel_symbols", &hider, "kernel frames get no names"),
    });
    checks
}

/// The slower checks, which only `nsprof doctor` makes.
pub fn survey(machine: &Machine) -> Vec<Check> {
    let lesser = [
        ("openat2", "files are found only through /proc/PID/map_files, and perf maps not at all"),
        ("pidfd_open", "-p does not work"),
    ];
    let mut checks: Vec<_> = lesser
        .into_iter()
        .filter_map(|(name, loss)| Some(Check::warn(name, &blocked(machine, name)?, loss)))
        .collect();
    if !machine.features.read_user_from_kernel() {
        let cause = Cause::UnsafeKernel(
            "it can deadlock when user memory is read from an interrupt in kernel code",
        );
        checks.push(Check::warn(
            "system_call_stacks",
            &cause,
            "so samples in the kernel keep only their first user frame",
        ));
    }
    if let Some((visible, all)) = visible_tasks().filter(|_| machine.has_own_proc) {
        checks.push(match machine.in_pid_namespace {
            true => Check::warn(
                "visibility",
                &Cause::PidNamespace,
                &format!("it sees {visible} of the machine's {all} tasks"),
            ),
            false => Check::ok(
                "visibility",
                format!("the root PID namespace sees the whole machine: {all} tasks"),
            ),
        });
    }
    checks
}

/// Finds why a step of starting failed, although `preflight` passed.
pub fn diagnose(machine: &Machine, failure: Failure) -> Cause {
    let (step, errno) = (failure.step, failure.errno());
    let error = format!("{:#}", anyhow::Error::from(failure));
    let locked_memory =
        |for_maps| machine.locked_memory.map(|limit| Cause::LockedMemory { limit, for_maps });
    // A container does not show the lockdown mode, but the verifier then disowns this helper.
    // aya may have swapped `bpf_probe_read_kernel` for the older one, having found it missing.
    let lacks_helper = error.lines().any(|line| {
        line.contains("bpf_probe_read")
            && (line.contains("unknown func") || line.contains("cannot use helper"))
    });
    let cause = match (step, errno) {
        _ if machine.features.version < OLDEST_KERNEL => {
            Some(Cause::OldKernel(machine.features.version))
        }
        (Step::OpenEvent, Some(libc::ENOSYS)) => Some(Cause::NotBuiltIn("CONFIG_PERF_EVENTS")),
        (_, Some(libc::ENOSYS)) => Some(Cause::NotBuiltIn("CONFIG_BPF_SYSCALL")),
        (Step::OpenEvent, Some(libc::EACCES | libc::EPERM))
            if machine.perf_event_paranoid > 2 && !machine.can(Capabilities::SYS_ADMIN) =>
        {
            Some(Cause::PerfEventParanoid(machine.perf_event_paranoid))
        }
        (Step::MapRing, Some(libc::EPERM)) => locked_memory(false),
        (Step::CreateMaps | Step::LoadProgram, Some(libc::EPERM))
            if machine.features.maps_count_as_locked_memory() =>
        {
            locked_memory(true)
        }
        (Step::LoadProgram, _) if lacks_helper => Some(Cause::Lockdown),
        (_, Some(libc::EPERM))
        | (Step::OpenEvent | Step::CreateMaps | Step::Attach, Some(libc::EACCES)) => {
            Some(Cause::SecurityModule(error.clone()))
        }
        _ => None,
    };
    cause.unwrap_or(Cause::Other(error))
}
