//! The stubs of a procedure linkage table.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use crate::arch::StubFormat;
use crate::model::{FrameShape, limits};

const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const BND: &[u8] = &[0xf2];

pub const FORMAT: StubFormat = StubFormat {
    resolved: object::elf::R_X86_64_IRELATIVE,
    slot,
    jump: |code, address| operand(code, address, &[0xe9]),
};

fn slot(section: &[u8], start: u64, address: u64) -> Option<u64> {
    // Stubs are 16 bytes, or 8 when they are only a jump and a `nop`.
    let size = if section.get(6..8) == Some(&[0x66, 0x90]) { 8 } else { 16 };
    let offset = address.checked_sub(start)? / size * size;
    operand(section.get(usize::try_from(offset).ok()?..)?, start + offset, &[0xff, 0x25])
}

/// The address in a jump with this opcode and a 32-bit displacement, if `all` begins with one.
fn operand(all: &[u8], address: u64, opcode: &[u8]) -> Option<u64> {
    let code = all.strip_prefix(ENDBR64).unwrap_or(all);
    let (displacement, rest) =
        code.strip_prefix(BND).unwrap_or(code).strip_prefix(opcode)?.split_first_chunk()?;
    address
        .checked_add((all.len() - rest.len()) as u64)?
        .checked_add_signed(i32::from_le_bytes(*displacement).into())
}

/// A stub only jumps, but on its first call it pushes a word first.
pub fn stub_shapes(section: &str, code: &[u8], start: u64) -> Vec<(Range<u64>, FrameShape)> {
    let (mut decoder, mut depth) = (Decoder::with_ip(64, code, start, DecoderOptions::NONE), 0);
    let shapes = decoder.iter().take(limits::TRACED_INSTRUCTIONS).map(|instruction| {
        // The first entry is jumped to, with that word already pushed.
        let is_first = section == ".plt" && instruction.ip().wrapping_sub(start) < 16;
        let shape = FrameShape::Sized { depth: depth + if is_first { 8 } else { 0 }, saved_fp: 0 };
        depth = if instruction.mnemonic() == Mnemonic::Push { 8 } else { 0 };
        (instruction.ip()..instruction.next_ip(), shape)
    });
    shapes.collect()
}
