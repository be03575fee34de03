//! Each thing that can stand in the way, and its remedy.

use std::fmt;

use rustix::thread::CapabilitySet;
use serde::Serialize;

/// The name of a variant is its code, for scripts.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Seccomp {
        syscall: &'static str,
        answer: String,
    },
    #[strum(serialize = "capability")]
    Capabilities(CapabilitySet),
    UserNamespace,
    PerfEventParanoid(i64),
    KptrRestrict,
    Lockdown,
    LockedMemory {
        limit: u64,
        for_maps: bool,
    },
    NoBtf,
    OldKernel([u32; 3]),
    UnsafeKernel(&'static str),
    ForeignProc,
    PidNamespace,
    #[strum(serialize = "kernel_config")]
    NotBuiltIn(&'static str),
    /// The kernel refused a step although nothing that we can see forbids it.
    SecurityModule(String),
    Other(String),
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Remedy {
    pub host: Option<String>,
    pub docker: Option<String>,
    pub kubernetes: Option<String>,
    pub systemd: Option<String>,
}

fn capability_names(capabilities: CapabilitySet) -> Vec<&'static str> {
    capabilities.iter_names().map(|(name, _)| name).collect()
}

impl Cause {
    pub fn describe(&self) -> String {
        match self {
            Self::Seccomp { syscall, answer } => format!("a seccomp filter blocks the {syscall} system call, with {answer}"),
            Self::Capabilities(missing) => format!("nsprof lacks CAP_{}", capability_names(*missing).join(" and CAP_")),
            Self::UserNamespace => "nsprof is in a user namespace, and the kernel lets only the host's users load BPF programs".into(),
            Self::PerfEventParanoid(level) => format!("kernel.perf_event_paranoid is {level}, at which this kernel opens perf events only for CAP_SYS_ADMIN"),
            Self::KptrRestrict => "kernel.kptr_restrict is 2, which hides the kernel's symbols even from root".into(),
            Self::Lockdown => "kernel lockdown is in confidentiality mode, which forbids BPF programs to read kernel memory, even for root".into(),
            Self::LockedMemory { limit, .. } => format!("the limit on locked memory (RLIMIT_MEMLOCK) is {} KiB, too little for the rings and maps", limit / 1024),
            Self::NoBtf => "the kernel's BTF is not at /sys/kernel/btf/vmlinux".into(),
            Self::OldKernel([major, minor, _]) => format!("Linux {major}.{minor} is too old: nsprof is made for 5.10 and later"),
            Self::UnsafeKernel(fault) => format!("sampling could hang this kernel: {fault}"),
            Self::ForeignProc => "/proc is not mounted, or belongs to another PID namespace than nsprof's, so its PIDs are not ours".into(),
            Self::PidNamespace => "nsprof is in a PID namespace, and cannot see the processes outside it".into(),
            Self::NotBuiltIn(option) => format!("the kernel was built without {option}, or is a sandbox such as gVisor"),
            Self::SecurityModule(error) => format!("{error}, though nsprof has the privileges: SELinux, AppArmor or a filter on arguments must be refusing"),
            Self::Other(error) => error.clone(),
        }
    }

    pub fn remedy(&self) -> Remedy {
        let each = |[host, docker, kubernetes, systemd]: [&str; 4]| {
            let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
            Remedy {
                host: given(host),
                docker: given(docker),
                kubernetes: given(kubernetes),
                systemd: given(systemd),
            }
        };
        let host = |text| each([text, "", "", ""]);
        match self {
            Self::Seccomp { syscall, .. } => {
                // Runtimes write their default profile to suit the container's capabilities.
                let by_default = match *syscall {
                    "bpf" | "perf_event_open" => {
                        "; the default profile allows it once SYS_ADMIN is added"
                    }
                    _ => "",
                };
                each([
                    &format!("allow {syscall} in the seccomp profile"),
                    &format!(
                        "--security-opt seccomp=FILE, with {syscall} among FILE's SCMP_ACT_ALLOW names, or seccomp=unconfined{by_default}"
                    ),
                    &format!(
                        "securityContext.seccompProfile: {{type: Unconfined}}, or a Localhost profile that allows {syscall}{by_default}"
                    ),
                    &format!("SystemCallFilter={syscall}, after the unit's other filters"),
                ])
            }
            Self::Capabilities(missing) => {
                let names = capability_names(*missing);
                each([
                    &format!(
                        "run it with sudo, or add cap_{} to its file's capabilities with setcap",
                        names.join(",cap_").to_lowercase()
                    ),
                    &format!("--cap-add {}", names.join(" --cap-add ")),
                    &format!("securityContext.capabilities.add: [{}]", names.join(", ")),
                    &format!(
                        "add CAP_{} to AmbientCapabilities= and CapabilityBoundingSet=",
                        names.join(" CAP_")
                    ),
                ])
            }
            Self::UserNamespace => each([
                "run it as the host's root",
                "--userns=host, with a daemon that is not rootless",
                "hostUsers: true",
                "PrivateUsers=no",
            ]),
            Self::PerfEventParanoid(_) => Remedy {
                host: Some("sysctl kernel.perf_event_paranoid=2".into()),
                ..Self::Capabilities(CapabilitySet::SYS_ADMIN).remedy()
            },
            Self::KptrRestrict => host("sysctl kernel.kptr_restrict=1"),
            Self::Lockdown => host("boot with lockdown=integrity, which allows profiling"),
            Self::LockedMemory { for_maps, .. } => each([
                "ulimit -l unlimited",
                "--ulimit memlock=-1",
                &format!(
                    "securityContext.capabilities.add: [{}]",
                    if *for_maps { "SYS_RESOURCE" } else { "IPC_LOCK" }
                ),
                "LimitMEMLOCK=infinity",
            ]),
            Self::NoBtf => each([
                "use a kernel built with CONFIG_DEBUG_INFO_BTF=y, and mount sysfs at /sys",
                "-v /sys/kernel/btf:/sys/kernel/btf:ro",
                "a read-only hostPath volume for /sys/kernel/btf",
                "keep /sys/kernel/btf out of InaccessiblePaths=",
            ]),
            Self::OldKernel(_) | Self::UnsafeKernel(_) | Self::NotBuiltIn(_) => {
                host("use a current distribution kernel")
            }
            Self::ForeignProc => each([
                "mount this namespace's own, as `unshare --mount-proc` and `nsenter --pid --mount` do",
                "--pid=host, and no volume over /proc",
                "hostPID: true, and no volume over /proc",
                "PrivatePIDs=no",
            ]),
            Self::PidNamespace => {
                each(["run it on the host", "--pid=host", "hostPID: true", "PrivatePIDs=no"])
            }
            Self::SecurityModule(_) => each([
                "look for the denial in the audit log",
                "--security-opt apparmor=unconfined --security-opt label=disable",
                "securityContext: {appArmorProfile: {type: Unconfined}, seLinuxOptions: {type: spc_t}}",
                "",
            ]),
            Self::Other(_) => Remedy::default(),
        }
    }
}

impl fmt::Display for Remedy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places = [
            ("on a host:", &self.host),
            ("Docker:", &self.docker),
            ("Kubernetes:", &self.kubernetes),
            ("systemd:", &self.systemd),
        ];
        places.iter().try_for_each(|(place, text)| {
            text.iter().try_for_each(|text| write!(formatter, "\n      {place:<12}{text}"))
        })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.describe(), self.remedy())
    }
}

impl std::error::Error for Cause {}
