//! What Ruby and PHP have in common: frames whose names are copied at the sample.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::script::{Item, TEXT_BYTES};

use super::objects::copy_start;
use super::room;
use crate::bpf::memory::opaque;
use crate::bpf::record::Record;

/// Bytes in the process.
#[derive(Clone, Copy)]
pub struct Text {
    pub address: u64,
    pub bytes: u64,
}

/// With its header. A helper's call costs more than reading too much does.
const USUAL_STRING_BYTES: u64 = 128;
const ROOM: usize = TEXT_BYTES as usize + 1;

/// Adds an item with the text of a string object. `contents` finds that by the object's first words.
#[inline(always)]
pub fn add(
    record: &mut Record,
    (tags, [line, first_line]): (u16, [u32; 2]),
    string: u64,
    contents: impl FnOnce(&[u64; 4]) -> Option<Text>,
) -> Option<()> {
    let item = room::<{ size_of::<Item>() + ROOM }>(record)?;
    // SAFETY: there is room for an item. The processor needs no alignment.
    let (into, item) = (item.wrapping_add(size_of::<Item>()), unsafe { &mut *item.cast::<Item>() });
    (item.tags, item.line, item.first_line) = (tags, line, first_line);
    let copied =
        copy_start::<ROOM>(into, string, size_of::<[u64; 4]>() as u64, USUAL_STRING_BYTES)?;
    // SAFETY: as above.
    let text = contents(unsafe { &*into.cast() })?;
    let (start, bytes) = (text.address.wrapping_sub(string), text.bytes.min(TEXT_BYTES.into()));
    if start <= copied && start + bytes <= copied {
        (item.header_bytes, item.bytes) = (start as u32, (start + bytes) as u16);
    } else {
        (item.header_bytes, item.bytes) = (0, bytes as u16);
        let bytes = opaque(&item.bytes) & TEXT_BYTES;
        // SAFETY: the mask keeps the length within the room.
        if unsafe { bpf_probe_read_user(into.cast(), bytes.into(), text.address as _) } != 0 {
            return None;
        }
    }
    record.header.runtime.bytes += size_of::<Item>() as u32 + u32::from(opaque(&item.bytes));
    Some(())
}
