//! Stamps the code and the methods of a Java stack, so that user space, which unwinds it later, can
//! tell whether they have been replaced since.
//!
//! It does not unwind. Any word of the stack that points into the code cache may be a return address.

use profiler_common::hotspot::{CodeCache, FREE_SEGMENT, Stamp, class_id};
use profiler_common::{RED_ZONE_BYTES, SAMPLE_BODY_BYTES, walk_end};

use super::super::arch;
use super::super::memory::{opaque, user};
use super::super::record::Record;
use super::{novelty, room};

/// Most frames take one step.
const STEPS_IN_A_TURN: usize = 16;
const WORDS_IN_A_STEP: usize = 16;
/// A block that was made of many freed ones takes more hops, and so more steps.
const HOPS_IN_A_STEP: usize = 3;
/// The most that an interpreted method's arguments and locals take.
const LOCALS_BYTES: u64 = 8 << 16;

/// All state is here and is read with `opaque`, so that the verifier's paths meet again.
#[repr(C)]
struct Search {
    /// The next word of the snapshot and its end, in bytes from the start of the record's body.
    next: u64,
    end: u64,
    /// What turns such an offset into an address on the stack.
    shift: u64,
    /// The address that was found last, and the one whose block is being looked for, or 0.
    found: u64,
    address: u64,
    heap: [u64; 2],
    segment: u64,
    /// The last that were stamped. Recursion needs no more stamps.
    last_address: u64,
    last_method: u64,
    may_redefine: u64,
}

#[inline(always)]
pub fn turn(record: &mut Record) -> Option<u16> {
    if record.work.turns == 0 {
        begin(record);
    }
    for _ in 0..STEPS_IN_A_TURN {
        if opaque(&search(record).address) == 0 {
            if opaque(&search(record).next) >= opaque(&search(record).end) {
                return Some(walk_end::ROOT);
            }
            find_address(record);
            stamp_method(record);
            enter_heap(record);
        }
        stamp_block(record);
    }
    None
}

#[inline(always)]
fn begin(record: &mut Record) {
    let (start, snapshot) = (super::snapshot_offset(record), record.header.snapshots[0]);
    (search(record).next, search(record).end) = (start + RED_ZONE_BYTES, start + snapshot.bytes);
    search(record).shift = snapshot.start.wrapping_sub(start);
    search(record).found = arch::instruction_pointer(&record.header.registers);
    search(record).address = opaque(&0);
    (search(record).last_address, search(record).last_method) = (opaque(&0), opaque(&0));
    let may_redefine: u8 = user(cache(record).may_redefine);
    search(record).may_redefine = may_redefine.into();
    let id = user(cache(record).unloadings);
    append(record, Stamp { address: 0, offset: may_redefine.into(), id });
    enter_heap(record);
}

#[inline(always)]
fn find_address(record: &mut Record) {
    let next = opaque(&search(record).next) as usize;
    (search(record).found, search(record).next) = (0, (next + WORDS_IN_A_STEP * 8) as u64);
    if next > SAMPLE_BODY_BYTES - WORDS_IN_A_STEP * 8 {
        return;
    }
    let words = record.body.as_ptr().wrapping_byte_add(next);
    let (start, length) = (cache(record).start, u64::from(cache(record).bytes));
    for index in 0..WORDS_IN_A_STEP {
        // SAFETY: these words were just shown to be in the body.
        let word = unsafe { words.add(index).read_volatile() };
        if word.wrapping_sub(start) < length {
            (search(record).found, search(record).next) = (word, (next + index * 8 + 8) as u64);
            return;
        }
    }
}

