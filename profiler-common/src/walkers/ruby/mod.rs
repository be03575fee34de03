//! Ruby's frames: the thread's array of control frames, with names that are copied at the sample.

pub mod abi;
mod classes;
mod context;
mod lines;
mod values;

use abi::{Layout, Settings};
use bytemuck::{Pod, Zeroable};

use super::memory::{Fetched, member};
use super::script::{Text, tag};
use super::{Record, UserMemory, Walker, opaque};
use crate::abi::walk_end;

/// Most frames take one step.
const STEPS_IN_A_TURN: usize = 16;

/// What a step does next. Below these, the value is one of [`walk_end`].
mod stage {
    /// Looks for the thread's execution context.
    pub const SEARCH: u64 = 0x100;
    pub const FRAME: u64 = 0x101;
    /// Goes out from a block to its method, for the class.
    pub const SCOPE: u64 = 0x102;
    /// Goes through a class's variables or its shapes, for the one that is its name.
    pub const VARIABLES: u64 = 0x103;
    pub const WRITE: u64 = 0x104;
}

/// The first word of an environment.
mod flag {
    pub const LOCAL: u64 = 0x2;
    pub const FINISH: u64 = 0x20;
    pub const KIND: u64 = 0x7fff_0001;
    pub const TOP: u64 = 0x4444_0001;
    pub const C_METHOD: u64 = 0x5555_0001;
    pub const C_BLOCK: u64 = 0x6666_0001;
    pub const DUMMY: u64 = 0x7999_0001;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Walk {
    stage: u64,
    context: u64,
    frame: u64,
    bottom: u64,
    /// These are of the frame at hand. The scope is 0 once its method's entry is found, and a C
    /// method's name is 0 until then.
    scope: u64,
    method: u64,
    name: u64,
    lines: [u32; 2],
    tags: u64,
    shape: u64,
    entry: u64,
    entries_end: u64,
    class_name: u64,
    /// The last file that was sent, and the last method's owner with the tags that it led to.
    path: u64,
    owner: u64,
    owner_tags: u64,
    fetched: Fetched,
}

#[inline(always)]
pub fn turn<M: UserMemory>(record: &mut Record, memory: M) -> Option<u64> {
    let mut ruby = record.walker::<M, Settings, Walk>(memory)?;
    if ruby.turns() == 0 || ruby.stage() == stage::SEARCH {
        ruby.search_context();
    }
    if ruby.stage() > stage::SEARCH {
        for _ in 0..STEPS_IN_A_TURN {
            if ruby.step().is_none() {
                break;
            }
        }
    }
    Some(ruby.stage()).filter(|&stage| stage < stage::SEARCH)
}

impl<'a, M: UserMemory> Walker<'a, M, Settings, Walk> {
    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        self.take_stage(stage::FRAME, Self::read_frame)?;
        self.take_stage(stage::SCOPE, Self::find_method)?;
        self.take_stage(stage::VARIABLES, Self::search_variables)?;
        self.take_stage(stage::WRITE, Self::write_frame)
    }

    /// `work` returns the next stage.
    #[inline(always)]
    fn take_stage(&mut self, stage: u64, work: fn(&mut Self) -> Option<u64>) -> Option<()> {
        if self.stage() == stage {
            self.state.stage = work(self).unwrap_or(walk_end::BROKEN);
        }
        (self.stage() >= stage::SEARCH).then_some(())
    }

    #[inline(always)]
    fn read_frame(&mut self) -> Option<u64> {
        let frame = opaque(&self.state.frame);
        if frame >= opaque(&self.state.bottom) {
            return Some(walk_end::ROOT);
        }
        self.state.frame = frame.wrapping_add(offset(&self.layout().frame_size));
        let [instruction, _, code, _, scope]: [u64; 5] = self.memory.get(frame);
        let flags = self.enter_scope(scope)?;
        self.state.name = 0;
        (self.state.tags, self.state.lines) = (0, opaque(&[0; 2]));
        match flags & flag::KIND {
            flag::C_METHOD => Some(stage::SCOPE),
            flag::C_BLOCK | flag::DUMMY => Some(stage::FRAME),
            // It stands for an extension that is being loaded.
            flag::TOP if instruction == 0 => Some(stage::FRAME),
            _ => {
                let entry = if flags & flag::FINISH != 0 { tag::ENTRY } else { 0 };
                self.state.tags = (tag::HAS_FILE | entry).into();
                self.read_code(code, instruction).map(|()| stage::SCOPE)
            }
        }
    }

    #[inline(always)]
    fn read_code(&mut self, code: u64, instruction: u64) -> Option<()> {
        let [flags, _, body]: [u64; 3] = self.memory.get(code);
        values::is_internal(flags, values::CODE).then_some(())?;
        let (location, table) =
            (offset(&self.layout().location), offset(&self.layout().line_table));
        self.memory.fetch(&mut self.state.fetched, body, table + lines::TABLE_BYTES)?;
        self.state.name = self.fetched(location + 16);
        let shift = offset(&self.layout().first_line_shift) & 1;
        self.state.lines[1] = self.fetched::<u32>(location + 24) >> shift;
        self.state.lines[0] = self.line_at(instruction).unwrap_or(0);
        let path: u64 = self.fetched(location);
        if path != opaque(&self.state.path) {
            self.state.path = path;
            self.add_string(tag::FILE, [0; 2], self.real_path(path))?;
        }
        Some(())
    }

    #[inline(always)]
    fn write_frame(&mut self) -> Option<u64> {
        self.add_owner();
        let Walk { name, tags, owner_tags, lines, .. } = &*self.state;
        let tags = opaque(tags) | opaque(owner_tags);
        self.add_string(tags as u16, opaque(lines), opaque(name)).map(|()| stage::FRAME)
    }

    #[inline(always)]
    fn stage(&self) -> u64 {
        opaque(&self.state.stage)
    }

    #[inline(always)]
    fn layout(&self) -> &'a Layout {
        &self.settings.layout
    }

    #[inline(always)]
    fn fetched<T: Pod>(&self, offset: u64) -> T {
        member(&self.state.fetched, offset)
    }
}

#[inline(always)]
fn offset(member: &u16) -> u64 {
    opaque(member).into()
}
