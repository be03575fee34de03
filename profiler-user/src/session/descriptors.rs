//! How the limit on open files is shared out, so that a window can always be written.

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};

use super::Config;

/// What is open for a moment: to start a worker, for one reply, and to read `/proc`.
const PASSING: usize = 16;
/// For each CPU that may yet come online, and how many are allowed for.
const OF_A_CPU: usize = 2;
const SPARE_CPUS: usize = 8;
/// A new command's runtimes get their programs as they are met.
const LATE_PROGRAMS: usize = 16;
const DOWNLOADS: usize = 16;
/// Its socket and its pidfd.
const OF_A_WORKER: usize = 2;
const LEAST_WORKERS: usize = 3;
const LEAST_HANDLES: usize = 24;
const MOST_HANDLES: usize = 64 << 10;

pub struct Descriptors {
    /// Worker processes, those that cannot be killed included.
    pub workers: usize,
    /// For profiled processes' files and memory.
    pub handles: usize,
}

impl Descriptors {
    /// Once the sampler is open: what it takes differs by kernel, event and machine, so it is counted.
    pub fn share_out(config: &Config) -> Result<Self> {
        let limit = getrlimit(Resource::Nofile).current.map_or(usize::MAX, |limit| limit as usize);
        let open = std::fs::read_dir("/proc/self/fd").context("cannot count our open files")?;
        let online = aya::util::online_cpus().map_or(0, |cpus| cpus.len());
        let offline = aya::util::nr_cpus().unwrap_or(0).saturating_sub(online);
        let taken = open.count()
            + config.reserved_descriptors
            + PASSING
            + OF_A_CPU * offline.min(SPARE_CPUS.max(online / 4))
            + LATE_PROGRAMS * usize::from(config.target.has_command)
            + DOWNLOADS * usize::from(config.symbols.servers.is_some());
        // A recording is written only when the sampler has closed its own, so it can try with less.
        let least = Self { workers: LEAST_WORKERS, handles: LEAST_HANDLES };
        Self::of(limit.saturating_sub(taken)).or(config.is_attended.then_some(least)).with_context(|| {
            let least = taken + OF_A_WORKER * LEAST_WORKERS + LEAST_HANDLES;
            format!(
                "cannot run with a limit of {limit} open files, since these settings need {least}; \
                 raise it with `ulimit -n`, or LimitNOFILE in a systemd unit"
            )
        })
    }

    fn of(spare: usize) -> Option<Self> {
        let workers = (spare / 8 / OF_A_WORKER).max(LEAST_WORKERS);
        let handles = spare.checked_sub(workers * OF_A_WORKER)?.min(MOST_HANDLES);
        (handles >= LEAST_HANDLES).then_some(Self { workers, handles })
    }
}
