//! Perl's frames: its stacks of contexts, with names that are copied at the sample.
//!
//! A context has the statement that was current when it began, so a frame's own statement comes from
//! the frame that it calls.

pub mod abi;
mod interpreter;
mod names;
mod statements;

use abi::Settings;
use bytemuck::{Pod, Zeroable};
use names::{Label, label};

use super::memory::{Fetched, member};
use super::script::tag;
use super::{Record, UserMemory, Walker, opaque};
use crate::abi::walk_end;

const STEPS_IN_A_TURN: usize = 16;
/// Loops and blocks have contexts too, and a step passes this many of them.
const BLOCKS_IN_A_STEP: usize = 3;
/// `Walk::end` while there is more.
const GOING_ON: u16 = 0x100;

/// Offsets in a `PERL_SI`. Most calls from C begin a new one.
mod stack {
    pub const CONTEXTS: u64 = 8;
    pub const PREVIOUS: u64 = 16;
    pub const TOP: u64 = 32;
    pub const TOP_FRAME: u64 = 40;
    pub const KIND: u64 = 44;
    pub const SORT: u32 = 3;
}

/// Offsets in a `PERL_CONTEXT`, its kinds, and the flags that share their byte.
mod context {
    pub const BYTES: u64 = 104;
    pub const KIND: u64 = 0;
    pub const OLD_STATEMENT: u64 = 16;
    pub const SCOPES: u64 = 40;
    pub const RETURN: u64 = 48;
    pub const REQUIRED_FILE: u64 = 64;
    pub const SUB: u64 = 72;

    pub const KIND_BITS: u8 = 0xf;
    pub const SORT_BLOCK: u8 = 0;
    pub const CALL: u8 = 9;
    pub const FORMAT: u8 = 10;
    pub const EVAL: u8 = 11;
    pub const DEFER: u8 = 13;
    pub const FRAMES: u32 = 1 << SORT_BLOCK | 1 << CALL | 1 << FORMAT | 1 << EVAL | 1 << DEFER;
    pub const IS_MULTICALL: u8 = 0x10;
    /// An eval of a block, or a call of a block in a regular expression.
    pub const IS_BLOCK: u8 = 0x40;
}

const MAY_REST: u16 = tag::ENTRY | tag::MAY_REST;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Walk {
    end: u16,
    /// 1 once an eval or a `require` has been passed, which has the use of `PL_compiling`.
    evals: u16,
    /// The stack at hand, and the one before it.
    kind: u32,
    contexts: u64,
    previous: u64,
    /// How many of its contexts are left, and how many reach up to its newest sub or eval.
    left: u32,
    complete: u32,
    /// The next frame's statement, and the one after.
    statement: u64,
    old_statement: u64,
    /// The file and the package that were sent last.
    file: u64,
    package: u64,
    frame: Frame,
    fetched: Fetched,
}

/// What is known of the frame that is about to be sent.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Frame {
    /// A key, or else the label is its name.
    name: u64,
    label: Label,
    package: u64,
    /// A statement with its file, for when the current one is not its own. A sub's is its first.
    start: u64,
    file: u64,
    line: u32,
    first_line: u32,
    tags: u32,
    is_sub: u16,
    is_eval: u16,
}

type Perl<'a, M> = Walker<'a, M, Settings, Walk>;

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut perl: Perl<M> = record.walker(memory)?;
    if perl.turns() == 0 {
        let Some([statement, stack]) = perl.variables() else { return Some(walk_end::ROOT) };
        let state = &mut *perl.state;
        (state.statement, state.previous) = (memory.get(statement), memory.get(stack));
        (state.left, state.evals) = (opaque(&0), opaque(&0));
        (state.file, state.package) = (opaque(&0), opaque(&0));
        if opaque(&state.previous) == 0 {
            return Some(walk_end::ROOT);
        }
    }
    for _ in 0..STEPS_IN_A_TURN {
        // Whatever fails to be read leaves this as the result.
        perl.state.end = walk_end::BROKEN as u16;
        if perl.step().is_none() {
            break;
        }
        perl.state.end = GOING_ON;
    }
    Some(opaque(&perl.state.end)).filter(|&end| end != GOING_ON).map(u64::from)
}

