//! The idioms of arm64 code, as words. They need no arm64 machine.

use proptest::prelude::*;

use super::prologue::Tracer;
use super::registers::{AT_ENTRY, IP, SP};
use super::{epilogue, stubs};
use crate::arch::{Code, FunctionTracer};
use crate::model::{Claim, ElfAddress, FrameShape, TraceQuery, TracedFrame};

const START: u64 = 0x1_0000;
const SIGN: u32 = 0xd503_233f;
/// `stp x29, x30, [sp, #-32]!`, and its `ldp`.
const PUSH: u32 = 0xa9be_7bfd;
const POP: u32 = 0xa8c2_7bfd;
/// `mov x29, sp`, and the reverse.
const LINK: u32 = 0x9100_03fd;
const UNLINK: u32 = 0x9100_03bf;
/// `sub sp, sp, x0`.
const ALLOCA: u32 = 0xcb20_63ff;
const CALL: u32 = 0x9400_0100;
const RETURN: u32 = 0xd65f_03c0;

fn shapes(words: &[u32]) -> Option<Vec<FrameShape>> {
    let (shapes, _) = Tracer::new().shapes(START, bytemuck::cast_slice(words), true)?;
    Some(shapes.into_iter().map(|(_, shape)| shape).collect())
}

fn traced(words: &[u32], word: u64, is_return_address: bool) -> TracedFrame {
    let address = ElfAddress(START + word * 4);
    let query = TraceQuery { address, is_return_address, claim: Claim::Nothing };
    epilogue::trace(Code { start: START, bytes: bytemuck::cast_slice(words) }, &query).frame
}

/// The caller's address and stack pointer, if register N holds N * 0x100 and each word its address + 1.
fn caller(frame: TracedFrame) -> Option<[u64; 2]> {
    let TracedFrame::Returns(changes) = frame else { return None };
    let value = |register| match changes.iter().find(|(it, _)| *it == register) {
        Some((_, it)) => {
            it.and_then(|it| it.evaluate(u64::from(it.register) << 8, |at| Some(at + 1)))
        }
        None => Some(u64::from(register) << 8),
    };
    Some([value(IP)?, value(SP)?])
}

/// The return address is in x30 before the prologue and after the epilogue, and on the stack between.
#[test]
fn a_frame_is_followed_through() {
    let made = FrameShape::Spilled { words: 4, saved_fp: 4, saved_link: 3 };
    let code = [SIGN, PUSH, LINK, CALL, ALLOCA, UNLINK, POP, RETURN];
    let expected = [AT_ENTRY, AT_ENTRY, made, made, made, FrameShape::Linked, made, AT_ENTRY];
    assert_eq!(shapes(&code).unwrap(), expected);
    assert_eq!(shapes(&[PUSH, RETURN]), None);
}

/// Without a frame pointer, x30 is saved alone: `str x30, [sp, #-16]!`.
#[test]
fn the_link_register_is_saved_alone() {
    let made = FrameShape::Spilled { words: 2, saved_fp: 0, saved_link: 2 };
    let code = [0xf81f_0ffe, CALL, 0xf841_07fe, RETURN];
    assert_eq!(shapes(&code).unwrap(), [AT_ENTRY, made, made, AT_ENTRY]);
}

/// A call that loses the return address makes a root only in a thread that `clone` has just started.
#[test]
fn a_root_needs_a_system_call() {
    assert_eq!(shapes(&[0xd400_0001, CALL, 0xd400_0001]).unwrap()[1..], [FrameShape::Root; 2]);
    assert_eq!(shapes(&[CALL, 0xd400_0001]).unwrap()[1], FrameShape::Unknown);
}

/// From any instruction, the way to the return shows the frame.
#[test]
fn the_way_out_gives_the_caller() {
    let code = [PUSH, LINK, CALL, ALLOCA, UNLINK, POP, RETURN];
    assert_eq!(caller(traced(&code, 0, false)), Some([0x1e00, 0x1f00]));
    assert_eq!(caller(traced(&code, 1, false)), Some([0x1f09, 0x1f20]));
    assert_eq!(caller(traced(&code, 3, true)), Some([0x1d09, 0x1d20]));
    assert_eq!(caller(traced(&code, 6, false)), Some([0x1e00, 0x1f00]));
}

/// What follows a call that never returns is another function, whose frame is not this one's.
#[test]
fn the_next_function_is_no_way_out() {
    assert_eq!(traced(&[PUSH, CALL, PUSH, POP, RETURN], 2, true), TracedFrame::AsDescribed);
}

/// Every instruction of a stub leads to its own slot, with or without `bti`.
#[test]
fn stubs_lead_to_their_slots() {
    // adrp x16, +1 page; ldr x17, [x16, #8 * slot]; add x16, x16, #0; br x17
    let stub = |slot: u32| vec![0xb000_0010, 0xf940_0211 | slot << 10, 0x9100_0210, 0xd61f_0220];
    let guarded = |slot| [vec![0xd503_245f], stub(slot), vec![0xd503_201f]].concat();
    for (words, used) in [([stub(3), stub(4)], 4), ([guarded(3), guarded(4)], 5)] {
        let (length, all) = (words[0].len() as u64, words.concat());
        for (which, word) in (0..2).flat_map(|which| (0..used).map(move |word| (which, word))) {
            let address = START + (which * length + word) * 4;
            let slot = (stubs::FORMAT.slot)(bytemuck::cast_slice(&all), START, address);
            assert_eq!(slot, Some(START + 0x1000 + (3 + which) * 8));
        }
    }
}

proptest! {
    #![proptest_config(crate::model::seeded())]

    /// Any words are traced once each at most, from an entry with no frame.
    #[test]
    fn any_code_is_traced_in_bounds(
        code in prop::collection::vec(prop_oneof![any::<u32>(), prop::sample::select(vec![PUSH, POP, LINK, UNLINK, CALL, RETURN])], 1..50),
    ) {
        if let Some(shapes) = shapes(&code) {
            prop_assert!(shapes.len() <= code.len());
            prop_assert_eq!(shapes[0], AT_ENTRY);
        }
        traced(&code, 1, true);
    }
}
