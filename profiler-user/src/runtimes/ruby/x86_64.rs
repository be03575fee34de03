//! What Ruby's machine code shows.

use iced_x86::Mnemonic;

use crate::arch::Code;
use crate::model::FrameShape;

/// The variables that the code loads.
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

/// YJIT's code pushes three registers, after the frame pointer if it is asked to keep one. It has
/// fewer on its way in and out, and more around some calls.
pub fn compiled_frames() -> Vec<FrameShape> {
    let sized = |words: u32| FrameShape::Sized { depth: 8 * words, saved_fp: 0 };
    [3].into_iter().chain(0..3).chain(4..16).map(sized).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_found_by_their_target() {
        let bytes = [0xe8, 0xfb, 0x0f, 0, 0, 0xe8, 0xfb, 0x0f, 0, 0, 0xe8, 0xf1, 0x0f, 0, 0, 0xe8];
        assert!(calls_of(Code { start: 0x1000, bytes: &bytes }, 0x2000).eq([0x1000, 0x100a]));
    }
}
