//! Copies the frame chain, from the innermost frame out.
//!
//! Each call of the interpreter links something on its own native stack into the chain: an entry
//! frame, or in 3.11 a `_PyCFrame`. Its address says where among the native frames these belong.
//! Earlier releases link in nothing.

use super::abi::{
    BYTES_WITH_LINES, Field, Item, LINE_TABLE_BYTES, Layout, MOST_FRAMES, TEXT_BYTES,
};
use super::{ENTRY_FRAME, UserMemory, Walk, Walker, member, opaque, split, stage, walk_end};

const FRAMES_IN_A_TURN: usize = 16;
const LARGEST_FRAME: usize = size_of::<Item>() + 2 * TEXT_BYTES + LINE_TABLE_BYTES;
/// From 3.14 on, a frame's references have tags in their low bits.
const TAGS: u64 = 3;
/// No entry of a line table is longer than this, and each covers at least one instruction.
const LINE_ENTRY_BYTES: u64 = 16;
/// Most string objects are no longer than this, with their header.
const USUAL_TEXT_BYTES: u64 = 192;
const USUAL_LINE_BYTES: u64 = 2;

impl<M: UserMemory> Walker<'_, M, Layout, Walk> {
    #[inline(always)]
    pub(super) fn copy_frames(&mut self) {
        for _ in 0..FRAMES_IN_A_TURN {
            // Whatever fails to be read leaves this as the result.
            self.state.stage = walk_end::BROKEN;
            if self.step().is_none() {
                return;
            }
            self.state.stage = stage::COPY;
        }
    }

    #[inline(always)]
    pub(super) fn enter_call(&mut self, call: u64) {
        let caller: u64 = self.field(call, Field::CallPrevious);
        self.state.call = call;
        self.state.boundary = self.field(caller.wrapping_sub(1), Field::CallFrame);
    }

    /// The walk is at the entry frame of the last frames that there was room for.
    #[inline(always)]
    pub(super) fn end_at_anchor(&mut self) {
        let entry = opaque(&self.state.node);
        if entry != 0 {
            self.add_anchor(entry);
        }
        self.state.stage = walk_end::TOO_LONG;
    }

    /// Adds an anchor if one is next, then a frame.
    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        if !self.has_anchors() {
            let frame = self.next_frame()?;
            self.fetch(frame, self.offset(Field::FrameInstruction) + 8)?;
        } else if self.is_at_anchor()? {
            if self.offset(Field::CallPrevious) != 0 {
                let call = opaque(&self.state.call);
                self.add_anchor(call)?;
                self.enter_call(self.field(call, Field::CallPrevious));
            } else {
                self.add_anchor(opaque(&self.state.node))?;
                self.state.node = self.fetched(Field::FramePrevious);
            }
            self.next_frame()?;
            if self.is_at_anchor()? {
                return Some(());
            }
        }
        // An anchor is to fit after the frame.
        let has_room = opaque(&self.state.frames) < MOST_FRAMES.into()
            && self.sample.room(LARGEST_FRAME + size_of::<Item>()).is_some();
        if has_room {
            return self.add_frame();
        } else if self.offset(Field::CallPrevious) != 0 {
            // 3.11 knows its anchor already.
            self.state.node = opaque(&self.state.call);
            self.end_at_anchor();
        } else {
            self.state.stage = if self.has_anchors() { stage::SKIP } else { walk_end::TOO_LONG };
        }
        None
    }

    /// Ends the walk if there is none.
    #[inline(always)]
    fn next_frame(&mut self) -> Option<u64> {
        let frame = opaque(&self.state.node);
        if frame == 0 {
            self.state.stage = walk_end::ROOT;
        }
        (frame != 0).then_some(frame)
    }

    /// Unless it is at a boundary, the frame is fetched.
    #[inline(always)]
    fn is_at_anchor(&mut self) -> Option<bool> {
        let frame = opaque(&self.state.node);
        if self.offset(Field::CallPrevious) != 0 && frame == opaque(&self.state.boundary) {
            return Some(true);
        }
        self.fetch(frame, self.offset(Field::FrameOwner) + 1)?;
        Some(self.fetched::<u8>(Field::FrameOwner) >= ENTRY_FRAME)
    }

    /// The rest of an item with an anchor is not read.
    #[inline(always)]
    pub(super) fn add_anchor(&mut self, anchor: u64) -> Option<()> {
        split::<Item>(self.sample.room(size_of::<Item>())?)?.0.anchor = anchor;
        self.sample.advance(size_of::<Item>() as u32);
        Some(())
    }

    #[inline(always)]
    fn add_frame(&mut self) -> Option<()> {
        let code = self.fetched::<u64>(Field::FrameCode) & !TAGS;
        let mut instruction = self.fetched::<u64>(Field::FrameInstruction);
        let copy = u64::from(self.fetched::<u32>(Field::FrameCopy));
        self.state.node = self.fetched(Field::FramePrevious);
        self.state.frames = opaque(&self.state.frames) + 1;

        self.fetch_code(code)?;
        let mut units: u64 = self.fetched(Field::ObjectSize);
        if self.has_anchors() {
            let first = match self.offset(Field::CodeCopies) {
                0 => code.wrapping_add(self.offset(Field::CodeInstructions)),
                _ => self.memory.at(self.fetched(Field::CodeCopies), 8 + 8 * copy),
            };
            instruction = instruction.wrapping_sub(first) / 2;
        } else {
            // The frame has its number, and the code's length is in another object.
            instruction &= u64::from(u32::MAX);
            units = instruction + 1;
        }
        let allowed = BYTES_WITH_LINES.saturating_sub(self.written());
        let (memory, layout, code) = (self.memory, self.settings, &self.state.fetched);
        let (item, objects) = split::<Item>(self.sample.room(LARGEST_FRAME)?)?;
        (item.anchor, item.first_line) = (0, member(code, layout.offset(Field::CodeFirstLine)));
        item.instruction = if instruction < units { instruction as i32 } else { -1 };

        let mut words = 0;
        for (which, field) in [Field::CodeName, Field::CodeFile].into_iter().enumerate() {
            let into = objects.get_mut(words..)?.get_mut(..TEXT_BYTES / 8)?;
            copy_text(memory, layout, member(code, layout.offset(field)), item, which, into)?;
            words += usize::from(opaque(&item.ends[which])).div_ceil(8) % (TEXT_BYTES / 8);
        }
        let into = objects.get_mut(words..)?.get_mut(..LINE_TABLE_BYTES / 8)?;
        let table = member(code, layout.offset(Field::CodeLines));
        let needed = u64::from(opaque(&item.instruction).wrapping_add(1) as u32) * LINE_ENTRY_BYTES;
        let lengths = [units.wrapping_mul(USUAL_LINE_BYTES), needed.min(allowed)];
        copy_table(memory, layout, table, lengths, item, into);
        let bytes = size_of::<Item>() + words * 8 + usize::from(opaque(&item.ends[2]));
        self.sample.advance(bytes as u32);
        Some(())
    }

    /// A code object is known by its type's size: the address of `PyCode_Type` moves when a program
    /// has a copy relocation.
    #[inline(always)]
    fn fetch_code(&mut self, code: u64) -> Option<()> {
        let size = self.offset(Field::CodeInstructions);
        self.fetch(code, size)?;
        let kind: u64 = self.fetched(Field::ObjectType);
        if kind == 0
            || (kind != opaque(&self.state.code_type)
                && self.field::<u64>(kind, Field::TypeSize) != size)
        {
            return None;
        }
        self.state.code_type = kind;
        Some(())
    }
}

