//! Where Ruby's threads wait.

use crate::model::WaitKind::{Child, Lock, Other, Timer, Work};
use crate::runtimes::waiting::Meaning::{Is, Mostly};
use crate::runtimes::waiting::WaitList;

pub const SCRIPTS: WaitList = &[
    (Is(Lock), &["Mutex#lock", "Queue#wait_poll", "TimedStack#pop"]),
    (Is(Child), &["Thread#join", "Thread#value", "Kernel#`", "Kernel#system"]),
    (Is(Work), &["ThreadPool#spawn_thread", "Reactor#select_loop", "BasicFetch#retrieve_work"]),
    (Mostly(Work), &["Queue#pop", "Queue#shift", "Queue#deq"]),
    (Mostly(Timer), &["Kernel#sleep"]),
    (Mostly(Other), &["ConditionVariable#wait", "Mutex#sleep", "SizedQueue#push"]),
];

pub const NATIVE: WaitList = &[(Is(Work), &["timer_thread_func"])];
