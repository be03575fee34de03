//! What the machine code of Python's, Ruby's and PHP's evaluators shows.

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};

use crate::arch::Code;
use crate::model::FrameShape;

/// Where its conditional branches lead.
pub fn branches(code: Code) -> impl Iterator<Item = u64> {
    code.sweep(code.start).filter(|it| it.is_jcc_near()).map(|it| it.near_branch_target())
}

/// The variables that it loads.
pub fn loads(code: Code) -> impl Iterator<Item = u64> {
    let moves = code.sweep(code.start).filter(|it| it.mnemonic() == Mnemonic::Mov);
    moves.filter(|it| it.is_ip_rel_memory_operand()).map(|it| it.ip_rel_memory_address())
}

/// Where the bytes of a call of `function` are. Decoding a whole file would take far longer.
pub fn calls_of(code: Code, function: u64) -> impl Iterator<Item = u64> {
    const CALL: u8 = 0xe8;
    let calls = memchr::memchr_iter(CALL, code.bytes).filter_map(move |at| {
        let distance = i32::from_le_bytes(*code.bytes[at + 1..].first_chunk()?);
        Some((code.start.wrapping_add(at as u64), distance))
    });
    let is_its = move |&(at, distance): &(u64, i32)| {
        at.wrapping_add(5).wrapping_add_signed(distance.into()) == function
    };
    calls.filter(is_its).map(|(at, _)| at)
}

/// PHP's compiled code has the evaluator's frame, and at times some more for its own use.
pub fn php_frames(evaluator: Code) -> Vec<FrameShape> {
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

/// YJIT's code pushes three registers, after the frame pointer if it is asked to keep one. It has
/// fewer on its way in and out, and more around some calls.
pub fn ruby_frames() -> Vec<FrameShape> {
    let sized = |words: u32| FrameShape::Sized { depth: 8 * words, saved_fp: 0 };
    [3].into_iter().chain(0..3).chain(4..16).map(sized).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prologue_gives_the_frame() {
        // push r15; push rbp; push rbx; sub rsp, 0x48; test rdi, rdi; jz +0; push rax
        let bytes =
            [0x41, 0x57, 0x55, 0x53, 0x48, 0x83, 0xec, 0x48, 0x48, 0x85, 0xff, 0x74, 0, 0x50];
        let frames = php_frames(Code { start: 0x1000, bytes: &bytes });
        assert_eq!(frames[0], FrameShape::Sized { depth: 0x60, saved_fp: 2 });
    }

    #[test]
    fn calls_are_found_by_their_target() {
        let bytes = [0xe8, 0xfb, 0x0f, 0, 0, 0xe8, 0xfb, 0x0f, 0, 0, 0xe8, 0xf1, 0x0f, 0, 0, 0xe8];
        assert!(calls_of(Code { start: 0x1000, bytes: &bytes }, 0x2000).eq([0x1000, 0x100a]));
    }
}
