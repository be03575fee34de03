//! Reads the mappings of a process whose records we do not have.

use std::fs;
use std::time::Duration;

use super::moved_text::Neighbours;
use super::processes::numbered_entries;
use super::{launch, maps, paths};
use crate::kernel;
use crate::launch::Launcher;
use crate::model::{Address, Pid, ProgramBounds, Scan, Time, limits};

pub fn scan(pid: Pid, launchers: &[Launcher]) -> Option<Scan> {
    let scan_task = |tid| scan_task(tid, launchers);
    // Once the leader has exited, only the other threads have maps.
    scan_task(pid)
        .or_else(|| numbered_entries(&format!("/proc/{pid}/task")).into_iter().find_map(scan_task))
}

fn scan_task(tid: Pid, launchers: &[Launcher]) -> Option<Scan> {
    let time = kernel::now();
    let before = layout(tid)?;
    let link = |name| paths::link(format!("/proc/{tid}/{name}"));
    let root = link("root")?;
    let as_seen = |path| paths::seen_from(&root, path);
    let executable = as_seen(link("exe")?);
    let mut neighbours = Neighbours::default();
    let regions = maps::read(tid)
        .ok()?
        .inspect(|(region, executable)| neighbours.see(region, *executable))
        .filter(|(region, executable)| *executable && region.path != "[vsyscall]");
    let mut path_bytes = 0;
    let regions = regions.map(|(region, _)| region).take(limits::MAPPINGS).take_while(|region| {
        path_bytes += region.path.len();
        path_bytes <= limits::PATH_BYTES
    });
    let mut regions: Vec<_> = regions.collect();
    let mut neighbours = neighbours.found;
    for region in regions.iter_mut().chain(neighbours.iter_mut().map(|(_, region)| region)) {
        region.path = as_seen(std::mem::take(&mut region.path));
    }
    let (program, service) = launch::read(launchers, tid, &executable);
    (layout(tid)? == before).then_some(Scan {
        layout: before,
        tid,
        regions,
        neighbours,
        time,
        executable,
        program,
        service,
    })
}

/// `None` for a task without a program: a kernel thread, a zombie, or one in mid-exec.
pub(super) fn layout(tid: Pid) -> Option<ProgramBounds> {
    let [end_code, start_stack] =
        stat(tid, [27, 28])?.map(|value| Some(Address(value)).filter(|_| value > 1));
    Some(ProgramBounds { start_stack: start_stack?, end_code: end_code? })
}

/// On the monotonic clock, which unlike `/proc`'s stands still while the machine sleeps.
pub fn start_time(pid: Pid) -> Option<Time> {
    let [ticks] = stat(pid, [22])?;
    let uptime =
        Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).ok()?;
    let age = (uptime.as_nanos() as u64)
        .saturating_sub(ticks * (1_000_000_000 / rustix::param::clock_ticks_per_second()));
    Some(Time(kernel::now().0.saturating_sub(age)))
}

/// Fields of `/proc/PID/stat`, numbered as in proc(5).
pub(super) fn stat<const N: usize>(task: Pid, numbers: [usize; N]) -> Option<[u64; N]> {
    let stat = fs::read(format!("/proc/{task}/stat")).ok()?;
    // The name, which is field 2, may hold anything.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let field = |&number: &usize| after_name.split_whitespace().nth(number - 3)?.parse().ok();
    numbers.iter().map(field).collect::<Option<Vec<_>>>()?.try_into().ok()
}
