//! PHP's frames: the chain of `zend_execute_data`, with names that are copied at the sample.

pub mod abi;

use abi::Layout;
use bytemuck::{Pod, Zeroable};

use super::memory::{Fetched, member};
use super::script::{Text, tag};
use super::{Record, UserMemory, Walker, opaque};
use crate::abi::walk_end;

const FRAMES_IN_A_TURN: usize = 16;
/// `Walk::end` while there is more.
const GOING_ON: u64 = 0x100;

/// Offsets in a `zend_execute_data`.
mod frame {
    pub const INSTRUCTION: u64 = 0;
    pub const FUNCTION: u64 = 24;
    pub const CALL_INFO: u64 = 40;
    pub const PREVIOUS: u64 = 48;
    pub const IS_TOP: u64 = 1 << 17;
}

/// Offsets in a `zend_function`, and its kinds.
mod function {
    pub const KIND: u64 = 0;
    pub const NAME: u64 = 8;
    pub const CLASS: u64 = 16;
    pub const INTERNAL: u8 = 1;
    pub const USER: u8 = 2;
    pub const EVAL: u8 = 4;
}

const CLASS_NAME: u64 = 8;
const INSTRUCTION_BYTES: u64 = 32;
const INSTRUCTION_LINE: u64 = 24;
/// The word of x86-64's `pt_regs` in which the evaluator has its current instruction.
const R15: usize = 0;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Walk {
    end: u64,
    frame: u64,
    /// The evaluator has the innermost frame's instruction in a register, and stores it only at times.
    newest_instruction: u64,
    /// The file and the class that were sent last.
    file: u64,
    class: u64,
    fetched: Fetched,
}

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut php = record.walker::<M, Layout, Walk>(memory)?;
    if php.turns() == 0 {
        php.state.frame = memory.at(php.base(), php.settings.current_frame);
        php.state.newest_instruction = php.sample.thread.registers[R15];
        (php.state.file, php.state.class) = (opaque(&0), opaque(&0));
    }
    for _ in 0..FRAMES_IN_A_TURN {
        // Whatever fails to be read leaves this as the result.
        php.state.end = walk_end::BROKEN;
        if php.step().is_none() {
            break;
        }
        php.state.end = GOING_ON;
    }
    Some(opaque(&php.state.end)).filter(|&end| end != GOING_ON)
}

impl<M: UserMemory> Walker<'_, M, Layout, Walk> {
    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        let address = opaque(&self.state.frame);
        if address == 0 {
            return self.stop_at_root();
        }
        self.memory.fetch(&mut self.state.fetched, address, frame::PREVIOUS + 8)?;
        let (function, stored): (u64, u64) =
            (self.fetched(frame::FUNCTION), self.fetched(frame::INSTRUCTION));
        let is_top = self.fetched::<u64>(frame::CALL_INFO) & frame::IS_TOP != 0;
        self.state.frame = self.fetched(frame::PREVIOUS);
        // A placeholder, as under a generator that another yields from.
        if function == 0 {
            return Some(());
        }
        // An internal function is smaller, and may end its page.
        let (size, into) =
            (u64::from(opaque(&self.settings.first_line)) + 4, &mut self.state.fetched);
        let copied = self.memory.copy_start(into, function, function::CLASS + 8, size)?;
        let (kind, name): (u8, u64) = (self.fetched(function::KIND), self.fetched(function::NAME));
        let (mut tags, mut lines) = (0, [0; 2]);
        match kind {
            // A fiber begins here. The frames beyond are on another native stack.
            function::INTERNAL if name == 0 => return self.stop_at_root(),
            function::INTERNAL => {}
            function::USER | function::EVAL => {
                if copied < size {
                    self.memory.fetch(&mut self.state.fetched, function, size)?;
                }
                lines = self.add_source(stored)?;
                tags = tag::HAS_FILE | if is_top { tag::ENTRY } else { 0 };
            }
            _ => return None,
        }
        self.state.newest_instruction = 0;
        let class: u64 = self.fetched(function::CLASS);
        if name != 0 && class != 0 {
            tags |= tag::HAS_OWNER;
            if class != opaque(&self.state.class) {
                self.state.class = class;
                self.add_string(tag::OWNER, self.memory.at(class, CLASS_NAME))?;
            }
        }
        // Code at a file's top level has no name, and any object will do for none.
        let string = if name == 0 { function } else { name };
        self.add_item(tags, lines, string, |words| match name {
            0 => Some(Text { address: string, bytes: 0 }),
            _ => contents(string, words),
        })
    }

    /// Returns the current line and the first.
    #[inline(always)]
    fn add_source(&mut self, stored: u64) -> Option<[u32; 2]> {
        let file: u64 = self.fetched(opaque(&self.settings.file));
        if file != opaque(&self.state.file) {
            self.state.file = file;
            self.add_string(tag::FILE, file)?;
        }
        let first: u64 = self.fetched(opaque(&self.settings.instructions));
        let count: u32 = self.fetched(opaque(&self.settings.instruction_count));
        // An address that is not at the start of an instruction becomes huge.
        let is_inside = |at: u64| {
            at.wrapping_sub(first).rotate_right(INSTRUCTION_BYTES.ilog2()) < u64::from(count)
        };
        let newest = opaque(&self.state.newest_instruction);
        let at = if is_inside(newest) { newest } else { stored };
        let line = if is_inside(at) { self.memory.at(at, INSTRUCTION_LINE) } else { 0 };
        Some([line, self.fetched(opaque(&self.settings.first_line))])
    }

    #[inline(always)]
    fn add_string(&mut self, tags: u16, string: u64) -> Option<()> {
        self.add_item(tags, [0; 2], string, |words| contents(string, words))
    }

    #[inline(always)]
    fn stop_at_root(&mut self) -> Option<()> {
        self.state.end = walk_end::ROOT;
        None
    }

    #[inline(always)]
    fn fetched<T: Pod>(&self, offset: impl Into<u64>) -> T {
        member(&self.state.fetched, offset)
    }
}

/// The text of a `zend_string`.
#[inline(always)]
fn contents(string: u64, &[counts, _, bytes, _]: &[u64; 4]) -> Option<Text> {
    const STRING: u64 = 6;
    (counts >> 32 & 0xf == STRING).then_some(Text { address: string.wrapping_add(24), bytes })
}
