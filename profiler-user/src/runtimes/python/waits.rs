//! Where Python's threads wait. A function's name has its class only from 3.11, so its file stands in.

use crate::model::WaitKind::{Child, Lock, Other, Work};
use crate::runtimes::waiting::Meaning::{EventLoop, Is, Mostly, Task};
use crate::runtimes::waiting::WaitList;

pub const SCRIPTS: WaitList = &[
    (
        Is(Lock),
        &[
            "acquire@/threading.py",
            "_get_conn@/connectionpool.py",
            "_do_get@/pool/impl.py",
            "getconn@/pool.py",
            "get_connection@/redis/connection.py",
        ],
    ),
    (
        Is(Child),
        &[
            "join@/threading.py",
            "_shutdown@/threading.py",
            "communicate@/subprocess.py",
            "wait@/subprocess.py",
            "join@/multiprocessing/process.py",
        ],
    ),
    (
        Is(Work),
        &[
            "_worker@/futures/thread.py",
            "_process_worker@/futures/process.py",
            "wait_result_broken_or_wakeup@/futures/process.py",
            "_feed@/multiprocessing/queues.py",
            "get@/multiprocessing/queues.py",
            "main@/resource_tracker.py",
            "sleep@/gunicorn/arbiter.py",
            "wait_for_signals@/gunicorn/arbiter.py",
            "_brpop_read@/transport/redis.py",
        ],
    ),
    (Mostly(Work), &["get@/queue.py"]),
    (Mostly(Other), &["wait@/threading.py"]),
    (Task, &["run@/futures/thread.py"]),
    (
        EventLoop,
        &["run_forever@/base_events.py", "run@/asyncio/runners.py", "run@/uvloop/__init__.py"],
    ),
];

/// The interpreter's lock, on the way back from any other wait.
pub const NATIVE: WaitList =
    &[(Is(Lock), &["take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"])];
