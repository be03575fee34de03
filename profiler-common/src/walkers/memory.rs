//! The sampled process's memory. A read costs more than its bytes do, so reads are few and wide.

use bytemuck::Pod;

use super::Architecture;
use crate::abi::PAGE_BYTES;

pub const PAGE: u64 = PAGE_BYTES as u64;

/// BPF's helpers, `/proc/PID/mem` or a capture. No read can fault: one that fails leaves zeros.
pub trait UserMemory: Copy {
    fn architecture(self) -> Architecture;

    /// Says whether all of it could be read.
    fn read(self, address: u64, into: &mut [u8]) -> bool;

    /// Reads a C string, or as much of it as fits. Returns its bytes, with the NUL.
    fn read_text(self, address: u64, into: &mut [u8]) -> u32 {
        let in_page = (PAGE - address % PAGE) as usize;
        let (first, rest) = into.split_at_mut(in_page.min(into.len()));
        self.read(address, first);
        self.read(address.wrapping_add(in_page as u64), rest);
        into.iter().position(|&byte| byte == 0).map_or(into.len(), |end| end + 1) as u32
    }

    fn get<T: Pod>(self, address: u64) -> T {
        let mut value = T::zeroed();
        self.read(address, bytemuck::bytes_of_mut(&mut value));
        value
    }

    /// What an earlier sample left under this key, or 0. Any sample may have replaced it.
    fn hint(self, _key: u64) -> u64 {
        0
    }

    fn set_hint(self, _key: u64, _value: u64) {}

    /// Whether no recent sample has had this hash.
    fn is_new(self, _hash: u64, _time: u64) -> bool {
        false
    }

    /// A member of the struct at `object`.
    #[inline(always)]
    fn at<T: Pod>(self, object: u64, offset: impl Into<u64>) -> T {
        self.get(object.wrapping_add(offset.into()))
    }

    /// Reads the first `bytes` of a struct, for [`member`].
    #[inline(always)]
    fn fetch(self, into: &mut Fetched, object: u64, bytes: u64) -> Option<()> {
        self.read(object, as_bytes(into).get_mut(..bytes as usize & 0xff)?).then_some(())
    }

    /// Copies an object's `header`, and as much after it as is `likely` to be all and cannot fail.
    /// Returns the bytes. The length of `into` has to be a power of two.
    #[inline(always)]
    fn copy_start(self, into: &mut [u64], object: u64, header: u64, likely: u64) -> Option<u64> {
        let into = as_bytes(into);
        let wanted = likely.min(PAGE - object % PAGE).max(header);
        let bytes = opaque(&wanted) as usize & (into.len() - 1);
        self.read(object, into.get_mut(..bytes)?).then_some(bytes as u64)
    }

    /// Copies the object up to `end`, unless that much has been `copied`.
    #[inline(always)]
    fn copy_rest(self, into: &mut [u64], object: u64, copied: u64, end: &u16) -> Option<()> {
        if u64::from(opaque(end)) <= copied {
            return Some(());
        }
        let into = as_bytes(into);
        let bytes = usize::from(opaque(end)) & (into.len() - 1);
        self.read(object, into.get_mut(..bytes)?).then_some(())
    }
}

/// The start of a struct.
pub type Fetched = [u64; 32];

/// An integer among the first 256 bytes of a copy. Its offset is rounded down to its alignment.
#[inline(always)]
pub fn member<T: Pod>(copy: &[u64], offset: impl Into<u64>) -> T {
    let index = (offset.into() as usize & 0xff) / size_of::<T>();
    bytemuck::cast_slice::<_, T>(copy).get(index).map_or_else(T::zeroed, opaque)
}

#[inline(always)]
pub fn as_bytes(words: &mut [u64]) -> &mut [u8] {
    bytemuck::cast_slice_mut(words)
}

/// A struct at the start of `words`, and the words after it.
#[inline(always)]
pub fn split<T: Pod>(words: &mut [u64]) -> Option<(&mut T, &mut [u64])> {
    let (first, rest) = words.split_at_mut_checked(size_of::<T>().div_ceil(8))?;
    // Casts between slices of known alignment leave no test of the pointer, which the verifier would refuse.
    let first = match align_of::<T>() {
        1 => narrowed::<u8, T>(first),
        2 => narrowed::<u16, T>(first),
        4 => narrowed::<u32, T>(first),
        _ => narrowed::<u64, T>(first),
    };
    Some((first?, rest))
}

#[inline(always)]
fn narrowed<Unit: Pod, T: Pod>(words: &mut [u64]) -> Option<&mut T> {
    let units = bytemuck::cast_slice_mut::<_, Unit>(words);
    let units = units.get_mut(..size_of::<T>() / size_of::<Unit>())?;
    bytemuck::try_cast_slice_mut(units).ok()?.first_mut()
}

/// Hides what the compiler knows about `value`, so that it keeps a bounds check that the verifier
/// needs to see. Two plain zeros side by side would also become a call to `memset`.
#[inline(always)]
#[allow(unsafe_code, reason = "no safe read is volatile")]
pub fn opaque<T: Copy>(value: &T) -> T {
    // SAFETY: a reference is valid to read.
    unsafe { core::ptr::read_volatile(value) }
}
