//! Says when a kernel module is loaded, so that it lends no names to what was there before it.

use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::{Notice, notice};

use super::memory::kernel;
use super::record;
use super::settings::offset;

#[raw_tracepoint(tracepoint = "module_load")]
pub fn nsprof_module(context: RawTracePointContext) -> u32 {
    let comm = kernel(context.arg::<u64>(0) + offset!(module_name));
    if !record::notify(&Notice { kind: notice::MODULE_LOADED, id: 0, value: 0, comm })
        && let Some(counters) = record::counters()
    {
        counters.unreported_modules += 1;
    }
    0
}
