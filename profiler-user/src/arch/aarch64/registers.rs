//! The registers, by their DWARF numbers, and where the kernel saves them.

use crate::model::{FrameShape, UserStack};

pub const FP: u8 = 29;
pub const SP: u8 = 31;
pub const IP: u8 = 32;
/// The register that a call leaves its return address in.
pub const LINK: Option<u8> = Some(LR);
pub(super) const LR: u8 = 30;
pub const REGISTERS: u8 = 33;
/// x26, in which V8 keeps the address of its roots.
pub const RUNTIME_REGISTER: u8 = 26;
pub const CALLEE_SAVED: [u8; 11] = [19, 20, 21, 22, 23, 24, 25, 26, 27, 28, FP];

/// A function's frame at its first instruction.
pub const AT_ENTRY: FrameShape = FrameShape::Spilled { words: 0, saved_fp: 0, saved_link: 0 };

/// For each register, its word in the kernel's `pt_regs`.
pub const IN_PT_REGS: [usize; REGISTERS as usize] = {
    let (mut words, mut register) = ([0; _], 0);
    while register < words.len() {
        words[register] = register;
        register += 1;
    }
    words
};
/// A word of `pt_regs`, and the value of its mode bits in a 64-bit program.
pub const USER_MODE: (usize, u64) = (33, 0);
/// In the kernel's frame for a signal handler: the `ucontext`, the registers, and the FPU's state.
const CONTEXT: u64 = 128;
const SAVED_REGISTERS: u64 = 312;
const SAVED_FPU: u64 = 592;

pub fn is_64_bit(stack: &UserStack) -> bool {
    stack.registers.0[USER_MODE.0] & 0x1f == USER_MODE.1
}

/// Whether the thread has only just come out of `clone`, on the empty stack that it was given. The
/// tables there describe its parent, whose link register it still has.
pub fn is_new_thread(stack: &UserStack) -> bool {
    const CLONE: u64 = 220;
    let [result, given_stack, call, sp] = [0, 1, 8, SP.into()].map(|it| stack.registers.0[it]);
    call == CLONE && result == 0 && given_stack == sp
}

/// For each register, how far above a signal trampoline's stack pointer it is saved.
pub fn signal_slots() -> [u64; REGISTERS as usize] {
    IN_PT_REGS.map(|word| SAVED_REGISTERS + word as u64 * 8)
}

/// Recognises the kernel's frame by its null flags and link, and by the FPU state's magic number and
/// size. The trampoline is in the vDSO, which has no unwind information. `word` reads above the
/// stack pointer.
pub fn is_signal_frame(word: impl Fn(u64) -> Option<u64>) -> bool {
    word(SAVED_FPU) == Some(528 << 32 | 0x4650_8001)
        && word(CONTEXT) == Some(0)
        && word(CONTEXT + 8) == Some(0)
}
