//! What the running kernel can safely do.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// Major, minor and patch level.
    pub version: [u32; 3],
    /// The vendor's number after the version, as the 362 of `5.14.0-362.8.1.el9_3`.
    build_number: u32,
    is_realtime: bool,
    is_assumed: bool,
}

impl Features {
    /// `NSPROF_ASSUME_KERNEL=5.10` forces the fallbacks for an older kernel on.
    pub fn detect() -> Self {
        if let Ok(assumed) = std::env::var("NSPROF_ASSUME_KERNEL") {
            return Self { is_assumed: true, ..Self::of(&assumed, "") };
        }
        let names = rustix::system::uname();
        let signature = std::fs::read_to_string("/proc/version_signature").unwrap_or_default();
        let release = names.release().to_string_lossy();
        Self::of(
            ubuntu_upstream(&signature).unwrap_or(&release),
            &names.version().to_string_lossy(),
        )
    }

    fn of(release: &str, build: &str) -> Self {
        // Debian's release says 6.1.0 for ever; the patch level is in the build string.
        let upstream = build.split_once(" Debian ").map_or(release, |(_, rest)| rest);
        let mut numbers =
            upstream.split(|c: char| !c.is_ascii_digit()).map_while(|n| n.parse().ok());
        Self {
            version: std::array::from_fn(|_| numbers.next().unwrap_or(0)),
            build_number: numbers.next().unwrap_or(0),
            is_realtime: build.contains("PREEMPT_RT"),
            is_assumed: false,
        }
    }

    /// A fault that no setting of ours avoids.
    pub fn hazard(self) -> Option<&'static str> {
        // "bpf: Use raw_spinlock_t in ringbuf"
        let fixed = [[6, 1, 115]..[6, 2, 0], [6, 6, 84]..[6, 7, 0], [6, 11, 6]..[u32::MAX; 3]];
        let sleeps = self.is_realtime && !fixed.iter().any(|range| range.contains(&self.version));
        sleeps.then_some("under PREEMPT_RT its BPF ring takes a sleeping lock inside an interrupt")
    }

    pub fn maps_count_as_locked_memory(self) -> bool {
        self.version < [5, 11, 0]
    }

    /// Whether `unprivileged_bpf_disabled` can also refuse the use of a program that is loaded.
    pub fn iterating_needs_privilege(self) -> bool {
        self.version < [5, 19, 0]
    }

    /// Whether to use `bpf_task_pt_regs`. Its fallback is wrong on a kernel with FRED, which pads
    /// the stack, and a vendor may bring both to an older version.
    pub fn task_pt_regs(self, is_in_btf: impl FnOnce() -> bool) -> bool {
        let is_upstream = self.version >= [5, 15, 0];
        if self.is_assumed { is_upstream && is_in_btf() } else { is_upstream || is_in_btf() }
    }

    /// Whether to try `RESOLVE_CACHED`, a path lookup that never waits for a filesystem. A kernel
    /// that lacks it refuses the flag.
    pub fn cached_lookup(self) -> bool {
        self.version >= [5, 12, 0] || !self.is_assumed
    }

    /// From 5.19 until "mm: Fix copy_from_user_nofault()", hardened usercopy takes
    /// `vmap_area_lock` during the read, which deadlocks if the interrupted code holds it.
    pub fn read_user_from_kernel(self) -> bool {
        let affected = [[5, 19, 0]..[6, 1, 36], [6, 2, 0]..[6, 3, 10]];
        // RHEL 9 took the fault after 9.2's build 284, and the fix in 399. Its rebuilds keep those
        // numbers, and not always the `el9`.
        let is_backported = self.version == [5, 14, 0] && (285..399).contains(&self.build_number);
        !is_backported && !affected.iter().any(|range| range.contains(&self.version))
    }
}

/// Ubuntu's release says 6.8.0 for ever. Its signature ends with the version that it is based on.
fn ubuntu_upstream(signature: &str) -> Option<&str> {
    let upstream = signature.strip_prefix("Ubuntu ")?.split_whitespace().nth(1)?;
    upstream.starts_with(|first: char| first.is_ascii_digit()).then_some(upstream)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each stable series of PREEMPT_RT is refused until its own fix, and no other kernel is.
    #[test]
    fn realtime_kernels_are_refused_until_their_fix() {
        let refused = |release, build| Features::of(release, build).hazard().is_some();
        for release in ["5.15.100", "6.1.114", "6.6.83", "6.8.0", "6.11.5"] {
            assert!(refused(release, "#1 SMP PREEMPT_RT"), "{release}");
            assert!(!refused(release, "#1 SMP PREEMPT_DYNAMIC"), "{release}");
        }
        for release in ["6.1.115", "6.6.84", "6.11.6", "6.12.0"] {
            assert!(!refused(release, "#1 SMP PREEMPT_RT"), "{release}");
        }
    }

    /// Ubuntu's patch level is taken from its signature, and nothing from one of another form.
    #[test]
    fn ubuntu_is_judged_by_its_signature() {
        assert_eq!(ubuntu_upstream("Ubuntu 6.8.0-31.31-generic 6.8.1\n"), Some("6.8.1"));
        for other in ["", "Ubuntu 6.8.0-31.31-generic\n", "Microsoft 4.4.0-1 4.4.35"] {
            assert_eq!(ubuntu_upstream(other), None);
        }
    }

    /// A helper that a vendor has backported is used, unless an older kernel is being acted out.
    #[test]
    fn backported_helper_is_used() {
        let rhel = Features::of("5.14.0-570.12.1.el9_6.x86_64", "#1 SMP PREEMPT_DYNAMIC");
        assert!(rhel.task_pt_regs(|| true) && !rhel.task_pt_regs(|| false));
        assert!(!Features { is_assumed: true, ..rhel }.task_pt_regs(|| true));
    }

    /// The guard follows the upstream patch level, also where a distribution hides it.
    #[test]
    fn user_reads_are_guarded_on_kernels_that_deadlock() {
        let safe = |release, build| Features::of(release, build).read_user_from_kernel();
        assert!(!safe("6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)"));
        assert!(safe("6.1.0-50-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.170-1 (2026-04-30)"));
        assert!(!safe("6.2.0-39-generic", "#40-Ubuntu SMP"));
        assert!(safe("5.15.0-91-generic", "#101-Ubuntu SMP"));
        assert!(safe("6.4-rc1", ""));
    }

    /// RHEL 9.3, the CentOS Stream builds around it and their rebuilds are guarded. 9.2 and 9.4 are not.
    #[test]
    fn red_hats_backport_is_guarded() {
        let safe = |release| Features::of(release, "#1 SMP").read_user_from_kernel();
        for release in [
            "5.14.0-285.el9.x86_64",
            "5.14.0-362.8.1.el9_3.x86_64",
            "5.14.0-362.24.1.el9_3.0.1.aarch64+64k",
            "5.14.0-362.13.0.1.el9_3.x86_64+debug",
            "5.14.0-362.18.1.custom",
            "5.14.0-398.el9.x86_64",
        ] {
            assert!(!safe(release), "{release}");
        }
        for release in [
            "5.14.0-284.30.1.el9_2.x86_64",
            "5.14.0-399.el9.x86_64",
            "5.14.0-427.13.1.el9_4.x86_64",
            "5.15.0-300.163.18.el9uek.x86_64",
        ] {
            assert!(safe(release), "{release}");
        }
    }
}
