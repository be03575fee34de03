//! What the agent itself costs, its workers included.

use std::os::fd::RawFd;

use procfs::ProcResult;
use procfs::process::Process;

pub struct Usage {
    pub cpu_seconds: f64,
    /// Pages that several of the processes share count once for each.
    pub resident_bytes: u64,
    pub descriptors: usize,
    pub workers: usize,
}

impl Usage {
    pub fn measure() -> ProcResult<Self> {
        let own = Process::myself()?;
        // Read first: a worker that is reaped meanwhile is then missed once, not counted twice.
        let status = own.stat()?;
        let children = own.task_main_thread()?.children().unwrap_or_default();
        let workers: Vec<_> = (children.into_iter())
            .filter_map(|pid| Process::new(pid.cast_signed()).ok()?.stat().ok())
            .collect();
        let all = || workers.iter().chain([&status]);
        let reaped = (status.cutime + status.cstime).cast_unsigned();
        let ticks = reaped + all().map(|each| each.utime + each.stime).sum::<u64>();
        Ok(Self {
            cpu_seconds: ticks as f64 / procfs::ticks_per_second() as f64,
            resident_bytes: all().map(|each| each.rss).sum::<u64>() * procfs::page_size(),
            descriptors: own.fd_count()?,
            workers: workers.len(),
        })
    }
}

/// Of the agent and all of its children, without the page cache.
pub fn private_bytes() -> ProcResult<u64> {
    let own = Process::myself()?;
    let children = own.tasks()?.flatten().flat_map(|thread| thread.children().unwrap_or_default());
    let children = children.filter_map(|pid| Process::new(pid.cast_signed()).ok()?.statm().ok());
    let pages = children.chain([own.statm()?]).map(|it| it.resident.saturating_sub(it.shared));
    Ok(pages.sum::<u64>() * procfs::page_size())
}

/// The time that these BPF programs have run for. The kernel counts it only while someone has switched
/// its statistics on, which costs every program something, so we do not.
pub fn bpf_seconds(programs: &[RawFd]) -> Option<f64> {
    let nanoseconds = |program| {
        let status = std::fs::read_to_string(format!("/proc/self/fdinfo/{program}")).ok()?;
        status
            .lines()
            .find_map(|line| line.strip_prefix("run_time_ns:")?.trim().parse::<u64>().ok())
    };
    let sum = programs.iter().map(nanoseconds).sum::<Option<u64>>()?;
    (sum > 0).then_some(sum as f64 / 1e9)
}
