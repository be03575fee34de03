//! The agent under a real memory limit, in a guest.

use std::time::Duration;

use nsprof_tests::guest::{Guest, KERNELS};
use nsprof_tests::{Program, Share};

use crate::agent_memory::{figure, runtime, stacks, with_debug_information};

/// 300 binaries, huge perf maps, a huge debug file and deep distinct stacks, on a machine that
/// declares 256 CPUs. Nothing is killed, the total is right, and what was given up is counted.
#[test]
fn every_load_at_once_in_a_cgroup() {
    let sources = ["spin.c", "burn.c", "filesystem.c", "text.c", "large_tables.c"];
    let tables = Program::from_c("tables", &sources, "-pthread -DPREFIX=tables");
    let programs = [tables, runtime(), stacks(), with_debug_information("huge_debug", 1000)];
    let guest = Guest::boot(KERNELS[1], "memory", "possible_cpus=256", &programs);
    eprintln!("{}", guest.output("agent").exited_with(0));
    assert_eq!(figure(&guest.output("events").stdout(), "oom "), 0);

    let stored = guest.stored();
    let used = Duration::from_micros(figure(&guest.output("usage").stdout(), "usage_usec "));
    // Emulation delays interrupts, and the kernel says how many ticks that cost.
    let skipped = stored.period * stored.counted("ticks skipped by the kernel") as u32;
    let total = stored.time() + skipped;
    let share = Share { found: total, sampled: total, burned: used };
    share.assert_within(0.9..=1.15, "the machine", &stored);
    assert_eq!(stored.counted("samples lost (window_full)"), 0);
    for what in ["jit_names", "lines", "unwind_tables"] {
        assert!(stored.counted(&format!("given up for memory ({what})")) > 0, "{what}: {stored}");
    }
    let huge = stored.of(&guest.output("huge").burn());
    assert!(huge.under(&["huge_hot"]).time() > huge.time() / 2, "{huge}");
}