impl<M: UserMemory> Perl<'_, M> {
    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        if opaque(&self.state.left) == 0 && opaque(&self.state.previous) != 0 {
            self.enter_previous_stack()?;
        }
        self.pass_blocks();
        self.clear_frame();
        if opaque(&self.state.left) != 0 {
            let address = self.state.top();
            self.memory.fetch(&mut self.state.fetched, address, context::SUB + 8)?;
            self.state.left = opaque(&self.state.left).wrapping_sub(1);
            if self.describe_context().is_none() {
                return Some(());
            }
        } else if opaque(&self.state.previous) != 0 {
            return Some(());
        } else {
            self.describe_main();
        }
        self.add_frame()?;
        self.state.statement = opaque(&self.state.old_statement);
        if opaque(&self.state.frame.label[0]) == const { label(abi::MAIN)[0] } {
            self.state.end = walk_end::ROOT as u16;
            return None;
        }
        Some(())
    }

    #[inline(always)]
    fn enter_previous_stack(&mut self) -> Option<()> {
        let address = opaque(&self.state.previous);
        self.memory.fetch(&mut self.state.fetched, address, stack::KIND + 4)?;
        self.state.contexts = self.fetched(stack::CONTEXTS);
        self.state.previous = self.fetched(stack::PREVIOUS);
        self.state.left = self.fetched::<u32>(stack::TOP).wrapping_add(1);
        self.state.complete = self.fetched::<u32>(stack::TOP_FRAME).wrapping_add(1);
        self.state.kind = self.fetched(stack::KIND);
        Some(())
    }

    #[inline(always)]
    fn pass_blocks(&mut self) {
        for _ in 0..BLOCKS_IN_A_STEP {
            if opaque(&self.state.left) == 0 {
                return;
            }
            let kind: u8 = self.memory.get(self.state.top());
            if context::FRAMES >> (kind & context::KIND_BITS) & 1 != 0 {
                return;
            }
            self.state.left = opaque(&self.state.left).wrapping_sub(1);
        }
    }

    #[inline(always)]
    fn clear_frame(&mut self) {
        let frame = &mut self.state.frame;
        (frame.name, frame.package) = (opaque(&0), opaque(&0));
        (frame.start, frame.file) = (opaque(&0), opaque(&0));
        (frame.line, frame.first_line) = (opaque(&0), opaque(&0));
        (frame.is_sub, frame.is_eval) = (opaque(&0), opaque(&0));
    }

    /// Describes the context that has been fetched. `None` if it is no frame.
    #[inline(always)]
    fn describe_context(&mut self) -> Option<()> {
        let flags: u8 = self.fetched(context::KIND);
        self.state.old_statement = self.fetched(context::OLD_STATEMENT);
        match (flags & context::KIND_BITS, flags & context::IS_BLOCK != 0) {
            (context::SORT_BLOCK, _) => {
                (opaque(&self.state.kind) == stack::SORT).then_some(())?;
                self.call_it(const { label("(sort block)") }, MAY_REST);
            }
            (context::DEFER, _) => self.call_it(const { label("(defer block)") }, MAY_REST),
            (context::CALL, true) => {
                self.check_complete()?;
                self.call_it(const { label("(regex block)") }, MAY_REST);
            }
            (context::CALL | context::FORMAT, _) => self.describe_call()?,
            (context::EVAL, false) => self.describe_eval()?,
            _ => return None,
        }
        Some(())
    }

    /// A context that is half pushed or half popped has what an earlier one left in its place.
    #[inline(always)]
    fn check_complete(&mut self) -> Option<()> {
        if opaque(&self.state.left) < opaque(&self.state.complete) {
            return Some(());
        }
        if self.has_begun() {
            self.state.statement = 0;
        }
        None
    }

    #[inline(always)]
    fn has_begun(&self) -> bool {
        opaque(&self.state.statement) != opaque(&self.state.old_statement)
    }

    #[inline(always)]
    fn describe_call(&mut self) -> Option<()> {
        self.check_complete()?;
        let tags = match self.fetched::<u8>(context::KIND) & context::IS_MULTICALL {
            0 if !self.is_called_by_c() => 0,
            0 if self.has_begun() => tag::ENTRY,
            _ => MAY_REST,
        };
        self.call_it(const { label("__ANON__") }, tags);
        self.state.frame.is_sub = 1;
        let described = self.describe_sub(self.fetched(context::SUB));
        // The sub has just been let go, or `sort` compares with one that is written in C.
        if described.is_none() {
            self.state.statement = opaque(&self.state.old_statement);
        }
        described
    }

    #[inline(always)]
    fn describe_eval(&mut self) -> Option<()> {
        self.check_complete()?;
        let tags = if self.is_called_by_c() { MAY_REST } else { 0 };
        match self.fetched::<u64>(context::REQUIRED_FILE) {
            0 => self.call_it(const { label("(eval)") }, tags),
            _ => self.call_it(const { label("(require)") }, tags),
        }
        if !self.has_begun() {
            self.state.statement = 0;
        }
        self.state.frame.is_eval = 1;
        Some(())
    }

    /// The program's outermost block has `PL_compiling` as its old statement, which has the file.
    #[inline(always)]
    fn describe_main(&mut self) {
        self.call_it(const { label(abi::MAIN) }, tag::ENTRY);
        let outermost = opaque(&self.state.contexts);
        self.state.frame.start = self.memory.at(outermost, context::OLD_STATEMENT);
    }

    /// What C calls has no operation to return to. Nor has the last call in a block that C runs, but
    /// C would have opened a scope between the two.
    #[inline(always)]
    fn is_called_by_c(&self) -> bool {
        if self.fetched::<u64>(context::RETURN) != 0 {
            return false;
        }
        if opaque(&self.state.left) == 0 {
            return true;
        }
        let below = self.state.top();
        let (flags, scopes): (u8, u32) =
            (self.memory.get(below), self.memory.at(below, context::SCOPES));
        let opened = self.fetched::<u32>(context::SCOPES).wrapping_sub(scopes);
        match (flags & context::KIND_BITS, flags & context::IS_BLOCK != 0) {
            (context::SORT_BLOCK, _) | (context::CALL, true) => opened != 0,
            // It opens one of its own.
            (context::DEFER, _) => opened != 1,
            _ => true,
        }
    }

    #[inline(always)]
    fn call_it(&mut self, [first, second]: Label, tags: u16) {
        let frame = &mut self.state.frame;
        (frame.label[0], frame.label[1], frame.tags) =
            (opaque(&first), opaque(&second), tags.into());
    }

    #[inline(always)]
    fn add_frame(&mut self) -> Option<()> {
        self.add_source();
        self.state.evals = opaque(&self.state.evals) | opaque(&self.state.frame.is_eval);
        self.add_package()?;
        let frame = &self.state.frame;
        let (tags, lines) =
            (opaque(&frame.tags) as u16, [opaque(&frame.line), opaque(&frame.first_line)]);
        match opaque(&frame.name) {
            0 => self.add_label(tags, lines),
            name => self.add_key(tags, lines, name),
        }
    }

    #[inline(always)]
    fn add_package(&mut self) -> Option<()> {
        let package = opaque(&self.state.frame.package);
        if package == 0 {
            return Some(());
        }
        if package != opaque(&self.state.package) {
            match self.package_name(package) {
                0 => return Some(()),
                name => self.add_key(tag::OWNER, [0; 2], name)?,
            }
            self.state.package = opaque(&self.state.frame.package);
        }
        self.state.frame.tags = opaque(&self.state.frame.tags) | u32::from(tag::HAS_OWNER);
        Some(())
    }

    #[inline(always)]
    fn fetched<T: Pod>(&self, offset: u64) -> T {
        member(&self.state.fetched, offset)
    }
}

impl Walk {
    /// The address of the innermost context that is left.
    #[inline(always)]
    fn top(&self) -> u64 {
        let index = u64::from(opaque(&self.left).wrapping_sub(1));
        opaque(&self.contexts).wrapping_add(index * context::BYTES)
    }
}
