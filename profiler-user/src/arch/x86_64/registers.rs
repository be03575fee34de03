//! The registers, by their DWARF numbers, and where the kernel saves them.

use crate::model::FrameShape;

pub const FP: u8 = 6;
pub const SP: u8 = 7;
pub const IP: u8 = 16;

/// A function's frame at its first instruction.
pub const AT_ENTRY: FrameShape = FrameShape::Sized { depth: 0, saved_fp: 0 };

/// For each register, its word in the kernel's `pt_regs`, and in a signal's `sigcontext`.
pub const IN_PT_REGS: [u8; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const IN_SIGCONTEXT: [u64; 17] = [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
pub const USER_CS: u64 = 0x33;
/// Where `uc_mcontext` is in a `ucontext`.
const SIGCONTEXT: u64 = 40;

pub fn signal_slot(register: u8) -> u64 {
    SIGCONTEXT + IN_SIGCONTEXT[usize::from(register)] * 8
}

/// Recognises the kernel's `ucontext` by its flags, its null link and its segment registers, for
/// a signal trampoline without unwind information, as in musl and Go. `word` reads above the stack
/// pointer.
pub fn is_signal_frame(word: &dyn Fn(u64) -> Option<u64>) -> bool {
    const SEGMENTS: u64 = 0x2b << 48 | USER_CS;
    matches!(word(0), Some(6 | 7))
        && word(8) == Some(0)
        && word(SIGCONTEXT + 18 * 8) == Some(SEGMENTS)
}
