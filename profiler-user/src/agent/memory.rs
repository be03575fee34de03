//! How much memory the agent allows itself.

use crate::capture::cgroup_memory_limit;

const DEFAULT: u64 = 512 << 20;

/// For all of the agent's processes and its kernel maps together.
pub fn most_memory(asked_for: Option<u64>) -> u64 {
    let cgroup = cgroup_memory_limit().unwrap_or(u64::MAX);
    if asked_for.is_some_and(|asked_for| asked_for > cgroup) {
        let limit = bytesize::ByteSize(cgroup);
        log::warn!("--max-memory is above this cgroup's limit of {limit}, so it cannot hold");
    }
    asked_for.unwrap_or(default_within(cgroup))
}

/// The rest of a small cgroup is for the page cache.
fn default_within(cgroup: u64) -> u64 {
    DEFAULT.min(cgroup / 4 * 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_follows_a_small_cgroup() {
        let mebibytes = |cgroup| default_within(cgroup) >> 20;
        assert_eq!([u64::MAX, 1 << 30, 256 << 20].map(mebibytes), [512, 512, 192]);
    }
}
