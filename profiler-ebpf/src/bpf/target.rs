//! Whether a task is one that the user asked for.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::bpf_get_current_task;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{Array, HashMap};
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::{CgroupKey, PIDS_PER_WORD, setting as flags};

use super::cgroups;
use super::identity::visible_pid;
use super::memory::opaque;
use super::settings::{enabled, offset, setting};

const CLONE_THREAD: u64 = 0x10000;

/// Bits for each PID. Every fork overwrites the child's, so nothing is ever removed or full.
#[map]
static MARKS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);

#[map]
static CGROUPS: HashMap<CgroupKey, u8> = HashMap::with_max_entries(1, 0);

#[inline(always)]
pub fn is_target(task: u64, pid: u32) -> bool {
    enabled(flags::EVERYTHING)
        || (enabled(flags::MARKED_PIDS) && is_marked(pid))
        || (setting!(cgroup_hierarchies) != 0 && in_target_cgroup(task))
}

/// A PID's word, the position of its bits there, and their value.
#[inline(always)]
fn mark_of(pid: u32) -> Option<(*mut u64, u32, u64)> {
    let (word, shift) = (MARKS.get_ptr_mut(pid / PIDS_PER_WORD)?, pid % PIDS_PER_WORD * 2);
    // SAFETY: `word` points to a map value.
    Some((word, shift, unsafe { word.read_volatile() } >> shift & 3))
}

#[inline(always)]
pub fn is_marked(pid: u32) -> bool {
    mark_of(pid).is_some_and(|(.., bits)| bits != 0)
}

/// Runs in the parent before the child's first instruction, and passes the mark on.
#[raw_tracepoint(tracepoint = "task_newtask")]
pub fn nsprof_fork(context: RawTracePointContext) -> u32 {
    // Older kernels pass the flags as an `unsigned long`, newer ones as a `u64`.
    if context.arg::<u64>(1) & CLONE_THREAD == 0
        && let Some((word, shift, bits)) = visible_pid(context.arg(0)).and_then(mark_of)
    {
        // SAFETY: the helper takes no arguments.
        let parent = visible_pid(unsafe { bpf_get_current_task() });
        let change = u64::from(parent.is_some_and(is_marked)).wrapping_sub(bits) << shift;
        // SAFETY: `word` points to a map value.
        unsafe { core::arch::asm!("lock *(u64 *)({} + 0) += {}", in(reg) word, in(reg) change) };
    }
    0
}

/// Each hierarchy's cgroups from the leaf up, in one loop: nested ones are slow to verify.
#[inline(always)]
fn in_target_cgroup(task: u64) -> bool {
    let mut links = cgroups::Links::of(cgroups::set_of(task));
    let (mut key, mut cgroup) = (CgroupKey { hierarchy: 0, id: 0 }, 0);
    for _ in 0..cgroups::STEPS {
        if opaque(&cgroup) == 0 {
            let Some(leaf) = links.next() else { return false };
            key.hierarchy = cgroups::hierarchy(leaf).into();
            let has_targets = (setting!(cgroup_hierarchies) >> (key.hierarchy % 64)) & 1;
            cgroup = leaf * opaque(&has_targets);
            continue;
        }
        key.id = cgroups::directory(cgroup, offset!(node_id));
        if CGROUPS.get_ptr(key).is_some() {
            return true;
        }
        cgroup = cgroups::parent(cgroup);
    }
    false
}
