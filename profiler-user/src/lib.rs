//! nsprof, an always-on profiler for Linux. The supported interface is the `nsprof` command.
//!
//! Data flows one way through the modules: `docs/architecture.md` gives their order.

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
mod query;
mod runtimes;
mod session;
mod store;
mod symbols;
mod unwind;
mod view;
mod workers;

pub use cli::run;
