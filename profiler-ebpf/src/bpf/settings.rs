//! The read-only globals that user space fills in before loading.

use core::mem::MaybeUninit;

use profiler_common::Settings;

#[unsafe(no_mangle)]
#[unsafe(link_section = ".rodata")]
pub static SETTINGS: MaybeUninit<Settings> = MaybeUninit::zeroed();

/// Reads one field of [`Settings`].
macro_rules! setting {
    ($($field:ident).+) => {
        // SAFETY: the field is in bounds and initialised. The read is volatile because the
        // compiler must not assume the zeros that it sees here.
        unsafe {
            (&raw const (*$crate::bpf::settings::SETTINGS.as_ptr()).$($field).+).read_volatile()
        }
    };
}
pub(crate) use setting;

/// The offset of a kernel struct's member.
macro_rules! offset {
    ($($field:ident).+) => {
        u64::from($crate::bpf::settings::setting!(offsets.$($field).+))
    };
}
pub(crate) use offset;

#[inline(always)]
pub fn enabled(flag: u32) -> bool {
    setting!(flags) & flag != 0
}
