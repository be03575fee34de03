//! The registers, by their DWARF numbers, and where the kernel saves them.

use crate::model::{FrameShape, UserStack};

pub const FP: u8 = 29;
pub const SP: u8 = 31;
pub const IP: u8 = 32;
pub const LR: u8 = 30;
pub const REGISTERS: u8 = 33;

/// A function's frame at its first instruction.
pub const AT_ENTRY: FrameShape = FrameShape::Spilled { words: 0, saved_fp: 0, saved_link: 0 };

/// For each register, its word in the kernel's `pt_regs`.
pub const IN_PT_REGS: [u8; REGISTERS as usize] = {
    let (mut words, mut register) = ([0; _], 0);
    while register < words.len() {
        words[register] = register as u8;
        register += 1;
    }
    words
};
/// In the kernel's frame for a signal handler: the `ucontext`, the registers, and the FPU's state.
const CONTEXT: u64 = 128;
const SAVED_REGISTERS: u64 = 312;
const SAVED_FPU: u64 = 592;

/// Whether the thread has only just come out of `clone`, on the empty stack that it was given. The
/// tables there describe its parent, whose link register it still has.
pub fn is_new_thread(stack: &UserStack) -> bool {
    const CLONE: u64 = 220;
    let [result, given_stack, call, sp] = [0, 1, 8, SP.into()].map(|it| stack.registers.0[it]);
    call == CLONE && result == 0 && given_stack == sp
}

pub fn signal_slot(register: u8) -> u64 {
    SAVED_REGISTERS + u64::from(register) * 8
}

/// Recognises the kernel's frame by its null flags and link, and by the FPU state's magic number and
/// size. The trampoline is in the vDSO, which has no unwind information. `word` reads above the
/// stack pointer.
pub fn is_signal_frame(word: &dyn Fn(u64) -> Option<u64>) -> bool {
    word(SAVED_FPU) == Some(528 << 32 | 0x4650_8001)
        && word(CONTEXT) == Some(0)
        && word(CONTEXT + 8) == Some(0)
}
