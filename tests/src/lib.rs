//! A black-box harness for nsprof: it runs the binary and reads its files, and shares no code
//! with it. Whatever goes wrong is a panic that says why.
//!
//! ```no_run
//! use nsprof_tests::{Scene, Spin};
//!
//! let scene = Scene::new();
//! let spin = Spin::named("service").build();
//! let run = scene.record("", spin.steps("empty-root burn 400"));
//! scene.profile().assert_named(&spin, &run.burn());
//! ```

mod agent;
mod assertions;
mod bpf_statistics;
mod browser;
mod builds;
mod burn;
mod cache;
pub mod captures;
mod cgroup;
mod cmd;
pub mod conda;
mod container;
pub mod debian;
pub mod demo;
mod diagnosis;
mod elf;
mod entry;
pub mod guest;
pub mod java;
mod machine;
pub mod node;
mod output;
pub mod paths;
pub mod perl;
pub mod php;
mod pprof;
mod process;
mod profile;
pub mod pypi;
mod scene;
pub mod servers;
mod share;
mod shop;
mod terminal;
pub mod truth;
mod versions;
mod wait;
mod workload;

pub use agent::{Agent, Response, Window};
pub use bpf_statistics::BpfStatistics;
pub use browser::Browser;
pub use builds::{Split, line_of};
pub use burn::Burn;
pub use cgroup::Cgroup;
pub use cmd::Cmd;
pub use container::Container;
pub use diagnosis::Diagnosis;
pub use entry::entry_offset;
pub use machine::{ARM64_TARGET, Machine};
pub use output::Output;
pub use pprof::{Draw, Pool, Undated, Written, sizes_with_and_without_times};
pub use process::Process;
pub use profile::{Frame, Profile, Sample};
pub use rustix::process::Signal;
pub use scene::Scene;
pub use share::{ALL_OF_IT, Share, TOTAL_IS_OFF};
pub use shop::Shop;
pub use terminal::Terminal;
pub use versions::{first_of, oldest_and_newest};
pub use wait::eventually;
pub use workload::{C_FLAGS, Program, Spin};
