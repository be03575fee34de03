//! Stamps each JavaScript frame with its function's numbers, since the collector may have moved the
//! function by the time user space unwinds the stack.
//!
//! It follows frame pointers through the snapshot. Where a library has put that register to another
//! use, it searches for the next link. A stamp for a word that was no frame does no harm.

mod compilation;

use profiler_common::v8::{
    CODE_BEFORE, SCRIPT_SOURCE, STRING_LENGTH, Settings, Stamp, TAG, script_id,
};
use profiler_common::{RED_ZONE_BYTES, SAMPLE_BODY_BYTES, walk_end};

use super::super::arch;
use super::super::memory::{opaque, user, user_into};
use super::super::record::Record;
use super::objects::{member, read_struct};
use super::{novelty, room};

const STEPS_IN_A_TURN: usize = 40;
const WORDS_IN_A_SEARCH: usize = 8;
/// A chain of this many links is the stack's own, so no search need go back before it.
const TRUE_CHAIN: u64 = 3;

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
struct Walk {
    object: [u8; 256],
    /// The frame to look at, or 0 to search.
    fp: u64,
    address: u64,
    function: u64,
    links: u64,
    /// Where the next search begins, and where the snapshot ends.
    next: u64,
    end: u64,
    /// The last script that was read, with its id, and its map.
    script: u64,
    script_id: u64,
    script_map: u64,
    /// Where the sampled code's header is looked for, and what that said.
    header: u64,
    compilation: u64,
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 {
        begin(record);
    }
    for _ in 0..STEPS_IN_A_TURN {
        if opaque(&walk(record).fp) != 0 {
            follow(record);
        } else if search(record).is_none() {
            return Some(walk_end::ROOT);
        }
    }
    None
}

#[inline(always)]
fn begin(record: &mut Record) {
    let snapshot = record.header.snapshots[0];
    let sp = snapshot.start + RED_ZONE_BYTES;
    (walk(record).next, walk(record).end) = (sp, snapshot.start + snapshot.bytes);
    (walk(record).fp, walk(record).links) = (opaque(&0), opaque(&0));
    (walk(record).script, walk(record).script_map) = (opaque(&0), opaque(&0));
    walk(record).address = arch::instruction_pointer(&record.header.registers);
    let sampled = opaque(&walk(record).address);
    walk(record).compilation = compilation::around(record, sampled).unwrap_or(0).into();
    walk(record).function = arch::v8_callee(&record.header.registers);
    stamp(record);
    if let Some([left, _, _, top, second]) = words(record, sp - 24) {
        let has_pushed_fp = opaque(top) == arch::frame_pointer(&record.header.registers);
        walk(record).address = if has_pushed_fp { opaque(second) } else { opaque(top) };
        walk(record).function = opaque(left);
    }
    stamp(record);
    walk(record).address = arch::instruction_pointer(&record.header.registers);
    walk(record).fp = arch::frame_pointer(&record.header.registers);
}

#[inline(always)]
fn follow(record: &mut Record) -> Option<()> {
    let fp = opaque(&walk(record).fp);
    let Some([function, context, caller, return_address]) = words(record, fp.wrapping_sub(16))
    else {
        walk(record).fp = 0;
        return None;
    };
    // Any other kind of frame has a small even number in place of a context.
    if opaque(function) & opaque(context) & TAG != 0 {
        walk(record).function = opaque(function);
        stamp(record);
    }
    let (fp, caller) = (opaque(&walk(record).fp), opaque(caller));
    walk(record).links += 1;
    if opaque(&walk(record).links) >= TRUE_CHAIN {
        walk(record).next = fp + 16;
    }
    (walk(record).fp, walk(record).address) =
        (if caller > fp { caller } else { 0 }, opaque(return_address));
    Some(())
}

/// Looks for a word that points further up the stack. `None` at the end of the snapshot.
#[inline(always)]
fn search(record: &mut Record) -> Option<()> {
    let next = opaque(&walk(record).next);
    let words = words::<WORDS_IN_A_SEARCH>(record, next)?;
    let above = opaque(&walk(record).end) - next;
    for (index, word) in (0..).zip(words) {
        if opaque(word).wrapping_sub(next) < above {
            (walk(record).fp, walk(record).links) = (next + index * 8, 0);
            walk(record).next = next + index * 8 + 8;
            return Some(());
        }
    }
    walk(record).next = next + WORDS_IN_A_SEARCH as u64 * 8;
    Some(())
}

