//! Reads a runtime's objects. A helper's call costs more than the bytes do, so reads are few and wide.

use aya_ebpf::helpers::generated::bpf_probe_read_user;
use profiler_common::PAGE_BYTES;

use crate::bpf::memory::opaque;
use crate::bpf::record::Record;

/// An entry of the attachment's settings, taken as a table of offsets for this version.
#[inline(always)]
pub fn table_entry(record: &Record, index: usize) -> u64 {
    // SAFETY: the two arrays have one size, and any bytes are valid in either.
    let table: &[u32; 28] = unsafe { &*record.work.attachment.settings.as_ptr().cast() };
    table.get(index).map_or(0, opaque).into()
}

/// Reads the first `bytes` of a struct.
#[inline(always)]
pub fn read_struct(into: &mut [u8; 256], address: u64, bytes: u64) -> Option<()> {
    let into = into.as_mut_ptr().cast();
    // SAFETY: the mask keeps the length within `into`.
    (unsafe { bpf_probe_read_user(into, bytes as u32 & 0xff, address as _) } == 0).then_some(())
}

/// Of a struct that was copied to `copy`, which has room for 256 bytes. `T` must be an integer.
#[inline(always)]
pub fn member<T: Copy>(copy: *const u8, offset: u64) -> T {
    let offset = offset as usize & 0xff & !(align_of::<T>() - 1);
    // SAFETY: the mask keeps the read within the room. The processor needs no alignment, and a load that
    // the compiler took for unaligned would be made byte by byte.
    unsafe { copy.add(offset).cast::<T>().read_volatile() }
}

/// Copies an object's header, and as much after it as is likely to be all and cannot fail.
#[inline(always)]
pub fn copy_start<const ROOM: usize>(
    into: *mut u8,
    object: u64,
    header: u64,
    likely: u64,
) -> Option<u64> {
    let page = PAGE_BYTES as u64;
    let bytes =
        (opaque(&likely.min(page - object % page).max(header)) as usize & (ROOM - 1)) as u64;
    // SAFETY: the caller made this much room.
    (unsafe { bpf_probe_read_user(into.cast(), bytes as u32, object as _) } == 0).then_some(bytes)
}

#[inline(always)]
pub fn copy_rest<const ROOM: usize>(
    into: *mut u8,
    object: u64,
    copied: u64,
    end: &u16,
) -> Option<()> {
    let bytes = || u32::from(opaque(end)) & (ROOM as u32 - 1);
    // SAFETY: the caller made this much room.
    let copy = || unsafe { bpf_probe_read_user(into.cast(), bytes(), object as _) };
    (u64::from(opaque(end)) <= copied || copy() == 0).then_some(())
}
