//! arm64.

mod decode;
pub mod epilogue;
pub mod go;
pub mod machine;
pub mod prologue;
pub mod registers;
pub mod stubs;
#[cfg(test)]
mod tests;
