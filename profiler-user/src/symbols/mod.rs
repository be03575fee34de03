//! Addresses in, names out: a file for each source.

mod clones;
mod cpp;
mod demangle;
mod dwarf;
mod file;
mod go;
mod kallsyms;
mod kallsyms_text;
mod kernel;
mod plt;
mod sources;
mod table;

#[cfg(feature = "fuzzing")]
pub use demangle::function as demangled;
pub use dwarf::unpack;
pub use file::name_addresses;
pub use kallsyms::{Kallsyms, ProgramSizes, name_kernel_addresses, program_sizes};
pub use kernel::{Era, GeneratedCode, KernelNames};
pub use sources::{Sources, sources};
