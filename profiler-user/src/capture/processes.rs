//! Which processes there are.

use std::fs;
use std::io;
use std::os::fd::OwnedFd;

use foldhash::HashMap;
use procfs::FromRead;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, pidfd_open};

use crate::model::Pid;

pub fn visible_processes() -> Vec<Pid> {
    numbered_entries("/proc")
}

pub(super) fn numbered_entries(folder: &str) -> Vec<Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid)).collect()
}

/// A line of `/proc/PID/status`, which unlike `stat` takes no lock that the process can hold.
pub fn status_numbers(task: Pid, key: &str) -> Vec<u32> {
    let status = fs::read(format!("/proc/{task}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or_default();
    line.split_whitespace().filter_map(|number| number.parse().ok()).collect()
}

/// `None` for a process that has ended. `statm` takes no lock that the process can hold.
pub fn resident_bytes(pid: Pid) -> Option<u64> {
    let pages = procfs::process::StatM::from_file(format!("/proc/{pid}/statm")).ok()?.resident;
    (pages > 0).then(|| pages * procfs::page_size())
}

fn status(task: Pid, key: &str) -> Option<Pid> {
    status_numbers(task, key).pop().map(Pid)
}

/// The process that a process or thread id belongs to.
pub fn process_of(task: Pid) -> Option<Pid> {
    status(task, "Tgid:")
}

pub fn has_thread(pid: Pid, tid: Pid) -> bool {
    fs::exists(format!("/proc/{pid}/task/{tid}")).unwrap_or(false)
}

pub fn children_by_parent() -> HashMap<Pid, Vec<Pid>> {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::default();
    for pid in visible_processes() {
        if let Some(parent) = status(pid, "PPid:") {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// A descriptor that becomes readable when the process's last thread has exited.
pub fn exit_watch(pid: Pid) -> io::Result<OwnedFd> {
    Ok(pidfd_open(pid.to_rustix().ok_or(Errno::SRCH)?, PidfdFlags::empty())?)
}

pub fn has_ended(pid: Pid) -> bool {
    match exit_watch(pid) {
        Ok(watch) => {
            rustix::event::poll(
                &mut [PollFd::new(&watch, PollFlags::IN)],
                Some(&Timespec::default()),
            ) == Ok(1)
        }
        // Out of descriptors, or the number is now a thread's.
        Err(error) if error.raw_os_error() != Some(libc::ESRCH) => pid
            .to_rustix()
            .is_none_or(|pid| rustix::process::test_kill_process(pid) == Err(Errno::SRCH)),
        Err(_) => true,
    }
}
