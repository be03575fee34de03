//! Where a JVM's threads wait.

use crate::model::WaitKind::{Child, Lock, Other, Timer, Work};
use crate::runtimes::waiting::Meaning::{EventLoop, Is, Mostly, Task};
use crate::runtimes::waiting::WaitList;

pub const JAVA: WaitList = &[
    (
        Is(Lock),
        &[
            "ReentrantLock.lock",
            "ReentrantLock.lockInterruptibly",
            "ReentrantLock.tryLock",
            "ReadLock.lock",
            "WriteLock.lock",
            "StampedLock.readLock",
            "StampedLock.writeLock",
            "Semaphore.acquire",
            "Semaphore.acquireUninterruptibly",
            "Semaphore.tryAcquire",
            "ConcurrentBag.borrow",
        ],
    ),
    (Is(Timer), &["Thread.sleep"]),
    (Is(Child), &["Thread.join", "ProcessImpl.waitFor"]),
    (
        Is(Work),
        &[
            "ThreadPoolExecutor.getTask",
            "ForkJoinPool.awaitWork",
            "TimerThread.mainLoop",
            "ReferenceQueue.remove",
            "Reference.waitForReferencePendingList",
            "Reference.tryHandlePending",
            "Runner.idleJobPoll",
            "ReservedThread.reservedWait",
        ],
    ),
    (
        Mostly(Work),
        &[
            "LinkedBlockingQueue.take",
            "LinkedBlockingQueue.poll",
            "ArrayBlockingQueue.take",
            "ArrayBlockingQueue.poll",
        ],
    ),
    (Mostly(Other), &["Unsafe.park", "Object.wait"]),
    (Task, &["ThreadPoolExecutor.runWorker", "ForkJoinTask.doExec", "Thread.run"]),
    (EventLoop, &["NioEventLoop.run", "EpollEventLoop.run", "SingleThreadIoEventLoop.run"]),
];

/// A stack that comes to the start of its thread with no Java on the way is of the JVM's own housekeeping.
pub const NATIVE: WaitList = &[
    (Is(Lock), &["ObjectMonitor::enter", "ObjectMonitor::EnterI", "ObjectMonitor::enter_internal"]),
    (Is(Work), &["thread_native_entry", "java_start", "Threads::destroy_vm", "JLI_Launch"]),
    (Task, &["JavaCalls::call_helper"]),
];
