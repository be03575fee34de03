//! nsprof, an always-on profiler for Linux. The supported interface is the `nsprof` command.
//!
//! Data flows one way through the modules: `docs/architecture.md` gives their order.

// The registry of runtimes is a macro, so it comes before its users.
#[allow(dead_code, reason = "shared with the BPF programs, which use the rest")]
#[macro_use]
mod walkers;

#[allow(dead_code, reason = "shared with the BPF programs, which use the rest")]
mod abi;
mod agent;
mod arch;
mod binary;
mod capture;
mod cli;
mod doctor;
mod export;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
#[allow(unsafe_code, reason = "system calls and memory shared with the kernel")]
mod kernel;
mod launch;
mod model;
mod pipeline;
mod process;
mod profile;
mod reading;
#[cfg(test)]
mod replays;
mod runtimes;
mod session;
mod store;
mod symbols;
mod unwind;
mod view;
mod workers;

pub use cli::run;
