//! Reads that cannot fault: on failure the kernel zeroes the destination.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel, bpf_probe_read_user};
use aya_ebpf::maps::Array;
pub use profiler_common::walkers::opaque;

/// `T` must be plain data.
#[inline(always)]
pub fn kernel<T: Copy>(address: u64) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the helper writes all of `value`, whether it succeeds or not.
    unsafe {
        bpf_probe_read_kernel(value.as_mut_ptr().cast(), size_of::<T>() as u32, address as _);
        value.assume_init()
    }
}

/// Like [`kernel`], but straight into a record, which spares the 512-byte BPF stack.
#[inline(always)]
pub fn kernel_into<T: Copy>(value: &mut T, address: u64) {
    // SAFETY: the helper writes exactly the bytes of `value`.
    unsafe { bpf_probe_read_kernel((&raw mut *value).cast(), size_of::<T>() as u32, address as _) };
}

/// Says whether all of it could be read.
///
/// # Safety
/// `into` must have room for `bytes`.
#[inline(always)]
pub unsafe fn read_user(into: *mut u8, bytes: u64, from: u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe { bpf_probe_read_user(into.cast(), bytes as u32, from as _) == 0 }
}

/// An entry of an array in which each CPU uses only entries of its own.
#[inline(always)]
pub fn own_entry<T>(array: &Array<T>, index: u32) -> Option<&'static mut T> {
    // SAFETY: no event's program nests in itself, and each changes only what is its event's.
    array.get_ptr_mut(index).map(|entry| unsafe { &mut *entry })
}
