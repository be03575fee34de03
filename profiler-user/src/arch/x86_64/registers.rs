//! The registers, by their DWARF numbers, and where the kernel saves them.

use crate::model::{FrameShape, UserStack};

pub const FP: u8 = 6;
pub const SP: u8 = 7;
pub const IP: u8 = 16;
/// The register that a call leaves its return address in.
pub const LINK: Option<u8> = None;
pub const REGISTERS: u8 = 17;
/// r13, in which V8 keeps the address of its roots.
pub const RUNTIME_REGISTER: u8 = 13;
/// rbx, rbp and r12 to r15.
pub const CALLEE_SAVED: [u8; 6] = [3, FP, 12, 13, 14, 15];

/// A function's frame at its first instruction.
pub const AT_ENTRY: FrameShape = FrameShape::Sized { depth: 0, saved_fp: 0 };

/// For each register, its word in the kernel's `pt_regs`, and in a signal's `sigcontext`.
pub const IN_PT_REGS: [usize; REGISTERS as usize] =
    [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const IN_SIGCONTEXT: [u64; REGISTERS as usize] =
    [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16];
const USER_CS: u64 = 0x33;
/// A word of `pt_regs`, and its value in a 64-bit program.
pub const USER_MODE: (usize, u64) = (17, USER_CS);
/// Where `uc_mcontext` is in a `ucontext`.
const SIGCONTEXT: u64 = 40;

pub fn is_64_bit(stack: &UserStack) -> bool {
    stack.registers.0[USER_MODE.0] & 0xffff == USER_MODE.1
}

/// With no link register, a thread that has only just come out of `clone` has no caller of its parent's.
pub fn is_new_thread(_: &UserStack) -> bool {
    false
}

/// For each register, how far above a signal trampoline's stack pointer it is saved.
pub fn signal_slots() -> [u64; REGISTERS as usize] {
    IN_SIGCONTEXT.map(|word| SIGCONTEXT + word * 8)
}

/// Recognises the kernel's `ucontext` by its flags, its null link and its segment registers, for
/// a signal trampoline without unwind information, as in musl and Go. `word` reads above the stack
/// pointer.
pub fn is_signal_frame(word: impl Fn(u64) -> Option<u64>) -> bool {
    const SEGMENTS: u64 = 0x2b << 48 | USER_CS;
    matches!(word(0), Some(6 | 7))
        && word(8) == Some(0)
        && word(SIGCONTEXT + 18 * 8) == Some(SEGMENTS)
}
