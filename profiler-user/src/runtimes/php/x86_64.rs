//! What the machine code of PHP's evaluator shows.

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use crate::arch::Code;
use crate::model::FrameShape;

/// PHP's compiled code has the evaluator's frame, and at times some more for its own use.
pub fn compiled_frames(evaluator: Code) -> Vec<FrameShape> {
    let (mut depth, mut saved_fp) = (0u32, 0);
    let prologue = evaluator.sweep(evaluator.start).take(32);
    for it in prologue.take_while(|it| it.flow_control() == FlowControl::Next) {
        match (it.mnemonic(), it.op0_register()) {
            (Mnemonic::Push, register) => {
                depth += 8;
                saved_fp = if register == Register::RBP { (depth / 8) as u8 } else { saved_fp };
            }
            (Mnemonic::Sub, Register::RSP) if it.op1_kind() != OpKind::Register => {
                depth += u32::from(it.try_immediate(1).unwrap_or(0) as u16);
            }
            _ => {}
        }
    }
    (0..5).map(|more| FrameShape::Sized { depth: depth + 16 * more, saved_fp }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prologue_gives_the_frame() {
        // push r15; push rbp; push rbx; sub rsp, 0x48; test rdi, rdi; jz +0; push rax
        let bytes =
            [0x41, 0x57, 0x55, 0x53, 0x48, 0x83, 0xec, 0x48, 0x48, 0x85, 0xff, 0x74, 0, 0x50];
        let frames = compiled_frames(Code { start: 0x1000, bytes: &bytes });
        assert_eq!(frames[0], FrameShape::Sized { depth: 0x60, saved_fp: 2 });
    }
}
