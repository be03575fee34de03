//! Copies the frame chain, from the innermost frame out.
//!
//! Each call of the interpreter links something on its own native stack into the chain: an entry
//! frame, or in 3.11 a `_PyCFrame`. Its address says where among the native frames these belong.
//! Earlier releases link in nothing.

use profiler_common::python::{
    BYTES_WITH_LINES, Field, Item, LINE_TABLE_BYTES, MOST_FRAMES, TEXT_BYTES,
};
use profiler_common::walk_end;

use super::super::objects::{copy_rest, copy_start};
use super::super::room;
use super::{ENTRY_FRAME, Record, fetch, fetched, has_anchors, member, offset, stage, stop, walk};
use crate::bpf::memory::{opaque, user};

const FRAMES_IN_A_TURN: usize = 16;
const LARGEST_FRAME: usize = size_of::<Item>() + 2 * TEXT_BYTES + LINE_TABLE_BYTES;
/// From 3.14 on, a frame's references have tags in their low bits.
const TAGS: u64 = 3;
/// No entry of a line table is longer than this, and each covers at least one instruction.
const LINE_ENTRY_BYTES: u64 = 16;
/// With its header. A helper's call costs more than reading too much does.
const USUAL_TEXT_BYTES: u64 = 192;
const USUAL_LINE_BYTES: u64 = 2;

#[inline(always)]
pub fn copy_some(record: &mut Record) {
    for _ in 0..FRAMES_IN_A_TURN {
        // Whatever fails to be read leaves this as the result.
        stop(record, walk_end::BROKEN);
        if step(record).is_none() {
            return;
        }
        walk(record).stage = stage::COPY;
    }
}

#[inline(always)]
pub fn enter_call(record: &mut Record, call: u64) {
    let caller: u64 = user(call + offset(record, Field::CallPrevious));
    walk(record).call = call;
    walk(record).boundary = user(caller + offset(record, Field::CallFrame) - 1);
}

/// At the entry frame of the last frames that there was room for.
#[inline(always)]
pub fn end_at_anchor(record: &mut Record) {
    let entry = opaque(&walk(record).node);
    if entry != 0 {
        add_anchor(record, entry);
    }
    stop(record, walk_end::TOO_LONG);
}

/// An anchor if one is next, then a frame.
#[inline(always)]
fn step(record: &mut Record) -> Option<()> {
    if !has_anchors(record) {
        let frame = opaque(&walk(record).node);
        if frame == 0 {
            stop(record, walk_end::ROOT);
            return None;
        }
        fetch(record, frame, offset(record, Field::FrameInstruction) + 8)?;
    } else if is_at_anchor(record)? {
        if offset(record, Field::CallPrevious) != 0 {
            let call = opaque(&walk(record).call);
            add_anchor(record, call)?;
            enter_call(record, user(call + offset(record, Field::CallPrevious)));
        } else {
            let entry = opaque(&walk(record).node);
            add_anchor(record, entry)?;
            walk(record).node = fetched(record, Field::FramePrevious);
        }
        if opaque(&walk(record).node) == 0 {
            stop(record, walk_end::ROOT);
            return None;
        }
        if is_at_anchor(record)? {
            return Some(());
        }
    }
    let has_room = opaque(&walk(record).frames) < MOST_FRAMES.into();
    // An anchor is to fit after it.
    match room::<{ LARGEST_FRAME + size_of::<Item>() }>(record).filter(|_| has_room) {
        Some(into) => return add_frame(record, into),
        // 3.11 knows its anchor already.
        None if offset(record, Field::CallPrevious) != 0 => {
            walk(record).node = opaque(&walk(record).call);
            end_at_anchor(record);
        }
        None if has_anchors(record) => walk(record).stage = stage::SKIP,
        None => stop(record, walk_end::TOO_LONG),
    }
    None
}

/// Unless it is at a boundary, the frame is fetched.
#[inline(always)]
fn is_at_anchor(record: &mut Record) -> Option<bool> {
    let frame = opaque(&walk(record).node);
    if offset(record, Field::CallPrevious) != 0 && frame == opaque(&walk(record).boundary) {
        return Some(true);
    }
    fetch(record, frame, offset(record, Field::FrameOwner) + 1)?;
    Some(fetched::<u8>(record, Field::FrameOwner) >= ENTRY_FRAME)
}

#[inline(always)]
pub fn add_anchor(record: &mut Record, anchor: u64) -> Option<()> {
    // SAFETY: there is room for an item. The rest of one with an anchor is not read.
    unsafe { room::<{ size_of::<Item>() }>(record)?.cast::<u64>().write_volatile(anchor) };
    record.header.runtime.bytes += size_of::<Item>() as u32;
    Some(())
}

