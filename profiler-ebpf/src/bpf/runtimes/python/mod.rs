//! CPython's frames, copied at the sample with their names and line tables.
//!
//! Nothing is remembered about a code object, so none can be taken for an earlier one at its
//! address, and the process need not outlive the sample.

mod frames;
mod threads;

use profiler_common::python::{FIRST_WITH_ANCHORS, Field};
use profiler_common::walk_end;

use super::super::memory::{opaque, user};
use super::super::record::Record;
use super::objects::{member, read_struct, table_entry};

/// Links that are followed in one turn.
const LINKS: usize = 128;
/// The lowest `owner` of the frame that the interpreter links in when it is called.
const ENTRY_FRAME: u8 = 3;

/// What [`Walk::node`] is. Past these, the value is one of [`walk_end`].
mod stage {
    /// A thread state that may be this thread's.
    pub const SEARCH: u64 = 0x100;
    /// The next frame to copy.
    pub const COPY: u64 = 0x101;
    /// A frame past the limit, on the way to the anchor of those that were copied.
    pub const SKIP: u64 = 0x102;
}

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
struct Walk {
    stage: u64,
    node: u64,
    /// A thread state is this thread's if its word at the offset `key` is one of the `count`
    /// values from `lowest` on.
    key: u64,
    lowest: u64,
    count: u64,
    interpreter: u64,
    /// Not 0 if the process has subinterpreters, so that the search goes on after a thread state.
    has_several: u64,
    /// The state whose frames are being copied, if the search is to go on from it.
    resume_at: u64,
    /// In 3.11: the current `_PyCFrame`, and the frame at which its caller's begin.
    call: u64,
    boundary: u64,
    /// `PyCode_Type`, once a frame has shown it.
    code_type: u64,
    frames: u64,
    /// The start of the struct that was last fetched.
    fetched: [u8; 256],
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 {
        threads::begin(record);
    }
    if matches!(stage_of(record), stage::SEARCH | stage::SKIP) {
        follow_links(record);
    }
    if stage_of(record) == stage::COPY {
        frames::copy_some(record);
    }
    if stage_of(record) == walk_end::ROOT.into() {
        threads::resume(record);
    }
    let end = Some(stage_of(record)).filter(|&stage| stage < stage::SEARCH)? as u16;
    if end == walk_end::BROKEN {
        threads::forget(record);
    }
    Some(end)
}

/// One loop for both lists, since each loop adds to the time that loading takes.
#[inline(always)]
fn follow_links(record: &mut Record) {
    let is_search = stage_of(record) == stage::SEARCH;
    let test = match is_search {
        true => [
            offset(record, Field::ThreadNext),
            walk(record).key,
            u64::MAX,
            walk(record).lowest,
            walk(record).count,
        ],
        false => [
            offset(record, Field::FramePrevious),
            offset(record, Field::FrameOwner),
            0xff,
            ENTRY_FRAME.into(),
            1,
        ],
    };
    // Through memory, or the verifier would check the loop once for each list.
    let scratch = walk(record).fetched.as_mut_ptr().cast::<u64>();
    for (place, word) in test.into_iter().enumerate() {
        // SAFETY: `fetched` has room for these words, and follows words.
        unsafe { scratch.add(place).write_volatile(word) };
    }
    // SAFETY: as above.
    let [link, key, mask, lowest, count] =
        [0, 1, 2, 3, 4].map(|place| move || unsafe { scratch.add(place).read_volatile() });
    for _ in 0..LINKS {
        let node = opaque(&walk(record).node);
        if node == 0 {
            if stage_of(record) == stage::SEARCH && threads::next_interpreter(record) {
                continue;
            }
        } else if (user::<u64>(node + key()) & mask()).wrapping_sub(lowest()) >= count() {
            walk(record).node = user(node + link());
            continue;
        }
        return match stage_of(record) {
            stage::SEARCH => threads::arrive(record),
            _ => frames::end_at_anchor(record),
        };
    }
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
fn stop(record: &mut Record, end: u16) {
    walk(record).stage = end.into();
}

#[inline(always)]
fn offset(record: &Record, field: Field) -> u64 {
    table_entry(record, field as usize)
}

#[inline(always)]
fn has_anchors(record: &Record) -> bool {
    offset(record, Field::Minor) >= FIRST_WITH_ANCHORS.into()
}

#[inline(always)]
fn fetch(record: &mut Record, address: u64, bytes: u64) -> Option<()> {
    read_struct(&mut walk(record).fetched, address, bytes)
}

#[inline(always)]
fn fetched<T: Copy>(record: &mut Record, field: Field) -> T {
    member(walk(record).fetched.as_ptr(), offset(record, field))
}
