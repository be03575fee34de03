//! What Ruby and PHP have in common: frames whose names are copied at the sample.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::script::{Item, TEXT_BYTES};

use super::room;
use crate::bpf::memory::opaque;
use crate::bpf::record::Record;

/// Bytes in the process.
#[derive(Clone, Copy)]
pub struct Text {
    pub address: u64,
    pub bytes: u64,
}

#[inline(always)]
pub fn add(record: &mut Record, tags: u16, text: Text, [line, first_line]: [u32; 2]) -> Option<()> {
    let into = room::<{ size_of::<Item>() + TEXT_BYTES as usize }>(record)?;
    // SAFETY: there is room for an item. The processor needs no alignment.
    let item = unsafe { &mut *into.cast::<Item>() };
    *item = Item { tags, text_bytes: text.bytes.min(TEXT_BYTES.into()) as u16, line, first_line };
    let (bytes, into) =
        (opaque(&item.text_bytes) & TEXT_BYTES, into.wrapping_add(size_of::<Item>()));
    // SAFETY: the mask keeps the length within the room.
    if unsafe { bpf_probe_read_user(into.cast(), bytes.into(), text.address as _) } != 0 {
        return None;
    }
    record.header.runtime.bytes += size_of::<Item>() as u32 + u32::from(bytes);
    Some(())
}
