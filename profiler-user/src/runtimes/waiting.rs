//! What a function in a sleeping thread's stack says of its wait.

use super::RUNTIMES;
use crate::model::WaitKind::{self, Child, Client, Lock, Other, Peer, Timer, Work};

/// A stack is read from its leaf, up to the program's own code.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    Is(WaitKind),
    /// Unless a caller knows better, as a queue does of the condition that it waits on.
    Mostly(WaitKind),
    /// It runs one of a pool's tasks, so its callers say nothing.
    Task,
    /// It runs an event loop, which any other wait under it holds. This counts anywhere in a stack.
    EventLoop,
}

/// Functions by how their names end, each with `@` and the end of its file's path where that is needed.
pub type WaitList = &'static [(Meaning, &'static [&'static str])];

/// Native libraries and servers, and Go.
const NATIVE: WaitList = &[
    (
        Meaning::Is(Lock),
        &[
            "pthread_mutex_lock",
            "pthread_mutex_timedlock",
            "pthread_mutex_clocklock",
            "pthread_rwlock_rdlock",
            "pthread_rwlock_wrlock",
            "pthread_rwlock_timedrdlock",
            "pthread_rwlock_timedwrlock",
            "Mutex::Lock",
            "Mutex::lock_contended",
            "RawMutex::lock_slow",
            "RwLock::read_contended",
            "RwLock::write_contended",
            "runtime.lock2",
            "ProcSleep",
            "LWLockAcquire",
            "LWLockAcquireOrWait",
            "LWLockWaitForVar",
            "PGSemaphoreLock",
            "LockBufferForCleanup",
            "perform_spin_delay",
            "lock_wait_suspend_thread",
        ],
    ),
    (Meaning::Is(Client), &["secure_read", "secure_write"]),
    (Meaning::Is(Peer), &["SyncRepWaitForLSN"]),
    (Meaning::Is(Timer), &["pg_sleep"]),
    (Meaning::Is(Child), &["pthread_join", "thread::join"]),
    (Meaning::Mostly(Other), &["PostgresMain"]),
    (
        Meaning::Is(Work),
        &[
            "runtime.stopm",
            "runtime.stoplockedm",
            "runtime.mPark",
            "runtime.netpoll",
            "runtime.sysmon",
            "runtime.templateThread",
            "signal.signal_recv",
            "Parker::park",
            "sleep::Sleep::sleep",
            "blas_thread_server",
            "gomp_barrier_wait_end",
            "background_thread_entry",
            "bioProcessBackgroundJobs",
            "g_main_context_iteration",
            "g_main_loop_run",
        ],
    ),
    (Meaning::EventLoop, &["uv_run", "aeProcessEvents", "ngx_process_events_and_timers"]),
];

/// `mapping` is a runtime's, or else the path of a file, whose functions any list may name.
pub fn meaning(function: &str, file: &str, mapping: &str) -> Option<Meaning> {
    let own = RUNTIMES.iter().find(|runtime| runtime.mapping == mapping);
    let function = match function.split_once('(') {
        // These are parameters, unless they are a Go method's receiver.
        Some((name, _)) if own.is_none() && !name.ends_with('.') => name,
        _ => function,
    };
    let is_it = |entry: &&str| {
        let (name, path) = entry.split_once('@').unwrap_or((entry, ""));
        let before = function.strip_suffix(name).filter(|_| file.ends_with(path));
        // The C library's functions have aliases such as `___pthread_mutex_lock`.
        before.is_some_and(|it| {
            it.is_empty() || it.ends_with(['.', ':', '$', '/', ' ']) || it.ends_with("__")
        })
    };
    let find =
        |list: WaitList| list.iter().find(|(_, entries)| entries.iter().any(is_it)).map(|it| it.0);
    match own {
        Some(runtime) => find(runtime.waits),
        None => RUNTIMES.iter().map(|it| it.native_waits).chain([NATIVE]).find_map(find),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name that only ends like a listed one, or is in another file or language, says nothing.
    #[test]
    fn a_likeness_is_not_enough() {
        assert_eq!(meaning("___pthread_mutex_lock", "", "/libc.so"), Some(Meaning::Is(Lock)));
        assert_eq!(
            meaning("ObjectMonitor::enter(JavaThread*)", "", "/libjvm.so"),
            Some(Meaning::Is(Lock))
        );
        assert_eq!(
            meaning("Queue.get", "/lib/python3.12/queue.py", "[python]"),
            Some(Meaning::Mostly(Work))
        );
        assert_eq!(
            meaning("thread_native_entry(Thread*)", "", "/libjvm.so"),
            Some(Meaning::Is(Work))
        );
        assert_eq!(meaning("Cart.get", "/srv/cart.py", "[python]"), None);
        assert_eq!(meaning("insecure_read", "", "/app"), None);
        assert_eq!(meaning("secure_read", "/srv/a.py", "[python]"), None);
    }
}
