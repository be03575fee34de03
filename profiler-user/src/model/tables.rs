//! A file's unwind information, as a worker hands it over.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ElfAddress;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct UnwindTables {
    /// What the 32-bit addresses in these tables count from.
    pub base: ElfAddress,
    pub eh_frame: CfiSection,
    pub debug_frame: CfiSection,
    /// For code that neither section covers, sorted by address. Each row holds until the next.
    pub rows: Vec<(u32, Shape)>,
}

/// DWARF call frame information.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CfiSection {
    pub address: ElfAddress,
    pub bytes: Bytes,
    /// Each function's first address and its entry's offset in `bytes`, sorted.
    pub index: Vec<(u32, u32)>,
}

/// A stack frame at one instruction, as Go's tables or the machine code tell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    Unknown,
    /// A thread or a goroutine starts here.
    Root,
    /// The frame pointer leads to the caller.
    Linked,
    /// As `Linked`, but the caller may be on another stack, and a null frame pointer is the root.
    SwitchesStack,
    /// The return address is `depth` bytes above the stack pointer. The caller's frame pointer is
    /// saved `saved_fp` words below that, or with 0 is still in its register.
    Sized {
        depth: u32,
        saved_fp: u8,
    },
    /// As `Sized`, in a function that keeps the frame pointer chain.
    SizedAndLinked {
        depth: u32,
        caller_was_interrupted: bool,
    },
}

impl UnwindTables {
    pub fn relative(&self, address: ElfAddress) -> Option<u32> {
        address.0.checked_sub(self.base.0)?.try_into().ok()
    }

    pub fn size(&self) -> usize {
        let section = |cfi: &CfiSection| cfi.bytes.len() + size_of_val(cfi.index.as_slice());
        section(&self.eh_frame) + section(&self.debug_frame) + size_of_val(self.rows.as_slice())
    }
}
