//! V8's frames on x86-64.

use iced_x86::{FlowControl, Instruction, Mnemonic, Register};

use crate::arch::Code;
use crate::model::FrameShape;

/// The slots of a JavaScript frame, in words from its frame pointer.
pub mod slot {
    pub const CONTEXT: i64 = -1;
    pub const FUNCTION: i64 = -2;
    /// Only an interpreted frame has these two.
    pub const BYTECODE: i64 = -4;
    pub const BYTECODE_OFFSET: i64 = -5;
}

/// r12 and r9, in the interpreter.
pub const BYTECODE_REGISTER: u8 = 12;
pub const BYTECODE_OFFSET_REGISTER: u8 = 9;

/// Instructions that may come before a prologue, or after an epilogue.
const LOOK_AHEAD: usize = 24;

/// The frame of a function that was sampled at `address`. It has none before its prologue and after
/// its epilogue.
pub fn frame_at(code: Code, address: u64) -> FrameShape {
    let is_of_fp = |it: &Instruction, mnemonic| {
        it.mnemonic() == mnemonic && it.op0_register() == Register::RBP
    };
    let sized = |depth| FrameShape::Sized { depth, saved_fp: (depth > 0).into() };
    let mut prologue = code.sweep(code.start).take(LOOK_AHEAD).take_while(|it| !it.is_call_near());
    match prologue.find(|it| is_of_fp(it, Mnemonic::Push)) {
        Some(push) if address <= push.ip() => return sized(0),
        Some(push) if address == push.next_ip() => return sized(8),
        _ => {}
    }
    for instruction in code.sweep(address).take(LOOK_AHEAD) {
        match instruction.flow_control() {
            FlowControl::Return => return sized(0),
            FlowControl::Next | FlowControl::ConditionalBranch
                if instruction.stack_pointer_increment() == 0
                    && instruction.mnemonic() != Mnemonic::Leave => {}
            _ => break,
        }
    }
    FrameShape::Linked
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_lasts_from_prologue_to_epilogue() {
        // nop; push rbp; mov rbp, rsp; nop; mov rsp, rbp; pop rbp; cmp rcx, 1; jg +3; ret 8
        let bytes = [
            0x90, 0x55, 0x48, 0x89, 0xe5, 0x90, 0x48, 0x89, 0xec, 0x5d, 0x48, 0x83, 0xf9, 1, 0x7f,
            3, 0xc2, 8, 0,
        ];
        let code = Code { start: 0x1000, bytes: &bytes };
        let depth = |it: Instruction| match frame_at(code, it.ip()) {
            FrameShape::Sized { depth, .. } => Some(depth),
            _ => None,
        };
        let depths: Vec<_> = code.sweep(code.start).map(depth).collect();
        assert_eq!(
            depths,
            [Some(0), Some(0), Some(8), None, None, None, Some(0), Some(0), Some(0)]
        );
    }
}
