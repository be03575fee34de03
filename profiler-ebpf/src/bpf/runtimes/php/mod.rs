//! PHP's frames: the chain of `zend_execute_data`, with names that are copied at the sample.

use profiler_common::php::Layout;
use profiler_common::script::tag;
use profiler_common::walk_end;

use super::objects::{copy_start, member, read_struct};
use super::script::{self, Text};
use crate::bpf::arch::PHP_INSTRUCTION;
use crate::bpf::memory::{opaque, user};
use crate::bpf::record::Record;

const FRAMES_IN_A_TURN: usize = 16;
/// `Walk::end` while there is more.
const GOING_ON: u64 = 0x100;

/// Words of a `zend_execute_data`.
mod frame {
    pub const INSTRUCTION: usize = 0;
    pub const FUNCTION: usize = 3;
    pub const CALL_INFO: usize = 5;
    pub const PREVIOUS: usize = 6;
    pub const IS_TOP: u64 = 1 << 17;
}

/// Offsets in a `zend_function`, and its kinds.
mod function {
    pub const NAME: u64 = 8;
    pub const CLASS: u64 = 16;
    pub const INTERNAL: u8 = 1;
    pub const USER: u8 = 2;
    pub const EVAL: u8 = 4;
}

const CLASS_NAME: u64 = 8;
const INSTRUCTION_BYTES: u64 = 32;
const INSTRUCTION_LINE: u64 = 24;

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
struct Walk {
    end: u64,
    frame: u64,
    /// The evaluator has the innermost frame's instruction in a register, and stores it only at times.
    newest_instruction: u64,
    /// Those that were sent last.
    file: u64,
    class: u64,
    function: [u8; 256],
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 {
        let current = record.work.attachment.base + offset(&layout(record).current_frame);
        let newest = PHP_INSTRUCTION.map_or(0, |word| record.header.registers[word]);
        let walk = walk(record);
        (walk.frame, walk.newest_instruction) = (user(current), newest);
        (walk.file, walk.class) = (opaque(&0), opaque(&0));
    }
    for _ in 0..FRAMES_IN_A_TURN {
        // Whatever fails to be read leaves this as the result.
        walk(record).end = walk_end::BROKEN.into();
        if step(record).is_none() {
            break;
        }
        walk(record).end = GOING_ON;
    }
    Some(opaque(&walk(record).end)).filter(|&end| end != GOING_ON).map(|end| end as u16)
}

#[inline(always)]
fn step(record: &mut Record) -> Option<()> {
    let address = opaque(&walk(record).frame);
    if address == 0 {
        return stop_at_root(record);
    }
    read_struct(&mut walk(record).function, address, 8 * (frame::PREVIOUS as u64 + 1))?;
    let word = |record: &mut Record, word: usize| fetched::<u64>(record, 8 * word as u64);
    let (function, stored) = (word(record, frame::FUNCTION), word(record, frame::INSTRUCTION));
    let is_top = word(record, frame::CALL_INFO) & frame::IS_TOP != 0;
    walk(record).frame = word(record, frame::PREVIOUS);
    // A placeholder, as under a generator that another yields from.
    if function == 0 {
        return Some(());
    }
    // An internal function is smaller, and may end its page.
    let (size, into) = (offset(&layout(record).first_line) + 4, walk(record).function.as_mut_ptr());
    let copied = copy_start::<256>(into, function, function::CLASS + 8, size)?;
    let (kind, name): (u8, u64) = (fetched(record, 0), fetched(record, function::NAME));
    let (mut tags, mut lines) = (0, [0; 2]);
    match kind {
        // A fiber begins here. The frames beyond are on another native stack.
        function::INTERNAL if name == 0 => return stop_at_root(record),
        function::INTERNAL => {}
        function::USER | function::EVAL => {
            if copied < size {
                read_struct(&mut walk(record).function, function, size)?;
            }
            lines = add_source(record, stored)?;
            tags = tag::HAS_FILE | if is_top { tag::ENTRY } else { 0 };
        }
        _ => return None,
    }
    walk(record).newest_instruction = 0;
    let class: u64 = fetched(record, function::CLASS);
    if name != 0 && class != 0 {
        tags |= tag::HAS_OWNER;
        if class != opaque(&walk(record).class) {
            walk(record).class = class;
            add(record, (tag::OWNER, [0; 2]), user(class + CLASS_NAME))?;
        }
    }
    // Code at a file's top level has no name, and any object will do for none.
    let string = if name == 0 { function } else { name };
    script::add(record, (tags, lines), string, |words| match name {
        0 => Some(Text { address: string, bytes: 0 }),
        _ => contents(string, words),
    })
}

/// Returns the current line and the first.
#[inline(always)]
fn add_source(record: &mut Record, stored: u64) -> Option<[u32; 2]> {
    let file: u64 = fetched(record, offset(&layout(record).file));
    if file != opaque(&walk(record).file) {
        walk(record).file = file;
        add(record, (tag::FILE, [0; 2]), file)?;
    }
    let first: u64 = fetched(record, offset(&layout(record).instructions));
    let count: u32 = fetched(record, offset(&layout(record).instruction_count));
    // One that is not at the start of an instruction becomes huge.
    let is_inside =
        |at: u64| at.wrapping_sub(first).rotate_right(INSTRUCTION_BYTES.ilog2()) < u64::from(count);
    let newest = opaque(&walk(record).newest_instruction);
    let instruction = if is_inside(newest) { newest } else { stored };
    let line = if is_inside(instruction) { user(instruction + INSTRUCTION_LINE) } else { 0 };
    Some([line, fetched(record, offset(&layout(record).first_line))])
}

#[inline(always)]
fn add(record: &mut Record, item: (u16, [u32; 2]), string: u64) -> Option<()> {
    script::add(record, item, string, |words| contents(string, words))
}

/// Of a `zend_string`.
#[inline(always)]
fn contents(string: u64, &[counts, _, bytes, _]: &[u64; 4]) -> Option<Text> {
    const STRING: u64 = 6;
    (counts >> 32 & 0xf == STRING).then_some(Text { address: string + 24, bytes })
}

#[inline(always)]
fn stop_at_root(record: &mut Record) -> Option<()> {
    walk(record).end = walk_end::ROOT.into();
    None
}

#[inline(always)]
fn walk(record: &mut Record) -> &mut Walk {
    const { assert!(size_of::<Walk>() <= size_of::<[u64; 48]>()) };
    // SAFETY: it fits, and any bytes are a valid `Walk`.
    unsafe { &mut *record.work.scratch.as_mut_ptr().cast() }
}

#[inline(always)]
fn layout(record: &Record) -> &'static Layout {
    // SAFETY: it fits, any bytes are valid, and records are never freed.
    unsafe { &*record.work.attachment.settings.as_ptr().cast() }
}

#[inline(always)]
fn offset(member: &u16) -> u64 {
    opaque(member).into()
}

#[inline(always)]
fn fetched<T: Copy>(record: &mut Record, offset: u64) -> T {
    member(walk(record).function.as_ptr(), offset)
}
