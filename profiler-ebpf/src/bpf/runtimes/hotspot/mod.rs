//! Stamps the innermost code of a Java stack, so that user space, which unwinds it later, can tell
//! whether that code has been replaced since.
//!
//! It does not unwind. Any word of the stack that points into the code cache may be a return address.

use profiler_common::hotspot::{CodeCache, FREE_SEGMENT, Stamp};
use profiler_common::{RED_ZONE_BYTES, SAMPLE_BODY_BYTES, walk_end};

use super::super::arch;
use super::super::memory::{opaque, user};
use super::super::record::Record;
use super::room;

const MOST_STAMPS: u32 = 12;
/// Each finds one address, or passes this many words.
const TURNS: u32 = 24;
const WORDS_IN_A_TURN: usize = 32;
/// A block that was made of many freed ones can take more, and gets no stamp.
const HOPS: usize = 24;

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
struct Search {
    /// The next word of the snapshot and its end, in bytes from the start of the record's body.
    next: u64,
    end: u64,
    address: u64,
    heap: [u64; 2],
    segment: u64,
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 {
        begin(record);
    } else {
        find_address(record);
    }
    stamp(record);
    let is_over = opaque(&search(record).next) >= opaque(&search(record).end)
        || opaque(&record.header.runtime.bytes) > MOST_STAMPS * size_of::<Stamp>() as u32
        || opaque(&record.work.turns) >= TURNS;
    is_over.then_some(walk_end::ROOT)
}

#[inline(always)]
fn begin(record: &mut Record) {
    let start = super::snapshot_offset(record);
    search(record).next = start + RED_ZONE_BYTES;
    search(record).end = start + record.header.snapshots[0].bytes;
    search(record).address = arch::instruction_pointer(&record.header.registers);
    let id = user(cache(record).unloadings);
    append(record, Stamp { address: 0, offset: 0, id });
}

#[inline(always)]
fn find_address(record: &mut Record) {
    let next = opaque(&search(record).next) as usize;
    if next > SAMPLE_BODY_BYTES - WORDS_IN_A_TURN * 8 {
        return;
    }
    let words = record.body.as_ptr().wrapping_byte_add(next);
    let [start, length] = cache(record).bounds;
    for index in 0..WORDS_IN_A_TURN {
        // SAFETY: these words were just shown to be in the body.
        let word = unsafe { words.add(index).read_volatile() };
        if word.wrapping_sub(start) < length {
            (search(record).address, search(record).next) = (word, (next + index * 8 + 8) as u64);
            return;
        }
    }
    (search(record).address, search(record).next) = (0, (next + WORDS_IN_A_TURN * 8) as u64);
}

#[inline(always)]
fn stamp(record: &mut Record) -> Option<()> {
    let address = opaque(&search(record).address);
    let is_in = |[start, length]: [u64; 2]| address.wrapping_sub(start) < length;
    if !is_in(cache(record).bounds) || is_in(cache(record).interpreter) {
        return None;
    }
    for index in 0..cache(record).heaps.len() {
        let heap = cache(record).heaps[index];
        if heap[0] <= address {
            search(record).heap = heap;
        }
    }
    let shift = |record: &Record| opaque(&cache(record).log2_segment_bytes) % 32;
    search(record).segment = (address - opaque(&search(record).heap[0])) >> shift(record);
    for _ in 0..HOPS {
        let segment = opaque(&search(record).segment);
        match user::<u8>(opaque(&search(record).heap[1]) + segment) {
            0 => {
                let block = opaque(&search(record).heap[0]) + (segment << shift(record));
                let id = user(block + u64::from(cache(record).compile_id_offset));
                return append(record, Stamp { address, offset: (address - block) as u32, id });
            }
            FREE_SEGMENT => break,
            step => search(record).segment = segment.wrapping_sub(step.into()),
        }
    }
    None
}

#[inline(always)]
fn append(record: &mut Record, stamp: Stamp) -> Option<()> {
    let place = room::<{ size_of::<Stamp>() }>(record)?;
    // SAFETY: there is room, and the processor needs no alignment.
    unsafe { place.cast::<Stamp>().write_volatile(stamp) };
    record.header.runtime.bytes += size_of::<Stamp>() as u32;
    Some(())
}

#[inline(always)]
fn cache(record: &Record) -> &CodeCache {
    const { assert!(size_of::<CodeCache>() <= size_of::<[u64; 14]>()) };
    // SAFETY: it fits, and any bytes are a valid `CodeCache`.
    unsafe { &*record.work.attachment.settings.as_ptr().cast() }
}

#[inline(always)]
fn search(record: &mut Record) -> &mut Search {
    // SAFETY: it fits, and any bytes are a valid `Search`.
    unsafe { &mut *record.work.scratch.as_mut_ptr().cast() }
}
