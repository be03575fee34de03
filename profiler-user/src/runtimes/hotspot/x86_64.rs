//! HotSpot's frames on x86-64.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::arch::Code;
use crate::model::FrameShape;

/// The slots of an interpreted frame, in words from its frame pointer.
pub mod slot {
    pub const RETURN_ADDRESS: i64 = 1;
    pub const CALLER_FP: i64 = 0;
    pub const CALLER_SP: i64 = -1;
    /// The stack pointer at the call that is under way, or 0.
    pub const SP_AT_CALL: i64 = -2;
    pub const METHOD: i64 = -3;
    /// JDK 8 has these three one word higher.
    pub const POOL_CACHE: i64 = -6;
    pub const BYTECODE: i64 = -8;
    pub const LAST: i64 = -9;
}

/// r13, in a frame that runs.
pub const BYTECODE_REGISTER: u8 = 13;
/// While an interpreted frame is made or unmade, the return address is on the stack or in rax or
/// r13, and the caller's stack pointer is in r13 or rbx.
pub const RETURN_REGISTERS: [u8; 2] = [0, 13];
pub const CALLER_SP_REGISTERS: [u8; 2] = [13, 3];

/// How far an epilogue, or the code that undoes a temporary push, may reach.
const LOOK_AHEAD: usize = 48;

/// A compiled frame with its return address `depth` bytes up, and the caller's rbp below that.
pub fn whole_frame(depth: u32) -> FrameShape {
    FrameShape::Sized { depth, saved_fp: (depth > 0).into() }
}

/// The frame at `address`, in a prologue that makes one of `depth` bytes and is over by `end`.
pub fn frame_in_prologue(code: Code, address: u64, end: u64, depth: u32) -> FrameShape {
    let ahead = code.sweep(address).take(LOOK_AHEAD);
    let (mut missing, mut is_saved) = (0u32, true);
    for instruction in ahead.take_while(|it| it.ip() < end && !ends_stretch(it)) {
        missing = missing.saturating_add_signed(rise(&instruction).min(0).saturating_neg());
        is_saved &= !saves_fp(&instruction);
    }
    let depth = depth.saturating_sub(missing);
    FrameShape::Sized { depth, saved_fp: (is_saved && depth > 0).into() }
}

/// The frame at `address`, in a method that has made one of `depth` bytes. The code ahead shows
/// whether it has been unmade again, or has something pushed on top of it.
pub fn frame_in_body(code: Code, address: u64, depth: u32) -> FrameShape {
    let pops_fp =
        |it: &Instruction| it.mnemonic() == Mnemonic::Pop && is_register(it, 0, Register::RBP);
    let (mut risen, mut highest, mut has_popped_fp) = (0i32, 0, false);
    for (count, instruction) in code.sweep(address).take(LOOK_AHEAD).enumerate() {
        let flow = instruction.flow_control();
        // An exception leaves the method by a jump.
        let follows_pop =
            || code.sweep(address.wrapping_sub(1)).next().is_some_and(|it| pops_fp(&it));
        let jumps_out = flow == FlowControl::UnconditionalBranch
            && code.at(instruction.near_branch_target()).is_none()
            && (has_popped_fp || count == 0 && follows_pop());
        if flow == FlowControl::Return || jumps_out {
            let depth = risen.try_into().unwrap_or(depth);
            return FrameShape::Sized { depth, saved_fp: has_popped_fp.into() };
        }
        if ends_stretch(&instruction) || instruction.mnemonic() == Mnemonic::Leave {
            break;
        }
        risen = risen.saturating_add(rise(&instruction));
        has_popped_fp |= pops_fp(&instruction);
        highest = if risen.cast_unsigned() < depth.saturating_sub(8) {
            highest.max(risen)
        } else {
            highest
        };
    }
    whole_frame(depth.saturating_add_signed(highest))
}

/// Whether the bytes before `address` are a call, either direct or through a register.
pub fn follows_call(code: Code, address: u64) -> bool {
    let before = |length| code.sweep(address.wrapping_sub(length)).next();
    let is_call = |it: Instruction| it.mnemonic() == Mnemonic::Call && it.next_ip() == address;
    [5, 2].into_iter().filter_map(before).any(is_call)
}

fn ends_stretch(instruction: &Instruction) -> bool {
    instruction.mnemonic() == Mnemonic::Hlt
        || !matches!(instruction.flow_control(), FlowControl::Next | FlowControl::ConditionalBranch)
}

fn is_register(instruction: &Instruction, operand: u32, register: Register) -> bool {
    instruction.op_kind(operand) == OpKind::Register && instruction.op_register(operand) == register
}

fn saves_fp(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Push => is_register(instruction, 0, Register::RBP),
        Mnemonic::Mov => {
            instruction.memory_base() == Register::RSP && is_register(instruction, 1, Register::RBP)
        }
        _ => false,
    }
}

/// What the instruction adds to the stack pointer.
fn rise(instruction: &Instruction) -> i32 {
    let amount = instruction.try_immediate(1).unwrap_or(0) as i32;
    match instruction.mnemonic() {
        Mnemonic::Add if is_register(instruction, 0, Register::RSP) => amount,
        Mnemonic::Sub if is_register(instruction, 0, Register::RSP) => amount.wrapping_neg(),
        _ => instruction.stack_pointer_increment(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes(bytes: &[u8], shape: impl Fn(Code, u64) -> FrameShape) -> Vec<(u32, u8)> {
        let code = Code { start: 0x1000, bytes };
        let sized = |it: Instruction| match shape(code, it.ip()) {
            FrameShape::Sized { depth, saved_fp } => (depth, saved_fp),
            other => panic!("{other:?}"),
        };
        code.sweep(code.start).map(sized).collect()
    }

    #[test]
    fn both_prologues_are_followed() {
        let prologue = |code: Code, at| frame_in_prologue(code, at, u64::MAX, 24);
        // mov [rsp-0x14000], eax; push rbp; sub rsp, 16; nop
        let code = [0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff, 0x55, 0x48, 0x83, 0xec, 16, 0x90];
        assert_eq!(shapes(&code, prologue), [(0, 0), (0, 0), (8, 1), (24, 1)]);
        // sub rsp, 24; mov [rsp+16], rbp; nop
        let code = [0x48, 0x83, 0xec, 24, 0x48, 0x89, 0x6c, 0x24, 16, 0x90];
        assert_eq!(shapes(&code, prologue), [(0, 0), (24, 0), (24, 1)]);
    }

    #[test]
    fn epilogues_and_pushes_are_followed() {
        let body = |code: Code, at| frame_in_body(code, at, 24);
        // add rsp, 16; pop rbp; cmp rsp, [r15+8]; ja +1; ret
        let code = [0x48, 0x83, 0xc4, 16, 0x5d, 0x49, 0x3b, 0x67, 8, 0x77, 1, 0xc3];
        assert_eq!(shapes(&code, body), [(24, 1), (8, 1), (0, 0), (0, 0), (0, 0)]);
        // add rsp, 16; pop rbp; jmp far away
        let code = [0x48, 0x83, 0xc4, 16, 0x5d, 0xe9, 0, 0, 1, 0];
        assert_eq!(shapes(&code, body), [(24, 1), (8, 1), (0, 0)]);
        // push rax; nop; pop rax; call rax
        assert_eq!(
            shapes(&[0x50, 0x90, 0x58, 0xff, 0xd0], body),
            [(24, 1), (32, 1), (32, 1), (24, 1)]
        );
    }
}
