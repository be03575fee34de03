//! Has the kernel name one of its own addresses. It is never attached: user space runs it.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::helpers::generated::bpf_snprintf;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::SYMBOL_BYTES;

#[map]
static SYMBOL: Array<[u8; SYMBOL_BYTES]> = Array::with_max_entries(1, BPF_F_MMAPABLE);

static FORMAT: [u8; 4] = *b"%pS\0";

/// The text is left empty if that fails.
#[raw_tracepoint]
pub fn nsprof_symbol(context: RawTracePointContext) {
    let mut address: u64 = context.arg(0);
    let Some(text) = SYMBOL.get_ptr_mut(0) else { return };
    // SAFETY: `text` has that many bytes, and the format takes one value.
    unsafe {
        (*text)[0] = 0;
        bpf_snprintf(text.cast(), SYMBOL_BYTES as u32, FORMAT.as_ptr().cast(), &raw mut address, 8);
    }
}
