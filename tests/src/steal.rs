//! Time for which the hypervisor ran something else. The sampling timer runs on through it, and a
//! thread's CPU clock does not.

use std::sync::LazyLock;

use procfs::{CurrentSI, KernelStats};

/// Steal comes in bursts, so a short burn can meet several times the mean.
const BURST: f64 = 3.0;
/// Samples that are counted twice must fail on any machine.
const MOST: f64 = 0.5;

static AT_START: LazyLock<[u64; 2]> = LazyLock::new(stolen_and_run);

fn stolen_and_run() -> [u64; 2] {
    let ticks = KernelStats::current().expect("/proc/stat is readable").total;
    [ticks.steal.unwrap_or(0), ticks.user + ticks.nice + ticks.system]
}

/// Only the first call counts.
pub(crate) fn start_counting() {
    LazyLock::force(&AT_START);
}

/// The fraction by which samples may differ from a CPU time. It is 0 on a machine that has its CPUs to itself.
pub(crate) fn allowance() -> f64 {
    let ([stolen_before, run_before], [stolen, run]) = (*AT_START, stolen_and_run());
    (BURST * (stolen - stolen_before) as f64 / (run - run_before).max(1) as f64).min(MOST)
}
