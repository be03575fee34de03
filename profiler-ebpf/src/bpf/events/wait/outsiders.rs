//! Remembers who is no target, since finding that out at every switch would be most of its cost.

use aya_ebpf::helpers::generated::bpf_jiffies64;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::setting as flags;

use crate::bpf::identity::{Numbers, leader_of};
use crate::bpf::settings::{enabled, setting};
use crate::bpf::{cgroups, target};

const SLOT_BITS: u32 = 12;
/// `PID_MAX_LIMIT`, less one.
const PID_MASK: u64 = (1 << 22) - 1;
/// In jiffies, well under a second, so that a set or a task is not taken for a later one at its address.
const EPOCH_BITS: u32 = 5;

/// Each is a digest of a set of cgroups or of a thread, and then that thread's PID.
#[map]
static OUTSIDERS: Array<u64> = Array::with_max_entries(1 << SLOT_BITS, 0);

struct Slot {
    word: *mut u64,
    digest: u64,
}

impl Slot {
    #[inline(always)]
    fn of(key: u64) -> Option<Self> {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        // SAFETY: the helper takes no arguments.
        let epoch = unsafe { bpf_jiffies64() } >> EPOCH_BITS;
        let word = OUTSIDERS.get_ptr_mut((hash >> (64 - SLOT_BITS)) as u32)?;
        Some(Self { word, digest: (hash ^ (epoch << 32)) & !PID_MASK })
    }

    #[inline(always)]
    fn get(&self) -> Option<u32> {
        // SAFETY: the pointer is to a map value.
        let word = unsafe { self.word.read_volatile() };
        (word & !PID_MASK == self.digest).then_some((word & PID_MASK) as u32)
    }

    #[inline(always)]
    fn set(&self, pid: u32) {
        // SAFETY: as above.
        unsafe { self.word.write_volatile(self.digest | u64::from(pid)) };
    }
}

/// Takes no reading of the kernel's memory. `ids` are the thread's, as the whole machine knows them.
#[inline(always)]
pub fn is_known(task: u64, ids: u64) -> bool {
    // A command is marked only after its fork, so the mark is looked at each time.
    setting!(cgroup_hierarchies) == 0
        && Slot::of(task ^ ids).and_then(|it| it.get()).is_some_and(|pid| !target::is_marked(pid))
}

/// Its id, if it is a target.
#[inline(always)]
pub fn target_tid(task: u64, ids: u64) -> Option<u32> {
    let is_by_set = setting!(cgroup_hierarchies) != 0 && !enabled(flags::MARKED_PIDS);
    let slot = Slot::of(if is_by_set { cgroups::set_of(task) } else { task ^ ids })?;
    if is_by_set && slot.get().is_some() {
        return None;
    }
    let numbers = Numbers::of(leader_of(task));
    let Some(level) = numbers.profiler_level(numbers.innermost_level()) else {
        // Others in its cgroups may be in our namespace.
        return (!is_by_set).then(|| slot.set(0)).and(None);
    };
    let pid = numbers.at(level);
    if target::is_target(task, pid) {
        return Some(Numbers::of(task).at(level));
    }
    slot.set(pid);
    None
}
