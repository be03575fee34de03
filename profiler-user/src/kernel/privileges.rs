//! Gives up the capabilities that were needed only to start.

use rustix::process::{Resource, Rlimit, Signal, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

/// For finding and reading processes' files and the kernel's symbols.
pub const READING: CapabilitySet = CapabilitySet::SYS_PTRACE
    .union(CapabilitySet::DAC_READ_SEARCH)
    .union(CapabilitySet::CHECKPOINT_RESTORE)
    .union(CapabilitySet::SYSLOG);
/// For the events of a CPU that comes online.
pub const HOTPLUG: CapabilitySet = CapabilitySet::PERFMON.union(CapabilitySet::IPC_LOCK);
/// For writing into the user's folder, and giving the file to that user.
pub const WRITING: CapabilitySet =
    CapabilitySet::DAC_OVERRIDE.union(CapabilitySet::CHOWN).union(CapabilitySet::FOWNER);

/// Applies to the calling thread and to those it starts, and no exec brings anything back.
pub fn keep_only(mut kept: CapabilitySet) {
    let mut reduce = move || {
        let held = capabilities(None)?;
        // A narrow capability that we lack is stood in for by the wide one that it was split from.
        let lacking = kept - held.permitted;
        let narrow =
            CapabilitySet::PERFMON | CapabilitySet::CHECKPOINT_RESTORE | CapabilitySet::BPF;
        if lacking.intersects(narrow) {
            kept |= CapabilitySet::SYS_ADMIN;
        }
        if lacking.contains(CapabilitySet::DAC_READ_SEARCH) {
            kept |= CapabilitySet::DAC_OVERRIDE;
        }
        rustix::thread::set_no_new_privs(true)?;
        set_capabilities(
            None,
            CapabilitySets {
                effective: held.effective & kept,
                permitted: held.permitted & kept,
                inheritable: held.inheritable & kept,
            },
        )
    };
    if let Err(error) = reduce() {
        log::warn!("cannot give up capabilities: {error}");
    }
}

/// For a process that does an errand of the agent's. It ends with the thread that started it.
pub fn give_way(most_heap: u64) -> rustix::io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::process::setpriority_process(None, 10).ok();
    make_expendable(most_heap)
}

/// For a process that reads what may be hostile. What makes it crash or swell is then nothing for a
/// core dump, and the OOM killer takes it before anything that matters.
pub fn make_expendable(most_heap: u64) -> rustix::io::Result<()> {
    std::fs::write("/proc/self/oom_score_adj", "1000").ok();
    for (resource, limit) in [(Resource::Core, 0), (Resource::Data, most_heap)] {
        let limit = getrlimit(resource).current.map_or(limit, |current| current.min(limit));
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
    }
    Ok(())
}
