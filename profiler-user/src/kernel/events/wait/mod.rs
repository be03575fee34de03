//! Time off a CPU.

pub mod calls;
mod parked;

use std::fs;

use anyhow::{Context, Result, ensure};
use aya::Ebpf;
use aya::programs::KProbe;
#[cfg(feature = "fuzzing")]
pub use parked::read_any_thread;
pub use parked::{ParkedThread, list_parked};

use crate::kernel::btf::Build;
use crate::kernel::hooks::{
    Hook, Link, attach_tracepoint, load_for_tracepoint, program, watch_tracepoint,
};
use crate::kernel::iterators;

const SWITCH: &str = "nsprof_switch";
const BIRTH: &str = "nsprof_born";
const WAKING: &str = "nsprof_waking";
const ITERATOR: &str = "nsprof_parked";
/// The first function that a thread calls when it has a CPU again.
const RESUMING: &str = "finish_task_switch";

/// Where a thread's sample is taken as it resumes, and where its waker's is.
pub fn hooks(build: &Build) -> Vec<Hook> {
    vec![Hook(if build.has_sched_exit { "resume" } else { "probe" }), Hook("waking")]
}

/// Does all that is slow. The hook that it attaches has nothing to do until [`start`].
pub fn load(ebpf: &mut Ebpf, build: &Build) -> Result<Link> {
    let is_built_in = build.offsets.task_run_delay != 0 && build.offsets.task_on_cpu != 0;
    ensure!(is_built_in, "-e wait needs a kernel with CONFIG_SMP and CONFIG_SCHED_INFO");
    iterators::load(ebpf, ITERATOR, build)?;
    load_for_tracepoint(ebpf, SWITCH)?;
    load_for_tracepoint(ebpf, BIRTH)?;
    load_for_tracepoint(ebpf, WAKING)?;
    match build.has_sched_exit {
        true => watch_tracepoint(ebpf, "nsprof_resume", "sched_exit_tp"),
        false => {
            attach_probe(ebpf).context("before Linux 6.16, -e wait needs kprobes (CONFIG_KPROBES)")
        }
    }
}

pub fn start(ebpf: &mut Ebpf) -> Result<Link> {
    // First, so that no sleep lacks its waker.
    let wakings = attach_tracepoint(ebpf, WAKING, "sched_waking")?;
    let switches = attach_tracepoint(ebpf, SWITCH, "sched_switch")?;
    // Last, since only a switch ends a wait or forgets a thread.
    let births = attach_tracepoint(ebpf, BIRTH, "sched_wakeup_new")?;
    list_parked(ebpf)?;
    Ok(Box::new([births, switches, wakings]))
}

fn attach_probe(ebpf: &mut Ebpf) -> Result<Link> {
    // The compiler may have added a suffix, such as `.isra.0`.
    let is_resuming =
        |name: &&str| name.split('.').next() == Some(RESUMING) && !name.contains(".cold");
    let symbols = fs::read_to_string("/proc/kallsyms")?;
    let name = symbols.lines().filter_map(|line| line.split(' ').nth(2)).find(is_resuming);
    let probe: &mut KProbe = program(ebpf, "nsprof_finish")?;
    probe.load()?;
    let link = probe.attach(name.with_context(|| format!("there is no {RESUMING}"))?, 0)?;
    Ok(Box::new(probe.take_link(link)?))
}
