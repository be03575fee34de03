//! Waits and memory on every kernel, where a guest acts out `guest/events.sh`.

use std::sync::LazyLock;
use std::time::Duration;

use nsprof_tests::Share;
use nsprof_tests::guest::{Guest, Kernel, arm64_kernels, kernels};

use crate::growth::{MIB, assert_grew, assert_had_huge_pages, growth};
use crate::stacks::is_whole;
use crate::waits::{assert_waited, lives, waits};
use crate::wakers::{assert_handoffs, handoffs};

static GUESTS: LazyLock<Vec<Guest>> = LazyLock::new(|| {
    let boot = |kernel: Kernel| {
        // QEMU can leave one x86 CPU with a breakpoint that the other has patched away, and a kprobe
        // in the scheduler then crashes the guest, whoever sets it.
        let options = if kernel.machine().name() == "x86_64" { "maxcpus=1" } else { "" };
        Guest::boot(
            kernel,
            "events",
            options,
            &kernel.machine().building(|| [waits(), growth(), handoffs()]),
        )
    };
    kernels().into_iter().chain(arm64_kernels()).map(boot).collect()
});

const SECOND: Duration = Duration::from_secs(1);

/// The hooks, the iterator and their stack walks bring no kernel to report a fault or a stall.
#[test]
fn kernel_is_unharmed() {
    for guest in &*GUESTS {
        let log = guest.output("dmesg").stdout();
        let (before_oom, _) = log.split_once("invoked oom-killer").expect("the last case");
        assert!(!before_oom.to_lowercase().contains("call trace"), "{log}");
        assert!(!log.contains("WARNING") && !log.contains("BUG:"), "{log}");
    }
}

/// Each thread's time adds up, under the right stacks and states.
#[test]
fn waits_add_up() {
    for guest in &*GUESTS {
        let profile = guest.profile("waits");
        // A guest has only a dozen CPU samples of a thread, so the thread's own clock stands in.
        for (name, life, cpu) in lives(&guest.output("waits")) {
            let own = profile.labelled("thread", &name);
            let found = cpu + own.wait();
            Share { found, sampled: found, burned: life }.assert_within(0.95..=1.05, &name, &own);
        }
        let whole = profile.filter(is_whole);
        let (_, once, _) =
            lives(&guest.output("waits")).into_iter().find(|it| it.0 == "once0").unwrap();
        assert_waited(&whole.under(&["wait_once"]).under(&["hrtimer_nanosleep"]), once);
        let stuck = whole.labelled("state", "uninterruptible");
        assert_waited(&stuck.under(&["wait_uninterruptibly"]), SECOND);
    }
}

/// The kernel's frames tell an interrupt from a sender, and its sockets a peer from a client.
#[test]
fn waits_have_their_kinds_and_wakers() {
    for guest in &*GUESTS {
        let log = guest.output("handoffs").stderr;
        assert!(!log.contains("this kernel refuses"), "{log}");
        let table: serde_json::Value =
            serde_json::from_str(&guest.output("wakers").stdout()).unwrap();
        assert_handoffs(&table["groups"][0]["places"]);
    }
}

/// Python's frames are in the waits of a thread that never runs and of one that does, and in growth.
#[test]
fn python() {
    for guest in &*GUESTS {
        let parked = guest.profile("parked");
        assert_waited(&parked.filter(is_whole).under(&["stuck"]), parked.duration);
        let running = guest.profile("python").filter(is_whole);
        assert_waited(&running.under(&["nap"]).labelled("state", "sleeping"), SECOND);
        assert_grew(&running.under(&["grow"]), 64 * MIB);
    }
}

/// Pages of every size count in full, and the zero page not at all.
#[test]
fn growth_by_any_page() {
    for guest in &*GUESTS {
        let small = guest.profile("small");
        assert_grew(&small.under(&["touch_small", "touch"]), 128 * MIB);
        assert_eq!(small.under(&["read_zeros"]).growth(), 0, "{small}");
        assert_grew(&guest.profile("huge").under(&["touch_huge", "touch"]), 128 * MIB);
        assert_had_huge_pages(&guest.output("huge"));
    }
}

/// A cgroup's throttling is time in which the thread was runnable.
#[test]
fn throttling_is_runnable() {
    for guest in &*GUESTS {
        let [(_, life, cpu)] = lives(&guest.output("throttled-work"))[..] else {
            panic!("one thread")
        };
        assert!(cpu < life / 2, "it was not throttled");
        let profile = guest.profile("throttled").labelled("thread", "busy0");
        assert_waited(&profile.labelled("state", "runnable"), life - cpu);
        // On one CPU it also waits behind nsprof. On two, the kernel adds up both CPUs' throttling.
        let [before, after] = ["throttled-before", "throttled-after"].map(|name| {
            let counters = guest.output(name).stdout();
            let line = counters.lines().find_map(|it| it.strip_prefix("throttled_usec "));
            Duration::from_micros(line.expect("the kernel's count").parse().unwrap())
        });
        assert_waited(&profile.labelled("wait_kind", "quota"), (after - before).min(life - cpu));
    }
}

/// The OOM killer is named, and what grew is there up to the end.
#[test]
fn oom_killer_is_named() {
    for guest in &*GUESTS {
        guest.output("killed").said("growth (PID").said("by SIGKILL, from the OOM killer");
        assert_grew(&guest.profile("killed").under(&["touch_small"]), 64 * MIB);
    }
}
