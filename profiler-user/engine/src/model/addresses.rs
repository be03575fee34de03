//! Addresses that look alike and must never be mixed.

/// Declares a number that cannot be taken for another.
#[macro_export]
macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(pub $inner);
    };
}

number! {
    /// A virtual address, in a process or in the kernel.
    Address(u64)
}
number! {
    /// A position in a file.
    FileOffset(u64)
}
number! {
    /// An address as an ELF file's own symbols and tables give it.
    ElfAddress(u64)
}
