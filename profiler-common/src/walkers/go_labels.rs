//! Copies the pprof labels of a thread's goroutine.
//!
//! A stripped program does not say which Go built it, so both the labels' place in `runtime.g` and
//! their form are told from what is there.

use bytemuck::{Pod, Zeroable};

use super::memory::{as_bytes, opaque, split};
use super::{Draft, UserMemory};
use crate::abi::{GO_KEY_BYTES, GO_LABEL_BYTES, GO_LABELS, GO_VALUE_BYTES, tag};

/// `g.labels` is in one of three words from here. Before it are the length and the capacity of a
/// slice. After it is a timer, which begins with no pointer while its goroutine runs.
const FIRST_PLACE: u64 = 344;
/// No pointer is below this, and no count of labels above.
const SMALL: u64 = 1 << 16;
/// A string is a pointer and a length.
const STRING: u64 = 16;
/// Before Go 1.24 the labels are a map. A bucket has 8 bytes of hashes, 8 keys, 8 values and a link.
const BUCKET: u64 = 8 + 16 * STRING + 8;
/// Buckets that are looked at, besides the labels.
const BUCKETS: usize = 8;
const ONE_LABEL: usize = GO_LABEL_BYTES / GO_LABELS;
const _: () = assert!(GO_KEY_BYTES <= u8::MAX as usize, "a key's length is read back as one byte");

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Cursor {
    is_map: u64,
    /// A slice's entries or a map's buckets: where the next is, and how many are left.
    next: u64,
    left: u64,
    /// The same for the buckets that a growing map has yet to move from.
    older: u64,
    older_left: u64,
    bucket: u64,
    /// The top bit of each byte whose slot in `bucket` has yet to be copied.
    occupied: u64,
}

#[inline(always)]
pub fn copy(sample: &mut Draft, memory: impl UserMemory, cursor: &mut Cursor) -> Option<()> {
    let goroutine = Some(opaque(&sample.notes.goroutine)).filter(|&it| it != 0)?;
    let [first, second, third]: [u64; 3] = memory.at(goroutine, FIRST_PLACE);
    let set = [first, second, third].into_iter().find(|&word| word >= SMALL)?;
    let (bytes, contents) = sample.open(tag::GO_LABELS, 8 + GO_LABEL_BYTES)?;
    let (count, text) = split::<u64>(contents)?;
    *count = cursor.begin(memory, opaque(&set))?;
    for _ in 0..GO_LABELS + BUCKETS {
        let at = opaque(bytes) as usize;
        if at > GO_LABEL_BYTES - ONE_LABEL {
            break;
        }
        let Some(step) = cursor.step(memory) else { break };
        if let Some(label) = step {
            let copied = copy_one(memory, label, as_bytes(text).get_mut(at..)?.first_chunk_mut()?);
            *bytes = opaque(bytes) + copied.unwrap_or(0) as u32;
        }
    }
    *bytes = opaque(bytes) + 8;
    sample.close()
}

#[inline(always)]
fn copy_one(
    memory: impl UserMemory,
    [key, value]: [u64; 2],
    into: &mut [u8; ONE_LABEL],
) -> Option<usize> {
    let ([key, key_bytes], [value, value_bytes]): ([u64; 2], [u64; 2]) =
        (memory.get(key), memory.get(value));
    let key_bytes = Some(opaque(&key_bytes) as usize).filter(|&it| it <= GO_KEY_BYTES)?;
    let value_bytes = Some(opaque(&value_bytes) as usize).filter(|&it| it <= GO_VALUE_BYTES)?;
    let (lengths, text) = into.split_first_chunk_mut()?;
    *lengths = ((key_bytes | value_bytes << 16) as u32).to_le_bytes();
    // Each is read back where it is used: Linux 5.10 forgets the bounds of what is kept on the stack.
    let key_bytes = || Some(usize::from(opaque(&lengths[0]))).filter(|&it| it <= GO_KEY_BYTES);
    let value_bytes = || {
        let bytes = u16::from_le_bytes([opaque(&lengths[2]), opaque(&lengths[3])]);
        Some(usize::from(bytes)).filter(|&it| it <= GO_VALUE_BYTES)
    };
    let is_read = memory.read(key, text.get_mut(..key_bytes()?)?)
        && memory.read(value, text.get_mut(key_bytes()?..)?.get_mut(..value_bytes()?)?);
    is_read.then_some(4 + key_bytes()? + value_bytes()?)
}

impl Cursor {
    /// Returns how many labels there are.
    #[inline(always)]
    fn begin(&mut self, memory: impl UserMemory, set: u64) -> Option<u64> {
        let target = Some(memory.get::<u64>(set)).filter(|&it| it >= SMALL)?;
        // A map begins with its count, and a slice's entries with a pointer.
        let count: u64 = memory.get(target);
        self.is_map = u64::from(count.wrapping_sub(1) < SMALL);
        if opaque(&self.is_map) == 0 {
            let [length, capacity]: [u64; 2] = memory.at(set, 8u8);
            (self.next, self.left) = (target, length);
            return (length <= capacity && capacity < SMALL).then_some(length);
        }
        let [sizes, buckets, older]: [u64; 3] = memory.at(target, 8u8);
        (self.next, self.left) = (buckets, 1 << (sizes >> 8 & 15));
        (self.older, self.older_left) = (older, self.left / 2);
        (self.bucket, self.occupied) = (0, opaque(&0));
        Some(count)
    }

    /// Where the next label's key and value are, unless this step only went on to another bucket.
    #[inline(always)]
    fn step(&mut self, memory: impl UserMemory) -> Option<Option<[u64; 2]>> {
        if opaque(&self.is_map) == 0 {
            let key = self.take(2 * STRING)?;
            return Some(Some([key, key.wrapping_add(STRING)]));
        }
        let occupied = opaque(&self.occupied);
        if occupied != 0 {
            self.occupied = occupied & (occupied - 1);
            let slot = ((occupied ^ self.occupied) >> 7).wrapping_mul(0x0001_0203_0405_0607) >> 56;
            let key = opaque(&self.bucket).wrapping_add(8 + slot * STRING);
            return Some(Some([key, key.wrapping_add(8 * STRING)]));
        }
        let bucket = opaque(&self.bucket);
        let overflow: u64 = if bucket == 0 { 0 } else { memory.at(bucket, BUCKET - 8) };
        if overflow == 0 && opaque(&self.left) == 0 && opaque(&self.older) != 0 {
            (self.next, self.left) = (core::mem::take(&mut self.older), self.older_left);
        }
        self.bucket = if overflow == 0 { self.take(BUCKET)? } else { overflow };
        // A hash below 5 marks a slot that is empty, or has been moved.
        let hashes: u64 = memory.get(self.bucket);
        let each = |byte: u64| byte * (u64::MAX / 0xff);
        self.occupied = (((hashes & each(0x7f)) + each(0x80 - 5)) | hashes) & each(0x80);
        Some(None)
    }

    #[inline(always)]
    fn take(&mut self, bytes: u64) -> Option<u64> {
        self.left = opaque(&self.left).checked_sub(1)?;
        let taken = opaque(&self.next);
        self.next = taken.wrapping_add(bytes);
        Some(taken)
    }
}
