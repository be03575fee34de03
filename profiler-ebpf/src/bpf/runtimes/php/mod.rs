//! PHP's frames: the chain of `zend_execute_data`, with names that are copied at the sample.

use aya_ebpf::macros::perf_event;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::php::Layout;
use profiler_common::script::tag;
use profiler_common::walk_end;

use super::objects::{member, read_struct};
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

#[perf_event]
pub fn nsprof_php(context: PerfEventContext) -> u32 {
    super::take_turn(&context, |record| {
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
    });
    0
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
    read_struct(&mut walk(record).function, function, function::CLASS + 8)?;
    let (kind, name): (u8, u64) = (fetched(record, 0), fetched(record, function::NAME));
    let (mut tags, mut lines) = (0, [0; 2]);
    match kind {
        // A fiber begins here. The frames beyond are on another native stack.
        function::INTERNAL if name == 0 => return stop_at_root(record),
        function::INTERNAL => {}
        function::USER | function::EVAL => {
            lines = add_source(record, function, stored)?;
            tags = tag::HAS_FILE | if is_top { tag::ENTRY } else { 0 };
        }
        _ => return None,
    }
    walk(record).newest_instruction = 0;
    let class: u64 = fetched(record, function::CLASS);
    if name == 0 {
        return script::add(record, tags, Text { address, bytes: 0 }, lines);
    }
    if class != 0 {
        tags |= tag::HAS_OWNER;
        if class != opaque(&walk(record).class) {
            walk(record).class = class;
            script::add(record, tag::OWNER, text(user(class + CLASS_NAME))?, [0; 2])?;
        }
    }
    script::add(record, tags, text(name)?, lines)
}

/// Returns the current line and the first.
#[inline(always)]
fn add_source(record: &mut Record, function: u64, stored: u64) -> Option<[u32; 2]> {
    let size = offset(&layout(record).first_line) + 4;
    read_struct(&mut walk(record).function, function, size)?;
    let file: u64 = fetched(record, offset(&layout(record).file));
    if file != opaque(&walk(record).file) {
        walk(record).file = file;
        script::add(record, tag::FILE, text(file)?, [0; 2])?;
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

/// Of a `zend_string`.
#[inline(always)]
fn text(string: u64) -> Option<Text> {
    const STRING: u64 = 6;
    let [counts, _, bytes]: [u64; 3] = user(string);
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