#[inline(always)]
fn add_frame(record: &mut Record, into: *mut u8) -> Option<()> {
    let code = fetched::<u64>(record, Field::FrameCode) & !TAGS;
    let mut instruction = fetched::<u64>(record, Field::FrameInstruction);
    let copy = u64::from(fetched::<u32>(record, Field::FrameCopy));
    walk(record).node = fetched(record, Field::FramePrevious);
    walk(record).frames += 1;

    fetch_code(record, code)?;
    let mut units: u64 = fetched(record, Field::ObjectSize);
    if has_anchors(record) {
        instruction -= match offset(record, Field::CodeCopies) {
            0 => code + offset(record, Field::CodeInstructions),
            _ => user(fetched::<u64>(record, Field::CodeCopies) + 8 + 8 * copy),
        };
        instruction /= 2;
    } else {
        // The frame has its number, and the code's length is in another object.
        instruction &= u64::from(u32::MAX);
        units = instruction + 1;
    }
    let is_inside = instruction < units;
    // SAFETY: the caller made room for an item, two texts and a table. No alignment is needed.
    let item = unsafe { &mut *into.cast::<Item>() };
    (item.anchor, item.first_line) = (0, fetched(record, Field::CodeFirstLine));
    item.instruction = if is_inside { instruction as i32 } else { -1 };
    let texts: [u64; 2] = [fetched(record, Field::CodeName), fetched(record, Field::CodeFile)];
    let table: u64 = fetched(record, Field::CodeLines);

    let mut bytes = size_of::<Item>();
    for (which, text) in texts.into_iter().enumerate() {
        add_text(record, text, item, which, into.wrapping_add(bytes))?;
        bytes += opaque(&item.ends[which]) as usize & (TEXT_BYTES - 1);
    }
    add_table(record, table, units, item, into.wrapping_add(bytes));
    record.header.runtime.bytes += bytes as u32 + u32::from(item.ends[2]);
    Some(())
}

/// By its type's size: the address of `PyCode_Type` moves when a program has a copy relocation.
#[inline(always)]
fn fetch_code(record: &mut Record, code: u64) -> Option<()> {
    let size = offset(record, Field::CodeInstructions);
    fetch(record, code, size)?;
    let kind: u64 = fetched(record, Field::ObjectType);
    if kind == 0
        || (kind != opaque(&walk(record).code_type)
            && user::<u64>(kind + offset(record, Field::TypeSize)) != size)
    {
        return None;
    }
    walk(record).code_type = kind;
    Some(())
}

#[inline(always)]
fn add_text(
    record: &Record,
    text: u64,
    item: &mut Item,
    which: usize,
    into: *mut u8,
) -> Option<()> {
    let [ascii, other] = [offset(record, Field::TextAsciiData), offset(record, Field::TextData)];
    let copied = copy_start::<TEXT_BYTES>(into, text, ascii, USUAL_TEXT_BYTES)?;
    let kind = offset(record, Field::TextKind);
    let state = u64::from(member::<u32>(into, kind / 8) >> (kind % 32));
    let (width, is_compact, is_ascii) = (state & 7, state >> 3 & 1, state >> 4 & 1);
    // Arithmetic in place of branches, each of which the verifier would follow in every turn.
    let start = other - (other - ascii) * opaque(&is_ascii);
    let length = member::<u64>(into, offset(record, Field::TextLength))
        .wrapping_mul(width * opaque(&is_compact));
    (item.text_widths[which], item.starts[which]) = (width as u8, start as u8);
    item.ends[which] = start.wrapping_add(length).min(TEXT_BYTES as u64 - 8) as u16;
    copy_rest::<TEXT_BYTES>(into, text, copied, &item.ends[which])
}

/// A table that is not resident costs only the line.
#[inline(always)]
fn add_table(
    record: &Record,
    table: u64,
    units: u64,
    item: &mut Item,
    into: *mut u8,
) -> Option<()> {
    let start = offset(record, Field::BytesData);
    let needed = u64::from((opaque(&item.instruction) + 1) as u32) * LINE_ENTRY_BYTES;
    let allowed = BYTES_WITH_LINES.saturating_sub(opaque(&record.header.runtime.bytes).into());
    let most = (start + needed.min(allowed)).min(LINE_TABLE_BYTES as u64 - 1);
    (item.starts[2], item.ends[2]) = (start as u8, start as u16);
    let copied = copy_start::<LINE_TABLE_BYTES>(
        into,
        table,
        start,
        most.min(start + units * USUAL_LINE_BYTES),
    )?;
    item.ends[2] =
        start.wrapping_add(member(into, offset(record, Field::ObjectSize))).min(most) as u16;
    // If this fails it leaves zeros, which give no line.
    copy_rest::<LINE_TABLE_BYTES>(into, table, copied, &item.ends[2])
}
