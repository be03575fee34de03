//! Works out a function's frame at each instruction, by following its machine code from its start.

use std::collections::{BTreeMap, VecDeque};

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};

use crate::arch::FunctionTracer;
use crate::model::{FrameShape, Shapes, limits};

/// What is known on arriving at an instruction.
#[derive(Clone, Copy, PartialEq)]
struct State {
    /// Bytes from the stack pointer to the return address.
    depth: Option<u32>,
    /// The depth just after the caller's frame pointer was pushed.
    saved_fp: Option<u32>,
    linked: bool,
    /// The caller's frame pointer was overwritten, and not pushed first.
    lost_fp: bool,
    /// A system call has been made, which a new thread may have come back from.
    may_be_new_thread: bool,
    root: bool,
}

const ENTRY: State = State {
    depth: Some(0),
    saved_fp: None,
    linked: false,
    lost_fp: false,
    may_be_new_thread: false,
    root: false,
};

/// The shapes of code at address 0 that leaves only by returning. Runtimes have others make and
/// unmake their frames, so nothing less can be trusted.
pub fn self_contained(code: &[u8]) -> Option<Shapes> {
    let states = Tracer::new().trace(0, code, false)?;
    let flows = || states.values().map(|(instruction, _)| instruction.flow_control());
    let leaves = |instruction: &Instruction| {
        instruction.is_jmp_short_or_near() && instruction.near_branch_target() >= code.len() as u64
    };
    let stays_inside = !states
        .values()
        .any(|(instruction, state)| state.root || instruction.is_invalid() || leaves(instruction));
    let is_plain = stays_inside
        && flows().any(|flow| flow == FlowControl::Return)
        && flows().all(|flow| flow != FlowControl::IndirectBranch);
    is_plain.then(|| shapes_of(&states))
}

fn shapes_of(states: &BTreeMap<u64, (Instruction, State)>) -> Shapes {
    states.values().map(|(it, state)| (it.ip()..it.next_ip(), state.shape())).collect()
}

pub struct Tracer {
    budget: usize,
    info: InstructionInfoFactory,
    /// The targets of the calls that were met.
    called: Vec<u64>,
}

/// glibc's `clone` ends its description before the system call, which returns in two threads.
pub fn begins_with_system_call(code: &[u8]) -> bool {
    code.starts_with(&[0x0f, 0x05])
}

impl FunctionTracer for Tracer {
    fn shapes(&mut self, start: u64, code: &[u8], is_sized: bool) -> Option<(Shapes, bool)> {
        let states = self.trace(start, code, is_sized)?;
        let returns = states.values().any(|(it, _)| it.flow_control() == FlowControl::Return);
        Some((shapes_of(&states), returns))
    }

    fn take_called(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.called)
    }
}

impl Tracer {
    pub fn new() -> Self {
        Self {
            budget: limits::TRACED_INSTRUCTIONS,
            info: InstructionInfoFactory::new(),
            called: Vec::new(),
        }
    }

