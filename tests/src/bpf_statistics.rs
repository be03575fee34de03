//! The kernel's own timing of BPF programs.

use std::os::fd::{FromRawFd, OwnedFd};

const BPF_ENABLE_STATS: libc::c_int = 32;
const BPF_STATS_RUN_TIME: u32 = 0;

/// Programs are timed for as long as this is held. No setting is changed.
pub struct BpfStatistics {
    _holder: OwnedFd,
}

impl BpfStatistics {
    #[allow(unsafe_code, reason = "no library here wraps this system call")]
    pub fn switch_on() -> Self {
        let kind = BPF_STATS_RUN_TIME;
        // SAFETY: the kernel reads only `kind`.
        let result = unsafe {
            libc::syscall(libc::SYS_bpf, BPF_ENABLE_STATS, &raw const kind, size_of_val(&kind))
        };
        assert!(result >= 0, "timing BPF programs needs root: {}", std::io::Error::last_os_error());
        // SAFETY: the descriptor is new, and ours.
        Self { _holder: unsafe { OwnedFd::from_raw_fd(result as i32) } }
    }
}
