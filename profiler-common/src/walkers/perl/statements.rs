//! A frame's file and lines, which its statements have.

use super::Perl;
use super::abi::threads;
use crate::walkers::script::tag;
use crate::walkers::{UserMemory, opaque};

/// An operation follows the header of its slot in a slab. These offsets are from the slot.
const SLOT_HEADER: u64 = 8;
const SLOT_OFFSET: u64 = 2;
const KIND: u64 = SLOT_HEADER + 32;
const LINE: u64 = SLOT_HEADER + 36;
const FILE: u64 = SLOT_HEADER + 48;
const KIND_BITS: u16 = 0x1ff;
/// The kind of `PL_compiling`, the one statement that stands for whatever is being compiled.
const COMPILING: u16 = 0;

impl<M: UserMemory> Perl<'_, M> {
    /// Sends the frame's file, and notes its lines.
    ///
    /// While a sub is entered or left, or after `goto`, the current statement is another sub's. All
    /// of a sub's operations are in one chain of slabs, so that tells.
    #[inline(always)]
    pub(super) fn add_source(&mut self) {
        let (start, is_sub) = (opaque(&self.state.frame.start), opaque(&self.state.frame.is_sub));
        let kind = self.fetch_operation(start);
        if self.is_statement(kind) || kind == COMPILING {
            self.state.frame.file = self.fetched(FILE);
            self.state.frame.first_line = self.fetched::<u32>(LINE).wrapping_mul(is_sub.into());
        }
        let slab = self.slab(start);
        let statement = opaque(&self.state.statement);
        let kind = self.fetch_operation(statement);
        let is_own = match opaque(&self.state.frame.is_sub) {
            0 => self.is_statement(kind) || (kind | opaque(&self.state.evals)) == COMPILING,
            _ => self.is_statement(kind) && self.slab(statement) == slab,
        };
        if is_own && self.fetched::<u64>(FILE) != 0 {
            (self.state.frame.file, self.state.frame.line) =
                (self.fetched(FILE), self.fetched(LINE));
        }
        if self.add_file().is_some() {
            self.state.frame.tags = opaque(&self.state.frame.tags) | u32::from(tag::HAS_FILE);
        }
    }

    #[inline(always)]
    fn add_file(&mut self) -> Option<()> {
        let file = Some(opaque(&self.state.frame.file)).filter(|&it| it != 0)?;
        if file != opaque(&self.state.file) {
            let has_threads = opaque(&self.settings.threads) != threads::NONE;
            let path = if has_threads { file } else { self.path_in_glob(file) };
            self.add_text(tag::FILE, [0; 2], path)?;
            self.state.file = opaque(&self.state.frame.file);
        }
        Some(())
    }

    /// Returns its kind. What cannot be read is a `COMPILING` without a file or a line.
    #[inline(always)]
    fn fetch_operation(&mut self, operation: u64) -> u16 {
        self.memory.fetch(&mut self.state.fetched, operation.wrapping_sub(SLOT_HEADER), FILE + 8);
        self.fetched::<u16>(KIND) & KIND_BITS
    }

    #[inline(always)]
    fn is_statement(&self, kind: u16) -> bool {
        kind.wrapping_sub(opaque(&self.settings.layout.next_statement)) < 2
    }

    /// The first slab in the chain of the operation that has been fetched.
    #[inline(always)]
    fn slab(&self, operation: u64) -> u64 {
        let distance = SLOT_HEADER + 8 * u64::from(self.fetched::<u16>(SLOT_OFFSET));
        let head = opaque(&self.settings.layout.slab_head).into();
        self.memory.get(operation.wrapping_sub(distance).wrapping_add_signed(head))
    }
}
