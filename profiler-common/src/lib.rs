//! What nsprof and its BPF programs share: their records, and the code that reads a thread's memory.
//!
//! `profiler-user` compiles `abi/` and `walkers/` through symlinks, so that its package stands alone.
#![no_std]

mod abi;
pub mod steal;
pub mod walkers;

pub use abi::*;
