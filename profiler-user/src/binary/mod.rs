//! What a file says. Every byte is untrusted, and all of this runs in worker processes.

mod cfi;
mod elf;
#[allow(unsafe_code, reason = "maps a file")]
mod mapped;
mod tables;

pub use cfi::{CfiReader, entry_at};
pub use elf::{CodeSymbol, Elf};
pub use mapped::MappedFile;
pub use tables::{function_ranges, unwind_tables};
