//! Where Node's threads wait.

use crate::model::WaitKind::{Child, Work};
use crate::runtimes::waiting::Meaning::Is;
use crate::runtimes::waiting::WaitList;

pub const NATIVE: WaitList = &[
    (Is(Work), &["uv_cond_wait", "uv_cond_timedwait", "uv_sem_wait", "StartIoThreadMain"]),
    (Is(Child), &["SyncProcessRunner::Run", "SyncProcessRunner::Spawn"]),
];
