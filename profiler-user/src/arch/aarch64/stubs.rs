//! The stubs of a procedure linkage table. They are 16 or 24 bytes long, by the protections asked for.

use super::decode::{Flow, Instruction};
use super::registers::AT_ENTRY;
use crate::arch::{Code, StubFormat};
use crate::model::{FrameShape, Shapes};

/// `stp x16, x30, [sp, #-16]!`, in the stub that binds the others.
const PUSH: u32 = 0xa9bf_7bf0;

pub const FORMAT: StubFormat = StubFormat {
    resolved: object::elf::R_AARCH64_IRELATIVE,
    slot,
    jump: |bytes, start| match Instruction::at(Code { start, bytes }, start)?.flow() {
        Flow::Jump(target) => Some(target),
        _ => None,
    },
};

/// A stub has `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`, after a `bti` at most, and then jumps.
fn slot(bytes: &[u8], start: u64, address: u64) -> Option<u64> {
    let (code, address) = (Code { start, bytes }, address & !3);
    let at = |words: i64| Instruction::at(code, address.checked_add_signed(words * 4)?);
    let earlier = (1..5).map_while(|back| at(-back).filter(|it| it.flow() == Flow::Next));
    let later = at(1).filter(|_| at(0).is_some_and(|it| it.flow() == Flow::Next));
    let page =
        at(0).into_iter().chain(earlier).chain(later).find(|it| it.is(0x9f00_001f, 0x9000_0010))?;
    let load = Instruction::at(code, page.next()).filter(|it| it.is(0xffc0_03ff, 0xf940_0211))?;
    let pages = page.signed(5, 19) << 2 | i64::from(page.bits(29, 2));
    (page.address & !0xfff).checked_add_signed((pages << 12) + i64::from(load.bits(10, 12)) * 8)
}

/// A stub only jumps, but the one that binds the others pushes two words first.
pub fn stub_shapes(_section: &str, bytes: &[u8], start: u64) -> Shapes {
    let (code, end) = (Code { start, bytes }, start.saturating_add(bytes.len() as u64));
    let mut first = (0..2).filter_map(|word| Instruction::at(code, start.checked_add(word * 4)?));
    let Some(push) = first.find(|it| it.word == PUSH) else { return vec![(start..end, AT_ENTRY)] };
    let (pushed, rest) = (push.next(), end.min(start.saturating_add(32)));
    let binding = FrameShape::Spilled { words: 2, saved_fp: 0, saved_link: 0 };
    vec![(start..pushed, AT_ENTRY), (pushed..rest, binding), (rest..end, AT_ENTRY)]
}
