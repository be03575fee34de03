//! A file's unwind information, as a worker hands it over.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::ElfAddress;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UnwindTables {
    /// What the 32-bit addresses in these tables count from.
    pub base: ElfAddress,
    pub eh_frame: CfiSection,
    pub debug_frame: CfiSection,
    /// For code that neither section covers, sorted by address. Each row holds until the next.
    pub rows: Vec<(u32, FrameShape)>,
}

/// DWARF call frame information.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CfiSection {
    pub address: ElfAddress,
    pub bytes: Bytes,
    /// Each function's first address and its entry's offset in `bytes`, sorted.
    pub index: Vec<(u32, u32)>,
}

/// A stack frame at one instruction, as Go's tables or the machine code tell it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FrameShape {
    Unknown,
    /// A thread or a goroutine starts here.
    Root,
    /// The frame pointer leads to the caller.
    Linked,
    /// The return address is `depth` bytes above the stack pointer. The caller's frame pointer is
    /// saved `saved_fp` words below that, or with 0 is still in its register.
    Sized {
        depth: u32,
        saved_fp: u8,
    },
    /// Where calls go through a link register: the frame is `words` long, and the caller's frame
    /// pointer and the return address are so many words below its end, or with 0 in their registers.
    Spilled {
        words: u16,
        saved_fp: u16,
        saved_link: u16,
    },
    /// A frame of `depth` bytes, by Go's conventions.
    Go {
        depth: u32,
        role: GoRole,
    },
}

/// The shape over each stretch of code.
pub type Shapes = Vec<(std::ops::Range<u64>, FrameShape)>;

/// What sets a function of Go's runtime apart when its frame is unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GoRole {
    Plain,
    /// Made to look as if the interrupted instruction had called it.
    Injected,
    /// Returns to a signal's trampoline.
    SignalHandler,
    /// Lets go of a goroutine, or chooses the next.
    Scheduler,
    /// Runs a function on the thread's stack, and comes back.
    SystemStack,
    CallToC,
    /// Goes from C back to the goroutine's stack.
    Callback,
    /// Is called by C, and makes its frame as C would.
    CalledByC,
    /// Leaves the goroutine's stack, to grow it or to be preempted.
    MoreStack,
    /// Leaves the goroutine's stack for good.
    Park,
    /// Any other that sets the stack pointer itself.
    WritesStackPointer,
    /// Assembly that has moved the stack pointer this far below its saved link register.
    Lowered(u16),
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
