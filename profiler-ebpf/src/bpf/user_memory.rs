//! The memory of the thread in which a program runs, as the walkers see it.

use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated::bpf_probe_read_user_str;
use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use profiler_common::walkers::{Architecture, UserMemory};

use super::memory::{opaque, read_user};

const HINT_SLOTS: u32 = 4096;
const SEEN_BITS: u32 = 14;
/// A slot of [`SEEN`] is emptied every 73 minutes, so that the table never fills up.
const EPOCH_BITS: u32 = 42;

/// A key and its value.
#[map]
static HINTS: Array<[u64; 2]> = Array::with_max_entries(HINT_SLOTS, 0);

/// Each slot has its epoch, and a bit for each of 32 hashes. Two CPUs may lose each other's bits, and
/// a collision may hide new code. Either only changes how soon a sample is read.
#[map]
static SEEN: Array<[u32; 2]> = Array::with_max_entries(1 << SEEN_BITS, 0);

#[derive(Clone, Copy)]
pub struct Current;

impl UserMemory for Current {
    #[inline(always)]
    fn architecture(self) -> Architecture {
        Architecture::default()
    }

    #[inline(always)]
    fn read(self, address: u64, into: &mut [u8]) -> bool {
        // SAFETY: the length is that of `into`.
        unsafe { read_user(into.as_mut_ptr(), into.len() as u64, address) }
    }

    #[inline(always)]
    fn read_text(self, address: u64, into: &mut [u8]) -> u32 {
        let (room, into) = (into.len() as u32, into.as_mut_ptr().cast());
        // SAFETY: the helper writes no more than there is room for.
        unsafe { bpf_probe_read_user_str(into, room, address as _) }.max(0) as u32
    }

    /// Zeroing the value first would be a call to `memset`.
    #[inline(always)]
    fn get<T: Copy>(self, address: u64) -> T {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: the helper writes all of `value`, whether it succeeds or not, and any bytes are a `T`.
        unsafe {
            read_user(value.as_mut_ptr().cast(), size_of::<T>() as u64, address);
            value.assume_init()
        }
    }

    #[inline(always)]
    fn hint(self, key: u64) -> u64 {
        let slot = HINTS.get(key as u32 % HINT_SLOTS);
        slot.filter(|[held, _]| opaque(held) == key).map_or(0, |[_, value]| opaque(value))
    }

    #[inline(always)]
    fn set_hint(self, key: u64, value: u64) {
        if let Some(slot) = HINTS.get_ptr_mut(key as u32 % HINT_SLOTS) {
            // SAFETY: the slot is in the map. A walker checks a hint, so CPUs may race for it.
            unsafe { slot.write([key, value]) };
        }
    }

    #[inline(always)]
    fn is_new(self, hash: u64, time: u64) -> bool {
        let Some(slot) = SEEN.get_ptr_mut((hash >> (u64::BITS - SEEN_BITS)) as u32) else {
            return false;
        };
        // SAFETY: the slot is in the map, and any bits are valid in it.
        let slot = unsafe { &mut *slot };
        let (epoch, bit) = ((time >> EPOCH_BITS) as u32, 1 << (hash >> 40 & 31));
        let seen = if opaque(&slot[0]) == epoch { opaque(&slot[1]) } else { 0 };
        if seen & bit == 0 {
            *slot = [epoch, seen | bit];
        }
        seen & bit == 0
    }
}
