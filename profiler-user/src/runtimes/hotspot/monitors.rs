//! Which thread owns the monitor that each of a JVM's threads is blocked on.

use super::tables::Tables;
use crate::capture::{CachedMemory, ProcessMemory, ReadMemory};
use crate::model::{Attachment, NsPid, limits};

/// From JDK 21, the owner of a monitor that another thread inflated. The true one has its object on
/// its lock stack, or with the older way of locking, its lock on its own stack.
const ANONYMOUS: u64 = 1;
/// `LockStack::CAPACITY`.
const LOCKS_ON_A_STACK: usize = 8;

struct Threads<'a, M> {
    memory: M,
    tables: &'a Tables,
}

pub fn blocked_threads(attachment: &Attachment, memory: &ProcessMemory) -> Option<Vec<[NsPid; 2]>> {
    let symbols = Vec::from_iter(attachment.symbols.iter().map(|it| it.0));
    let tables = &Tables::read(&CachedMemory::new(memory), &symbols)?;
    let read = || Threads { memory: CachedMemory::new(memory), tables }.blocked();
    let mut blocked = read().filter(|it| !it.is_empty())?;
    // The JVM runs on. What stands through two readings is no mix of two moments.
    let again = foldhash::HashSet::from_iter(read()?);
    blocked.retain(|pair| again.contains(pair));
    Some(blocked)
}

impl<M: ReadMemory> Threads<'_, M> {
    /// The first of these members that the JVM has.
    fn get(&self, address: u64, names: &[&str]) -> Option<u64> {
        self.tables.member(names).ok()?.of(&self.memory, address)
    }

    fn all(&self) -> Option<Vec<u64>> {
        let Some(list) = self.get(0, &["ThreadsSMRSupport::_java_thread_list"]) else {
            let next = |&thread: &u64| self.get(thread, &["JavaThread::_next"]);
            let all = std::iter::successors(self.get(0, &["Threads::_thread_list"]), next);
            return Some(all.take_while(|&it| it != 0).take(limits::JVM_THREADS).collect());
        };
        let (length, array) = (
            self.get(list, &["ThreadsList::_length"])?,
            self.get(list, &["ThreadsList::_threads"])?,
        );
        let positions = 0..(length as u32 as u64).min(limits::JVM_THREADS as u64);
        positions.map(|position| self.memory.get(array.wrapping_add(position * 8))).collect()
    }

    fn id(&self, thread: u64) -> Option<NsPid> {
        let system = self.get(thread, &["JavaThread::_osthread", "Thread::_osthread"])?;
        Some(NsPid(self.get(system, &["OSThread::_thread_id"])? as u32))
    }

    fn blocked(&self) -> Option<Vec<[NsPid; 2]>> {
        const PENDING: [&str; 2] =
            ["JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"];
        let (all, mut owners) = (self.all()?, foldhash::HashMap::default());
        let pairs = all.iter().filter_map(|&waiter| {
            let monitor = self.get(waiter, &PENDING).filter(|&it| it != 0)?;
            (owners.len() < limits::JVM_MONITORS || owners.contains_key(&monitor)).then_some(())?;
            let owner = *owners.entry(monitor).or_insert_with(|| self.owner(monitor, &all));
            Some([self.id(waiter)?, self.id(owner.filter(|&it| it != waiter)?)?])
        });
        Some(pairs.collect())
    }

    /// A monitor names its owner by its address, by an address on its stack, or from JDK 24 by its number.
    fn owner(&self, monitor: u64, all: &[u64]) -> Option<u64> {
        const NUMBER: [&str; 2] = ["JavaThread::_monitor_owner_id", "JavaThread::_lock_id"];
        let owner = self.get(monitor, &["ObjectMonitor::_owner"]).filter(|&it| it != 0)?;
        let locker = self.get(monitor, &["ObjectMonitor::_stack_locker"]).unwrap_or(0);
        let object =
            self.get(monitor, &["ObjectMonitor::_object"]).and_then(|it| self.memory.get(it));
        let is_it = |&thread: &u64| match owner {
            ANONYMOUS => {
                self.has_on_stack(thread, locker) == Some(true)
                    || object.and_then(|object| self.has_locked(thread, object)) == Some(true)
            }
            _ => {
                thread == owner
                    || self.get(thread, &NUMBER) == Some(owner)
                    || self.has_on_stack(thread, owner) == Some(true)
            }
        };
        all.iter().copied().find(is_it)
    }

    fn has_on_stack(&self, thread: u64, address: u64) -> Option<bool> {
        let base = self.get(thread, &["JavaThread::_stack_base", "Thread::_stack_base"])?;
        let size = self.get(thread, &["JavaThread::_stack_size", "Thread::_stack_size"])?;
        Some((base.checked_sub(size)?..base).contains(&address))
    }

    /// The top of a lock stack is an offset from its thread.
    fn has_locked(&self, thread: u64, object: u64) -> Option<bool> {
        let offset = |name| Some(self.tables.member(&[name]).ok()?.offset);
        let stack = offset("JavaThread::_lock_stack")?;
        let top = self.get(thread.wrapping_add(stack), &["LockStack::_top"])?;
        let entries = (stack.checked_add(offset("LockStack::_base[0]")?)?..top).step_by(8);
        let mut objects =
            entries.take(LOCKS_ON_A_STACK).map(|at| self.memory.get(thread.wrapping_add(at)));
        Some(objects.any(|it| it == Some(object)))
    }
}
