//! The idioms of hand-written assembly, as bytes.

use proptest::prelude::*;

use super::*;
use crate::model::Formula;

const START: u64 = 0x1000;
const RBX: u8 = 3;
const RBP: u8 = 6;
const RSP: u8 = 7;
const RIP: u8 = 16;

fn ask(code: &[u8], offset: u64, is_return_address: bool, claim: Claim) -> Trace {
    let query = TraceQuery { address: ElfAddress(START + offset), is_return_address, claim };
    trace(Code { start: START, bytes: code }, &query)
}

/// A register of the caller's, with `*` for a load: `r7+8*` is the word at rsp + 8.
fn caller(trace: &Trace, register: u8) -> String {
    let TracedFrame::Returns(changes) = &trace.frame else { return format!("{:?}", trace.frame) };
    let describe = |Formula { register, loads, offsets }| {
        let steps = offsets[..=usize::from(loads)].iter();
        let steps = steps.map(|&it| if it == 0 { String::new() } else { format!("{it:+}") });
        format!("r{register}{}", steps.collect::<Vec<_>>().join("*"))
    };
    let change = changes.iter().find(|(changed, _)| *changed == register);
    change.map_or("kept".into(), |(_, formula)| formula.map_or("lost".into(), describe))
}

fn at(code: &[u8], offset: u64, register: u8) -> String {
    caller(&ask(code, offset, false, Claim::Nothing), register)
}

/// As in GMP and OpenBLAS: registers saved with `mov`, and rbp used for counting.
#[test]
fn registers_saved_by_mov_are_found() {
    let code = [
        0x48, 0x83, 0xec, 0x18, // sub rsp, 24
        0x48, 0x89, 0x6c, 0x24, 0x08, // mov [rsp+8], rbp
        0x31, 0xed, // xor ebp, ebp
        0x48, 0xff, 0xcf, // 11: dec rdi
        0x75, 0xfb, // jnz 11
        0x48, 0x8b, 0x6c, 0x24, 0x08, // mov rbp, [rsp+8]
        0x48, 0x83, 0xc4, 0x18, 0xc3, // add rsp, 24; ret
    ];
    assert_eq!([RIP, RSP, RBP].map(|it| at(&code, 11, it)), ["r7+24*", "r7+32", "r7+8*"]);
    assert_eq!([RIP, RBP, RBX].map(|it| at(&code, 0, it)), ["r7*", "kept", "kept"]);
}

/// As in libjpeg-turbo and x264: the stack is aligned, and the old pointer is kept on it.
#[test]
fn an_aligned_stack_is_followed() {
    let code = [
        0x53, // push rbx
        0x48, 0x89, 0xe0, // mov rax, rsp
        0x48, 0x83, 0xe4, 0xe0, // 4: and rsp, -32
        0x50, // push rax
        0x31, 0xc0, // 9: xor eax, eax
        0x5c, 0x5b, 0xc3, // pop rsp; pop rbx; ret
    ];
    assert_eq!([RIP, RSP, RBX].map(|it| at(&code, 9, it)), ["r7*+8*", "r7*+16", "r7**"]);
    assert_eq!(at(&code, 4, RIP), "r0+8*");
    assert_eq!(at(&code, 1, RIP), "r7+8*");
}

/// An answer reaches as far as nothing that it relies on changes, and no further.
#[test]
fn an_answer_covers_the_instructions_that_change_nothing() {
    // xor eax, eax; xor ebx, ebx; pop rbx; ret
    let trace = ask(&[0x31, 0xc0, 0x31, 0xdb, 0x5b, 0xc3], 0, false, Claim::Nothing);
    assert_eq!(trace.code, ElfAddress(START)..ElfAddress(START + 5));
}

/// What follows a call of `exit` is another function, whose return is not this frame's.
#[test]
fn a_call_that_never_returns_gives_no_answer() {
    // push rax; call 7; ret; 7: the callee
    let calling = |callee: &[u8]| [&[0x50, 0xe8, 1, 0, 0, 0, 0xc3], callee].concat();
    let after_call = |code: &[u8]| caller(&ask(code, 6, true, Claim::Nothing), RIP);
    assert_eq!(after_call(&calling(&[0xeb, 0xfe])), "AsDescribed");
    assert_eq!(after_call(&calling(&[0xff, 0x25, 0, 0, 0, 0])), "AsDescribed");
    assert_eq!(after_call(&calling(&[0xc3])), "r7*");
}

/// An empty unwind entry is believed only of a function that leaves the stack pointer alone.
#[test]
fn an_empty_entry_is_checked() {
    let function = ElfAddress(START)..ElfAddress(START + 4);
    let checked = |code| ask(code, 1, false, Claim::Frameless(function.clone()));
    let frameless = checked(&[0x90, 0x90, 0x90, 0xc3]);
    assert_eq!(frameless, Trace { code: function.clone(), frame: TracedFrame::AsDescribed });
    assert_eq!(caller(&checked(&[0x53, 0x90, 0x5b, 0xc3]), RIP), "r7+8*");
}

/// A fiber's entry is a return address that no call left, from which the thread can only end.
#[test]
fn only_a_planted_exit_is_a_root() {
    // Five bytes of something; xor edi, edi; call exit; and then the last.
    let frame = |before: [u8; 5], last: u8| {
        let code = [&before[..], &[0x31, 0xff, 0xe8, 0, 1, 0, 0, last]].concat();
        ask(&code, 5, true, Claim::FunctionStart).frame
    };
    assert_eq!(frame([0x90; 5], 0xf4), TracedFrame::FiberEntry);
    assert_eq!(frame([0x90; 5], 0xc3), TracedFrame::AsDescribed);
    assert_eq!(frame([0xe8, 0, 1, 0, 0], 0xf4), TracedFrame::AsDescribed);
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// Any bytes get an answer that covers the address and speaks only of real registers.
    #[test]
    fn any_code_is_answered(
        code in prop::collection::vec(prop_oneof![0x48..0x60u8, Just(0xc3), any::<u8>()], 1..200),
        offset in 0..200u64,
        is_return_address: bool,
    ) {
        let trace = ask(&code, offset, is_return_address, Claim::Nothing);
        prop_assert!(trace.code.contains(&ElfAddress(START + offset - u64::from(is_return_address))));
        if let TracedFrame::Returns(changes) = trace.frame {
            prop_assert!(changes.iter().filter_map(|(_, it)| *it).all(|it| it.register < 16));
            prop_assert!(changes.iter().any(|&(register, it)| register == RIP && it.is_some()));
        }
    }
}
