//! Registers and stack bytes in, addresses out.
//!
//! A stack is whole only when something says that its last frame is a root. Everything else that
//! ends the walk makes it truncated, and no address outside executable memory becomes a frame.

mod cfi;
mod file;
mod go;
mod memory;
mod registers;
mod rule;
mod tables;
#[cfg(test)]
mod tests;
mod undescribed;
mod walk;

pub use cfi::take_effort;
pub use file::{Answer, FileUnwinder, generated_rule};
pub use memory::Memory;
#[cfg(any(test, feature = "fuzzing"))]
pub use registers::stack_at;
pub use registers::{Registers, instruction_pointer};
pub use rule::{Rule, SimpleRule};
pub use tables::{described_code, plain_code, trace_frames, unwind_tables};
pub use walk::{Caller, Code, End, Next, Site, Source, unwind};
