//! Reads who owns the locks that one process's parked threads wait for.

use foldhash::HashMap;

use super::parked::is_still_parked;
use super::{ProcessMemory, ReadMemory, status_numbers};
use crate::kernel::ParkedThread;
use crate::model::{Address, Blocked, NsPid, Pid};

/// `threads` have the address at which a pthread mutex would have its owner. `of_runtimes` gives each
/// waiter and owner that a runtime's own locks record.
pub fn read_locks(
    (pid, tid): (Pid, Pid),
    threads: &[(ParkedThread, Address)],
    of_runtimes: impl FnOnce(&ProcessMemory) -> Vec<[NsPid; 2]>,
) -> Option<Vec<Blocked>> {
    let memory = ProcessMemory::open(pid, tid).ok()?;
    let owner = |(thread, address): &(ParkedThread, Address)| {
        let owner = memory.get(address.0).filter(|&it| it != 0 && is_still_parked(thread))?;
        Some((thread.tid, NsPid(owner)))
    };
    let (at_mutexes, at_others) =
        (Vec::from_iter(threads.iter().filter_map(owner)), of_runtimes(&memory));
    (at_mutexes.len() + at_others.len() > 0).then_some(())?;

    let ids = by_inner_id(pid, tid);
    let outer =
        |inner: NsPid| ids.as_ref().map_or(Some(Pid(inner.0)), |ids| ids.get(&inner).copied());
    let at_mutexes = at_mutexes.into_iter().map(|(waiter, owner)| (Some(waiter), owner, true));
    let at_others = at_others.into_iter().map(|[waiter, owner]| (outer(waiter), owner, false));
    let blocked = at_mutexes.chain(at_others).filter_map(|(waiter, owner, is_mutex)| {
        let owner = outer(owner).filter(|&owner| super::has_thread(pid, owner))?;
        Some(Blocked { waiter: waiter?, owner, is_mutex })
    });
    Some(blocked.collect())
}

/// Each thread's id in our namespace. Absent if the process is in that one.
fn by_inner_id(pid: Pid, tid: Pid) -> Option<HashMap<NsPid, Pid>> {
    (status_numbers(tid, "NSpid:").len() > 1).then_some(())?;
    let folders = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let ids = folders.filter_map(|folder| {
        let tid = Pid(folder.file_name().to_str()?.parse().ok()?);
        Some((NsPid(status_numbers(tid, "NSpid:").pop()?), tid))
    });
    Some(ids.collect())
}
