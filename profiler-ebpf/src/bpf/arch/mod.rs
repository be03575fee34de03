//! All that depends on the processor: a file for each, with functions of the same names.

mod x86_64;

pub use x86_64::*;
