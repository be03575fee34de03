//! The places at which a sample can be taken.
//!
//! A tail call reaches only a program of the caller's own type, and tells it nothing but the context.
//! So each hook has its own copy of every runtime's program, which knows the hook's event.

use core::ffi::c_void;

use aya_ebpf::EbpfContext;
use aya_ebpf::macros::map;
use aya_ebpf::maps::ProgramArray;
use profiler_common::walkers::{self, RUNTIMES};
use profiler_common::{event, with_runtimes};

use super::{arch, runtimes};

pub trait Hook: EbpfContext {
    const EVENT: u64;

    fn runtimes(&self) -> &'static ProgramArray;

    fn is_in_user(&self) -> bool;
}

/// Declares the type `$hook`, its table of programs `$name`, and a program `NAME_RUNTIME` for each runtime.
macro_rules! hook {
    ($hook:ident, $name:literal, $section:literal, $event:expr, $is_in_user:expr, $($runtime:ident,)+) => {
        /// It holds the program's context.
        pub struct $hook(pub *mut c_void);

        impl EbpfContext for $hook {
            #[inline(always)]
            fn as_ptr(&self) -> *mut c_void {
                self.0
            }
        }

        impl Hook for $hook {
            const EVENT: u64 = $event;

            #[inline(always)]
            fn runtimes(&self) -> &'static ProgramArray {
                #[map(name = $name)]
                static PROGRAMS: ProgramArray = ProgramArray::with_max_entries(RUNTIMES.len() as u32, 0);
                &PROGRAMS
            }

            #[inline(always)]
            fn is_in_user(&self) -> bool {
                $is_in_user(self.0)
            }
        }

        $(const _: () = {
            #[unsafe(link_section = $section)]
            #[unsafe(export_name = concat!($name, "_", stringify!($runtime)))]
            fn program(context: *mut c_void) -> u32 {
                runtimes::take_turn(&$hook(context), walkers::$runtime::turn);
                0
            }
        };)+
    };
}

macro_rules! hooks {
    ($($runtimes:tt)+) => {
        hook!(Tick, "tick", "perf_event", event::CPU, arch::interrupted_user, $($runtimes)+);
        hook!(Resume, "resume", "raw_tp", event::WAIT, |_| false, $($runtimes)+);
        hook!(ResumeProbe, "probe", "kprobe", event::WAIT, |_| false, $($runtimes)+);
        hook!(WakeUp, "waking", "raw_tp", event::WAKING, |_| false, $($runtimes)+);
        hook!(Allocation, "page", "raw_tp", event::MEMORY, |_| false, $($runtimes)+);
    };
}
with_runtimes!(hooks);
