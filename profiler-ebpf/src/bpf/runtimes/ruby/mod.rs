//! Ruby's frames: the thread's array of control frames, with names that are copied at the sample.

mod classes;
mod context;
mod lines;
mod values;

use profiler_common::ruby::{Layout, Settings};
use profiler_common::script::tag;
use profiler_common::walk_end;

use super::objects::{member, read_struct};
use crate::bpf::memory::{opaque, user};
use crate::bpf::record::Record;

/// Most frames take one.
const STEPS_IN_A_TURN: usize = 16;

/// What a step does next. Past these, the value is one of [`walk_end`].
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

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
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
    fetched: [u8; 256],
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 || stage_of(record) == stage::SEARCH {
        context::search(record);
    }
    if stage_of(record) > stage::SEARCH {
        for _ in 0..STEPS_IN_A_TURN {
            if step(record).is_none() {
                break;
            }
        }
    }
    Some(stage_of(record)).filter(|&stage| stage < stage::SEARCH).map(|end| end as u16)
}

#[inline(always)]
fn step(record: &mut Record) -> Option<()> {
    take_stage(record, stage::FRAME, read_frame)?;
    take_stage(record, stage::SCOPE, classes::find_method)?;
    take_stage(record, stage::VARIABLES, classes::search_variables)?;
    take_stage(record, stage::WRITE, write_frame)
}

/// `work` returns the next stage.
#[inline(always)]
fn take_stage(record: &mut Record, stage: u64, work: fn(&mut Record) -> Option<u64>) -> Option<()> {
    if stage_of(record) == stage {
        walk(record).stage = work(record).unwrap_or(walk_end::BROKEN.into());
    }
    (stage_of(record) >= stage::SEARCH).then_some(())
}

#[inline(always)]
fn read_frame(record: &mut Record) -> Option<u64> {
    let frame = opaque(&walk(record).frame);
    if frame >= opaque(&walk(record).bottom) {
        return Some(walk_end::ROOT.into());
    }
    walk(record).frame = frame + offset(&layout(record).frame_size);
    let [instruction, _, code, _, scope]: [u64; 5] = user(frame);
    let flags = classes::enter_scope(record, scope)?;
    walk(record).name = 0;
    (walk(record).tags, walk(record).lines) = (0, opaque(&[0; 2]));
    match flags & flag::KIND {
        flag::C_METHOD => Some(stage::SCOPE),
        flag::C_BLOCK | flag::DUMMY => Some(stage::FRAME),
        // It stands for an extension that is being loaded.
        flag::TOP if instruction == 0 => Some(stage::FRAME),
        _ => {
            let entry = if flags & flag::FINISH != 0 { tag::ENTRY } else { 0 };
            walk(record).tags = (tag::HAS_FILE | entry).into();
            read_code(record, code, instruction).map(|()| stage::SCOPE)
        }
    }
}

#[inline(always)]
fn read_code(record: &mut Record, code: u64, instruction: u64) -> Option<()> {
    let [flags, _, body]: [u64; 3] = user(code);
    values::is_internal(flags, values::CODE).then_some(())?;
    let (location, table) = (offset(&layout(record).location), offset(&layout(record).line_table));
    read_struct(&mut walk(record).fetched, body, table + lines::TABLE_BYTES)?;
    walk(record).name = fetched(record, location + 16);
    let shift = offset(&layout(record).first_line_shift) & 1;
    walk(record).lines[1] = fetched::<u32>(record, location + 24) >> shift;
    walk(record).lines[0] = lines::line_at(record, instruction).unwrap_or(0);
    let path: u64 = fetched(record, location);
    if path != opaque(&walk(record).path) {
        walk(record).path = path;
        values::add_string(record, (tag::FILE, [0; 2]), values::real_path(path))?;
    }
    Some(())
}

#[inline(always)]
fn write_frame(record: &mut Record) -> Option<u64> {
    classes::add_owner(record);
    let name = opaque(&walk(record).name);
    let tags = opaque(&walk(record).tags) | opaque(&walk(record).owner_tags);
    let lines = opaque(&walk(record).lines);
    values::add_string(record, (tags as u16, lines), name).map(|()| stage::FRAME)
}

#[inline(always)]
fn walk(record: &mut Record) -> &mut Walk {
    const { assert!(size_of::<Walk>() <= size_of::<[u64; 48]>()) };
    // SAFETY: it fits, and any bytes are a valid `Walk`.
    unsafe { &mut *record.work.scratch.as_mut_ptr().cast() }
}

#[inline(always)]
fn stage_of(record: &mut Record) -> u64 {
    opaque(&walk(record).stage)
}

#[inline(always)]
fn settings(record: &Record) -> &'static Settings {
    // SAFETY: it fits, any bytes are valid, and records are never freed.
    unsafe { &*record.work.attachment.settings.as_ptr().cast() }
}

#[inline(always)]
fn layout(record: &Record) -> &'static Layout {
    &settings(record).layout
}

#[inline(always)]
fn offset(member: &u16) -> u64 {
    opaque(member).into()
}

#[inline(always)]
fn fetched<T: Copy>(record: &mut Record, offset: u64) -> T {
    member(walk(record).fetched.as_ptr(), offset)
}