#[inline(always)]
fn copy_text(
    memory: impl UserMemory,
    layout: &Layout,
    text: u64,
    item: &mut Item,
    which: usize,
    into: &mut [u64],
) -> Option<()> {
    let [ascii, other] = [layout.offset(Field::TextAsciiData), layout.offset(Field::TextData)];
    let copied = memory.copy_start(into, text, ascii, USUAL_TEXT_BYTES)?;
    let kind = layout.offset(Field::TextKind);
    let state = u64::from(member::<u32>(into, kind / 8) >> (kind % 32));
    let (width, is_compact, is_ascii) = (state & 7, state >> 3 & 1, state >> 4 & 1);
    // Arithmetic stands in place of branches, each of which the verifier would follow in every turn.
    let start = other.wrapping_sub(other.wrapping_sub(ascii) * opaque(&is_ascii));
    let length = member::<u64>(into, layout.offset(Field::TextLength))
        .wrapping_mul(width * opaque(&is_compact));
    (item.text_widths[which], item.starts[which]) = (width as u8, start as u8);
    item.ends[which] = start.wrapping_add(length).min(TEXT_BYTES as u64 - 8) as u16;
    memory.copy_rest(into, text, copied, &item.ends[which])
}

/// Copies the `likely` length of a line table first, and no more than `most`. A table that is not
/// resident costs only the line.
#[inline(always)]
fn copy_table(
    memory: impl UserMemory,
    layout: &Layout,
    table: u64,
    [likely, most]: [u64; 2],
    item: &mut Item,
    into: &mut [u64],
) -> Option<()> {
    let start = layout.offset(Field::BytesData);
    let most = (start + most).min(LINE_TABLE_BYTES as u64 - 1);
    (item.starts[2], item.ends[2]) = (start as u8, (start & 0xff) as u16);
    let copied = memory.copy_start(into, table, start, most.min(start.wrapping_add(likely)))?;
    let size = member(into, layout.offset(Field::ObjectSize));
    item.ends[2] = start.wrapping_add(size).min(most) as u16;
    // If this fails it leaves zeros, which give no line.
    memory.copy_rest(into, table, copied, &item.ends[2])
}