    /// Follows every path through a function. `None` if it returns with the stack unbalanced,
    /// which means that we have misread it.
    fn trace(
        &mut self,
        start: u64,
        code: &[u8],
        is_sized: bool,
    ) -> Option<BTreeMap<u64, (Instruction, State)>> {
        let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
        let mut states: BTreeMap<u64, (Instruction, State)> = BTreeMap::new();
        let (mut pending, mut after_ends, mut at_switch) =
            (VecDeque::from([(start, ENTRY)]), Vec::new(), None);
        // The cases of a `switch` are reached through a table, with the frame as it was there.
        while let Some((address, state)) =
            pending.pop_back().or_else(|| after_ends.pop().zip(at_switch.filter(|_| is_sized)))
        {
            let offset = usize::try_from(address.wrapping_sub(start))
                .ok()
                .filter(|&offset| offset < code.len());
            let Some(offset) = offset.filter(|_| !states.contains_key(&address)) else { continue };
            self.budget = self.budget.checked_sub(1)?;
            decoder.set_position(offset).ok()?;
            decoder.set_ip(address);
            let instruction = decoder.decode();
            states.insert(address, (instruction, state));
            let (next, after) = (instruction.next_ip(), self.after(&instruction, state));
            match instruction.flow_control() {
                _ if instruction.mnemonic() == Mnemonic::Hlt => after_ends.push(next),
                // A thread's first frame ends with the system call that ends the thread.
                _ if state.root && instruction.mnemonic() == Mnemonic::Syscall => {}
                FlowControl::Return if state.depth != Some(0) || state.root => return None,
                FlowControl::Return | FlowControl::Exception | FlowControl::Interrupt => {
                    after_ends.push(next)
                }
                FlowControl::IndirectBranch => {
                    at_switch =
                        at_switch.filter(|known: &State| known.depth != Some(0)).or(Some(state));
                    after_ends.push(next);
                }
                FlowControl::UnconditionalBranch => {
                    pending.push_back((instruction.near_branch_target(), after));
                    after_ends.push(next);
                }
                FlowControl::ConditionalBranch => {
                    pending.extend([(instruction.near_branch_target(), after), (next, after)])
                }
                // A call may never return, so what follows it is visited only if nothing else leads there.
                FlowControl::Call | FlowControl::IndirectCall => {
                    self.called.push(instruction.near_branch_target());
                    pending.push_front((next, after));
                }
                _ => pending.push_back((next, after)),
            }
        }
        Some(states)
    }

    fn after(&mut self, instruction: &Instruction, state: State) -> State {
        let deeper = |bytes: i64| {
            state.depth.and_then(|depth| u32::try_from(i64::from(depth).checked_add(bytes)?).ok())
        };
        let register = |operand| {
            if instruction.op_kind(operand) == OpKind::Register {
                instruction.op_register(operand)
            } else {
                Register::None
            }
        };
        let immediate = instruction.try_immediate(1).ok().map(u64::cast_signed);
        match (instruction.mnemonic(), register(0), register(1), immediate) {
            (Mnemonic::Call, ..) => state,
            (Mnemonic::Syscall, ..) => State { may_be_new_thread: true, ..state },
            (Mnemonic::Push, Register::RBP, ..) if state.saved_fp.is_none() => {
                State { depth: deeper(8), saved_fp: deeper(8), ..state }
            }
            (Mnemonic::Pop, Register::RBP, ..) if state.linked || state.saved_fp == state.depth => {
                State { depth: state.saved_fp.and_then(|depth| depth.checked_sub(8)), ..ENTRY }
            }
            (Mnemonic::Leave, ..) if state.linked => ENTRY,
            (Mnemonic::Mov, Register::RBP, Register::RSP, _)
                if state.depth == Some(8) && state.saved_fp == Some(8) =>
            {
                State { linked: true, ..state }
            }
            // This is how the ABI marks a thread's outermost frame. Elsewhere it is arithmetic.
            (Mnemonic::Xor, Register::EBP | Register::RBP, Register::EBP | Register::RBP, _)
                if state.saved_fp.is_none() && state.may_be_new_thread =>
            {
                State { root: true, ..state }
            }
            (Mnemonic::Sub, Register::RSP, _, Some(bytes)) => {
                State { depth: deeper(bytes), ..state }
            }
            (Mnemonic::Add, Register::RSP, _, Some(bytes)) => {
                State { depth: deeper(bytes.wrapping_neg()), ..state }
            }
            _ if instruction.stack_pointer_increment() != 0 => {
                State { depth: deeper((-instruction.stack_pointer_increment()).into()), ..state }
            }
            _ => {
                let used = self.info.info(instruction).used_registers();
                let writes = |wanted| {
                    used.iter().any(|used| {
                        used.register().full_register() == wanted
                            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead)
                    })
                };
                State {
                    depth: state.depth.filter(|_| !writes(Register::RSP)),
                    linked: state.linked && !writes(Register::RBP),
                    lost_fp: state.lost_fp || state.saved_fp.is_none() && writes(Register::RBP),
                    ..state
                }
            }
        }
    }
}