/// Redefinition frees methods with no count to show it, so then each interpreted frame gets a stamp.
/// Such a frame has its method, a spare word, its caller's stack pointer and frame pointer, and then
/// the return address that was just found.
#[inline(always)]
fn stamp_method(record: &mut Record) -> Option<()> {
    if opaque(&search(record).may_redefine) == 0 || opaque(&search(record).found) == 0 {
        return None;
    }
    let frame = opaque(&opaque(&search(record).next).wrapping_sub(40)) as usize;
    if frame > SAMPLE_BODY_BYTES - 24 {
        return None;
    }
    let words = record.body.as_ptr().wrapping_byte_add(frame);
    // SAFETY: these words were just shown to be in the body.
    let (address, caller_sp) = unsafe { (words.read_volatile(), words.add(2).read_volatile()) };
    let fp = (opaque(&search(record).next) - 16).wrapping_add(opaque(&search(record).shift));
    if caller_sp.wrapping_sub(fp) > LOCALS_BYTES
        || is_in_cache(record, address)
        || address == opaque(&search(record).last_method)
    {
        return None;
    }
    search(record).last_method = address;
    let body: u64 = user(address.wrapping_add(cache(record).method.body.into()));
    let offset = user(body.wrapping_add(cache(record).method.name.into()));
    let pool: u64 = user(body.wrapping_add(cache(record).method.pool.into()));
    let id = class_id(user(pool.wrapping_add(cache(record).method.class.into())));
    append(record, Stamp { address, offset, id })
}

/// Begins to look for the block of the address that was found, if it needs a stamp.
#[inline(always)]
fn enter_heap(record: &mut Record) {
    let address = opaque(&search(record).found);
    if !is_in_cache(record, address)
        || address.wrapping_sub(cache(record).interpreter) < cache(record).interpreter_bytes.into()
        || address == opaque(&search(record).last_address)
    {
        return;
    }
    (search(record).address, search(record).last_address) = (address, address);
    for index in 0..cache(record).heaps.len() {
        let heap = cache(record).heaps[index];
        if heap[0] <= opaque(&search(record).address) {
            search(record).heap = heap;
        }
    }
    let offset = opaque(&search(record).address) - opaque(&search(record).heap[0]);
    search(record).segment = offset >> segment_shift(record);
}

#[inline(always)]
fn stamp_block(record: &mut Record) -> Option<()> {
    if opaque(&search(record).address) == 0 {
        return None;
    }
    for _ in 0..HOPS_IN_A_STEP {
        let hop: u8 = user(opaque(&search(record).heap[1]) + opaque(&search(record).segment));
        if hop == FREE_SEGMENT {
            search(record).address = 0;
            return None;
        }
        if hop == 0 {
            let segment = opaque(&search(record).segment);
            let block = opaque(&search(record).heap[0]) + (segment << segment_shift(record));
            let id = user(block + u64::from(cache(record).compile_id_offset));
            let address = opaque(&search(record).address);
            search(record).address = 0;
            return append(record, Stamp { address, offset: (address - block) as u32, id });
        }
        search(record).segment = opaque(&search(record).segment).wrapping_sub(hop.into());
    }
    None
}

#[inline(always)]
fn is_in_cache(record: &Record, address: u64) -> bool {
    address.wrapping_sub(cache(record).start) < cache(record).bytes.into()
}

#[inline(always)]
fn segment_shift(record: &Record) -> u16 {
    opaque(&cache(record).log2_segment_bytes) % 32
}

#[inline(always)]
fn append(record: &mut Record, stamp: Stamp) -> Option<()> {
    let place = room::<{ size_of::<Stamp>() }>(record)?;
    // SAFETY: there is room, and the processor needs no alignment.
    unsafe { place.cast::<Stamp>().write_volatile(stamp) };
    record.header.runtime.bytes += size_of::<Stamp>() as u32;
    // A method's code is new once, and not at each of its addresses.
    let start = stamp.address.wrapping_sub(stamp.offset.into());
    novelty::meet(record, start ^ u64::from(stamp.id) << 32)
}

#[inline(always)]
fn cache(record: &Record) -> &'static CodeCache {
    const { assert!(size_of::<CodeCache>() <= size_of::<[u64; 14]>()) };
    // SAFETY: it fits, any bytes are a valid `CodeCache`, and records are never freed.
    unsafe { &*record.work.attachment.settings.as_ptr().cast() }
}

#[inline(always)]
fn search(record: &mut Record) -> &mut Search {
    // SAFETY: it fits, and any bytes are a valid `Search`.
    unsafe { &mut *record.work.scratch.as_mut_ptr().cast() }
}
