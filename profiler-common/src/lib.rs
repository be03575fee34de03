//! Records and limits shared by nsprof and its BPF programs.
//!
//! `profiler-user` compiles each file through a symlink, so that its package stands alone.
#![no_std]

mod abi;
pub mod hotspot;
pub mod php;
pub mod python;
pub mod ruby;
pub mod script;
pub mod steal;
pub mod v8;

pub use abi::*;
