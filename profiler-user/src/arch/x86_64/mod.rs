//! x86-64.

pub mod epilogue;
pub mod evaluators;
pub mod go;
pub mod hotspot;
pub mod machine;
pub mod prologue;
pub mod registers;
pub mod stubs;
pub mod v8;
