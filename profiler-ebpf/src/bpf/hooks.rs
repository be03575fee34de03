//! The kinds of program from which a sample can be taken.

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::map;
use aya_ebpf::maps::ProgramArray;
use aya_ebpf::programs::{PerfEventContext, ProbeContext, RawTracePointContext};
use profiler_common::{RUNTIME_PROGRAMS, event};

use super::arch;

const RUNTIMES: u32 = RUNTIME_PROGRAMS.len() as u32;

#[map(name = "tick_runtimes")]
static AT_A_TICK: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);
#[map(name = "trace_runtimes")]
static AT_A_TRACEPOINT: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);
#[map(name = "probe_runtimes")]
static AT_A_PROBE: ProgramArray = ProgramArray::with_max_entries(RUNTIMES, 0);

pub trait Hook: EbpfContext {
    fn runtimes(&self) -> &'static ProgramArray;

    /// Also in a runtime's program, which knows no more of its caller than the context.
    fn event(&self) -> u64;

    #[inline(always)]
    fn is_in_user(&self) -> bool {
        false
    }
}

impl Hook for PerfEventContext {
    #[inline(always)]
    fn runtimes(&self) -> &'static ProgramArray {
        &AT_A_TICK
    }

    #[inline(always)]
    fn event(&self) -> u64 {
        event::CPU
    }

    #[inline(always)]
    fn is_in_user(&self) -> bool {
        arch::interrupted_user(self)
    }
}

impl Hook for RawTracePointContext {
    #[inline(always)]
    fn runtimes(&self) -> &'static ProgramArray {
        &AT_A_TRACEPOINT
    }

    /// The first argument of `sched_exit_tp` is a `bool`, and of `mm_page_alloc` a kernel address.
    #[inline(always)]
    fn event(&self) -> u64 {
        event::WAIT + (event::MEMORY - event::WAIT) * (self.arg::<u64>(0) >> 63)
    }
}

impl Hook for ProbeContext {
    #[inline(always)]
    fn runtimes(&self) -> &'static ProgramArray {
        &AT_A_PROBE
    }

    #[inline(always)]
    fn event(&self) -> u64 {
        event::WAIT
    }
}
