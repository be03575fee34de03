//! What a file says. Every byte is untrusted, and all of this runs in worker processes.

mod cfi;
mod elf;
mod go;
#[allow(unsafe_code, reason = "maps a file")]
mod mapped;
mod shapes;
mod tables;

pub use cfi::{CfiReader, entry_at};
pub use elf::{CodeSymbol, Elf};
pub use go::GoTable;
pub use mapped::MappedFile;
pub use tables::{function_ranges, unwind_tables};
