//! A task's cgroups, from the kernel's own lists: the cgroup helpers know only cgroup v2, and
//! `/proc` shows paths from the reader's cgroup namespace, for as long as the task lives.

use super::memory::kernel;
use super::settings::offset;

/// For a walk over all of a task's cgroups: two for each hierarchy, and one for each level.
pub const STEPS: usize = 128;

/// A `struct css_set`. Tasks that are in all the same cgroups share one.
#[inline(always)]
pub fn set_of(task: u64) -> u64 {
    kernel(task + offset!(task_cgroups))
}

/// The cgroups of a set.
pub struct Links {
    head: u64,
    node: u64,
}

impl Links {
    #[inline(always)]
    pub fn of(set: u64) -> Self {
        let head = set + offset!(css_set_links);
        Self { head, node: head }
    }
}

impl Iterator for Links {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        self.node = kernel(self.node);
        (self.node != self.head)
            .then(|| kernel(self.node - offset!(link_node) + offset!(link_cgroup)))
    }
}

#[inline(always)]
pub fn hierarchy(cgroup: u64) -> u32 {
    kernel(kernel::<u64>(cgroup + offset!(cgroup_root)) + offset!(root_hierarchy))
}

/// 0 at the root.
#[inline(always)]
pub fn parent(cgroup: u64) -> u64 {
    kernel(cgroup + offset!(cgroup_parent))
}

/// A member of its directory's `kernfs_node`.
#[inline(always)]
pub fn directory(cgroup: u64, member: u64) -> u64 {
    kernel(kernel::<u64>(cgroup + offset!(cgroup_node)) + member)
}
