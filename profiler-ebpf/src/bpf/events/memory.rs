//! Memory that is first touched: the pages that the kernel allocates to be a process's own.
//!
//! Page faults would not do. One can bring a huge page, many bring none, and `MAP_POPULATE` needs none.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::bpf_ktime_get_ns;
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::PerCpuArray;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::PageFlags;

use super::provisional;
use super::thinning::{Stratum, Threshold};
use crate::bpf::hooks::{Allocation, Hook};
use crate::bpf::identity::Task;
use crate::bpf::memory::{kernel, opaque};
use crate::bpf::settings::{offset, setting};
use crate::bpf::{record, sample};

/// The threshold runs from 128 KiB to 1 GiB.
const HIGHEST: u64 = 30;
const LOWEST: u64 = 17;
/// Growth comes in bursts, which few stacks would misjudge. Between them it uses no budget.
const FEWEST: u64 = 400;

/// Every task's pages are thinned together, so that whose they are is asked only of those that remain.
#[repr(C)]
struct Pages {
    threshold: Threshold<LOWEST, HIGHEST, FEWEST>,
    stratum: Stratum,
    bytes: u64,
}

#[map]
static PAGES: PerCpuArray<Pages> = PerCpuArray::with_max_entries(1, 0);

#[raw_tracepoint(tracepoint = "mm_page_alloc")]
pub fn nsprof_page(context: RawTracePointContext) -> u32 {
    allocated(&context);
    0
}

#[raw_tracepoint(tracepoint = "mm_filemap_add_to_page_cache")]
pub fn nsprof_cached(context: RawTracePointContext) -> u32 {
    provisional::take_back(context.arg(0));
    0
}

/// After `MADV_COLLAPSE`, whose huge page replaces pages that have been counted.
#[raw_tracepoint(tracepoint = "mm_collapse_huge_page")]
pub fn nsprof_collapse(_: RawTracePointContext) -> u32 {
    provisional::take_back(Task::current().address);
    0
}

#[inline(always)]
fn allocated(context: &RawTracePointContext) -> Option<()> {
    let [page, order, flags] = [0, 1, 2].map(|index| context.arg::<u64>(index));
    let fits = |kind: PageFlags| flags as u32 & kind.mask == kind.value;
    let [single, huge, huge_nearby] = setting!(own_pages);
    let is_own = if order as u32 == 0 { fits(single) } else { fits(huge) || fits(huge_nearby) };
    provisional::forget(page);
    if is_own && order as u32 != 0 {
        provisional::forget(Task::current().address);
    }
    if page == 0 || !is_own {
        return None;
    }
    // SAFETY: the entry is this CPU's, and this program does not nest.
    let pages = unsafe { &mut *PAGES.get_ptr_mut(0)? };
    let (bytes, before) = (setting!(page_bytes) << (order % 32), pages.bytes);
    pages.bytes += bytes;
    // Reading the clock for every page would be most of the cost.
    if (before ^ pages.bytes) >> LOWEST != 0 {
        pages.threshold.relax(now());
    }
    let exponent = opaque(&pages.threshold.exponent());
    let weight = if bytes >> exponent != 0 { bytes } else { pages.stratum.weigh(bytes, exponent) };
    if opaque(&weight) == 0 {
        return None;
    }

    let hook = Allocation(context.as_ptr());
    let (record, task) = (record::of(&hook)?, Task::current());
    let header = &mut record.sample.header;
    // Such a thread, as `khugepaged`, grows no memory of its own.
    if kernel::<u64>(task.address + offset!(task_mm)) == 0 {
        return None;
    }
    header.weight = weight;
    sample::identify(header, task.address, || false)?;
    header.time = now();
    pages.threshold.spend(header.time);
    provisional::remember(page, header);
    if context.arg::<u64>(1) as u32 != 0 {
        provisional::remember(task.address, header);
    }
    sample::begin(&mut record.sample, task, Allocation::EVENT, false);
    sample::finish(record, &hook, task)
}

#[inline(always)]
fn now() -> u64 {
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }
}