#[inline(always)]
fn stamp(record: &mut Record) -> Option<()> {
    // SAFETY: there is room, and the processor needs no alignment.
    let stamp = unsafe { &mut *room::<{ size_of::<Stamp>() }>(record)?.cast::<Stamp>() };
    record.header.runtime.bytes += size_of::<Stamp>() as u32;
    (stamp.fp, stamp.address, stamp.script) = (walk(record).fp, walk(record).address, 0);
    let is_sampled = stamp.address == arch::instruction_pointer(&record.header.registers);
    stamp.compilation = opaque(&walk(record).compilation) as u32 * u32::from(is_sampled);
    user_into(&mut stamp.code, stamp.address.wrapping_sub(CODE_BEFORE));
    let function = Some(opaque(&walk(record).function)).filter(|it| it & TAG != 0)?;

    // No type is checked on the way: while the collector moves an object, the old copy has lost
    // its map and nothing else.
    let shared: u64 = user(function - TAG + u64::from(settings(record).function_shared));
    let script = read_shared(record, Some(shared).filter(|it| it & TAG != 0)?)?;
    stamp.literal = member(walk(record).object.as_ptr(), settings(record).shared_literal.into());
    if script != opaque(&walk(record).script) {
        read_script(record, script)?;
    }
    (stamp.script, stamp.script_id) = (opaque(&walk(record).script), walk(record).script_id);
    // Each worker thread numbers its own scripts, and most optimised code comes at a new address.
    let function = stamp.script_id ^ u64::from(stamp.literal ^ stamp.compilation << 12) << 20;
    let place = stamp.address >> 10 ^ u64::from(record.header.tid) << 40;
    novelty::meet(record, function.rotate_left(7) ^ place)
}

/// Returns its script.
#[inline(always)]
fn read_shared(record: &mut Record, shared: u64) -> Option<u64> {
    let bytes = u64::from(settings(record).shared_literal) + 4;
    read_struct(&mut walk(record).object, shared - TAG, bytes)?;
    let script: u64 = member(walk(record).object.as_ptr(), settings(record).shared_script.into());
    (script & TAG != 0).then_some(script)
}

#[inline(always)]
fn read_script(record: &mut Record, script: u64) -> Option<()> {
    let bytes = u64::from(settings(record).script_id) + 8;
    read_struct(&mut walk(record).object, script - TAG, bytes)?;
    let map: u64 = member(walk(record).object.as_ptr(), 0);
    // An even word is the address that the collector has moved it to.
    if map != opaque(&walk(record).script_map) && map & TAG != 0 {
        let kind: u16 = user(map - TAG + u64::from(settings(record).map_type));
        if u32::from(kind) != settings(record).script_type {
            return None;
        }
        walk(record).script_map = map;
    }
    let source: u64 = member(walk(record).object.as_ptr(), SCRIPT_SOURCE);
    let length = user(source - TAG + STRING_LENGTH);
    let number: u64 = member(walk(record).object.as_ptr(), settings(record).script_id.into());
    (walk(record).script, walk(record).script_id) =
        (script, script_id((number >> 32) as u32, length));
    Some(())
}

/// The snapshot's copy of the words at an address.
#[inline(always)]
fn words<const N: usize>(record: &Record, address: u64) -> Option<&'static [u64; N]> {
    let snapshot = &record.header.snapshots[0];
    let offset = address.wrapping_sub(opaque(&snapshot.start));
    if offset >= 1 << 32 || offset + N as u64 * 8 > opaque(&snapshot.bytes) {
        return None;
    }
    let at = opaque(&(super::snapshot_offset(record) + offset)) as usize;
    // SAFETY: they are in the body, which lives in a map. The processor needs no alignment.
    (at <= SAMPLE_BODY_BYTES - N * 8).then(|| unsafe { &*record.body.as_ptr().byte_add(at).cast() })
}

#[inline(always)]
fn settings(record: &Record) -> &Settings {
    // SAFETY: it fits, and any bytes are valid `Settings`.
    unsafe { &*record.work.attachment.settings.as_ptr().cast() }
}

#[inline(always)]
fn walk(record: &mut Record) -> &mut Walk {
    const { assert!(size_of::<Walk>() <= size_of::<[u64; 48]>()) };
    // SAFETY: it fits, and any bytes are a valid `Walk`.
    unsafe { &mut *record.work.scratch.as_mut_ptr().cast() }
}
