//! Loads and attaches the BPF programs, and turns the kernel's rings into typed events.

mod attachments;
mod btf;
mod clock;
mod error;
mod events;
mod footprint;
mod hooks;
mod iterators;
mod losers;
mod namer;
pub mod nss;
mod perf;
pub mod privileges;
mod program;
mod records;
mod sampler;
mod samples;
mod shared;
pub mod sys;
mod version;
mod vitals;
mod witness;

pub use attachments::Attachments;
#[cfg(test)]
pub use attachments::entry as attachment_entry;
pub use clock::{CycleClock, clock_offset_of, file_time_tick, now, wall_clock};
pub use error::{Failure, Step};
pub use events::wait::ParkedThread;
#[cfg(feature = "fuzzing")]
pub use events::wait::read_any_thread;
pub use namer::KernelNamer;
pub use program::{Cgroup, Scope};
pub use sampler::Sampler;
pub use shared::Marks;
pub use version::Features;
pub use witness::Witness;
