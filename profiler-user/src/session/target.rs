//! What the user asked to have profiled.

use std::path::PathBuf;

use anyhow::{Context, Result};
use foldhash::HashSet;

use crate::capture::{self, TargetCgroup};
use crate::kernel::{Marks, Scope};
use crate::model::Pid;

/// The union of these, each with its descendants. With none of them, everything visible.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub pids: Vec<Pid>,
    pub cgroups: Vec<TargetCgroup>,
    pub has_command: bool,
}

impl Target {
    /// A thread's id stands for its process.
    pub fn find(pids: &[u32], cgroups: &[PathBuf], has_command: bool) -> Result<Self> {
        let process = |&pid: &u32| {
            capture::process_of(Pid(pid))
                .with_context(|| format!("there is no process {pid} in this PID namespace"))
        };
        let cgroups =
            cgroups.iter().map(|path| TargetCgroup::find(path)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            pids: pids.iter().map(process).collect::<Result<_>>()?,
            cgroups: cgroups.concat(),
            has_command,
        })
    }

    pub(super) fn scope(&self) -> Scope {
        Scope {
            marked: self.has_command || !self.pids.is_empty(),
            cgroups: self.cgroups.iter().map(|target| target.cgroup).collect(),
            ..Scope::default()
        }
    }

    /// Marks the target processes that exist now, and returns all that do.
    pub(super) fn enrol(&self, marks: Option<&Marks>) -> Vec<Pid> {
        if marks.is_none() && self.cgroups.is_empty() {
            return capture::visible_processes();
        }
        let mut enrolled =
            marks.map(|marks| mark_with_descendants(&self.pids, marks)).unwrap_or_default();
        enrolled.extend(self.cgroups.iter().flat_map(TargetCgroup::members));
        enrolled.into_iter().collect()
    }
}

/// The kernel marks the children of a marked process. One that was forked just before its parent
/// was marked shows up in the next look at `/proc`.
fn mark_with_descendants(pids: &[Pid], marks: &Marks) -> HashSet<Pid> {
    let mut found = HashSet::default();
    let mut newly_marked = !pids.is_empty();
    pids.iter().for_each(|&pid| marks.set(pid));
    while std::mem::take(&mut newly_marked) {
        let mut children = capture::children_by_parent();
        let mut pending = pids.to_vec();
        while let Some(pid) = pending.pop() {
            newly_marked |= !marks.has(pid);
            marks.set(pid);
            found.insert(pid);
            pending.extend(children.remove(&pid).into_iter().flatten());
        }
    }
    found
}