impl State {
    fn shape(&self) -> FrameShape {
        match (self.depth, u8::try_from(self.saved_fp.unwrap_or(0) / 8)) {
            _ if self.root => FrameShape::Root,
            _ if self.lost_fp => FrameShape::Unknown,
            _ if self.linked => FrameShape::Linked,
            (Some(depth), Ok(saved_fp)) => FrameShape::Sized { depth, saved_fp },
            _ => FrameShape::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn traced(code: &[u8]) -> Option<Vec<FrameShape>> {
        let mut tracer = Tracer::new();
        Some(tracer.trace(0x1000, code, true)?.values().map(|(_, state)| state.shape()).collect())
    }

    const fn sized(depth: u32, saved_fp: u8) -> FrameShape {
        FrameShape::Sized { depth, saved_fp }
    }

    /// The frame pointer counts only between the prologue and the epilogue.
    #[test]
    fn a_frame_pointer_function_is_followed_through() {
        // push rbp; mov rbp, rsp; and rsp, -32; leave; ret
        let code = [0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xe4, 0xe0, 0xc9, 0xc3];
        assert_eq!(
            traced(&code).unwrap(),
            [sized(0, 0), sized(8, 1), FrameShape::Linked, FrameShape::Linked, sized(0, 0)]
        );
    }

    /// Without a frame pointer, pushes and arithmetic give the depth, and where rbp was saved.
    #[test]
    fn depth_is_counted() {
        // push rbx; push rbp; sub rsp, 24; xor ebp, ebp; add rsp, 24; pop rbp; pop rbx; ret
        let code =
            [0x53, 0x55, 0x48, 0x83, 0xec, 24, 0x31, 0xed, 0x48, 0x83, 0xc4, 24, 0x5d, 0x5b, 0xc3];
        let expected = [
            sized(0, 0),
            sized(8, 0),
            sized(16, 2),
            sized(40, 2),
            sized(40, 2),
            sized(16, 2),
            sized(8, 0),
            sized(0, 0),
        ];
        assert_eq!(traced(&code).unwrap(), expected);
    }

    /// Zeroing rbp makes a root only in a thread that `clone` has just started.
    #[test]
    fn a_root_needs_more_than_a_zeroed_frame_pointer() {
        // mov [rsp-8], rbp; xor ebp, ebp; mov rbp, [rsp-8]; ret
        let code = [0x48, 0x89, 0x6c, 0x24, 0xf8, 0x31, 0xed, 0x48, 0x8b, 0x6c, 0x24, 0xf8, 0xc3];
        let expected = [sized(0, 0), sized(0, 0), FrameShape::Unknown, FrameShape::Unknown];
        assert_eq!(traced(&code).unwrap(), expected);
        // syscall; xor ebp, ebp; call rax; syscall
        let code = [0x0f, 0x05, 0x31, 0xed, 0xff, 0xd0, 0x0f, 0x05];
        assert_eq!(
            traced(&code).unwrap(),
            [sized(0, 0), sized(0, 0), FrameShape::Root, FrameShape::Root]
        );
    }

    /// A reading that does not add up is thrown away whole.
    #[test]
    fn an_unbalanced_function_has_no_shapes() {
        assert_eq!(traced(&[0x53, 0xc3]), None);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Any bytes are traced once each at most, from an entry with no frame.
        #[test]
        fn any_code_is_traced_in_bounds(code in prop::collection::vec(any::<u8>(), 1..200)) {
            if let Some(shapes) = traced(&code) {
                prop_assert!(shapes.len() <= code.len());
                prop_assert_eq!(shapes[0], sized(0, 0));
            }
        }
    }
}
