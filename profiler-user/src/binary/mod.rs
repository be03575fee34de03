//! What a file says. Every byte is untrusted, and a profiled process's files are read only in
//! worker processes.

pub mod cfi;
mod elf;
mod go;
pub mod greenlet;
mod layout;
#[allow(unsafe_code, reason = "maps a file")]
mod mapped;
mod zip;

pub use cfi::{CfiReader, entry_at, function_ranges, widest_step};
pub use elf::{CodeSymbol, Elf};
pub use go::GoTable;
pub use mapped::MappedFile;
pub use zip::zip_member_at;

/// The sections that hold the stubs of a procedure linkage table.
pub const STUB_SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
