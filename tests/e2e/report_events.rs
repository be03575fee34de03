//! `report -e`, on a made-up store whose agent was restarted with more events.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Scene, Written};

use crate::report::{TWO_O_CLOCK, WINDOW, report, row};

const WAIT: [&str; 2] = ["wait", "nanoseconds"];
const SECOND: i64 = 1_000_000_000;

/// Four windows with half a core of `compute`. The last two have waits and memory as well: three
/// threads at a lock, which are six in the last, beside a timer, an idle pool and a stuck thread.
pub fn store_events(scene: &Scene, start: Duration) {
    for number in 0..4 {
        let began = start + WINDOW * number;
        let mut window = Written::new(began, WINDOW);
        let shop = [("comm", "shop"), ("service_name", "shop"), ("pid", "7")];
        window.add(&["main", "compute"], &shop, 500);
        if number >= 2 {
            let mut wait = |stack: &str, labels: &[(&str, &str)], seconds: i64| {
                let stack: Vec<_> = stack.split(';').collect();
                window.add(&stack, &[&shop, labels].concat(), 0).weighing(seconds * SECOND, WAIT);
            };
            let [sleeping, idle] = [("state", "sleeping"), ("idle", "true")];
            let [lock, disk, timer, work] =
                ["lock", "disk", "timer", "work"].map(|it| ("wait_kind", it));
            let futex = "k:__x64_sys_futex;k:futex_wait_queue";
            wait(&format!("main;reserve;{futex}"), &[sleeping, lock], 30 * (i64::from(number) - 1));
            wait(
                "main;commit;k:__x64_sys_fsync;k:io_schedule",
                &[("state", "uninterruptible"), disk],
                5,
            );
            wait("main;heartbeat;k:__x64_sys_nanosleep", &[sleeping, timer], 10);
            wait(&format!("runtime.run;{futex}"), &[sleeping, idle, work], 200);
            wait(&format!("main;refund;{futex}"), &[sleeping, idle, lock], 10);
            let cache = [("comm", "cache"), ("service_name", "cache"), ("pid", "8")];
            window.add(&["main", "remember"], &cache, 0).weighing(64 << 20, ["growth", "bytes"]);
            let [from, to] = [began, began + WINDOW].map(|time| time.as_millis());
            let [before, after] = [number - 1, number].map(|step| step * (64 << 20));
            window.comment(&format!(
                r#"#resident {{"pid":8,"started":1,"name":"<i>\u001b[2J","readings":[[{from},{before}],[{to},{after}]]}}"#
            ));
        }
        window.store(&scene.path("store"), u64::from(number) + 1);
    }
}

fn scene() -> Scene {
    let scene = Scene::without_namespaces();
    store_events(&scene, TWO_O_CLOCK);
    scene
}

/// With single spaces.
fn shown(scene: &Scene, words: &str) -> Vec<String> {
    let text = report(scene, words).exited_with(0).stdout();
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.is_empty()).collect()
}

/// Each event has its own total, and a rate over the windows that recorded it.
#[test]
fn totals_and_rates() {
    let scene = scene();
    for (flags, heading) in [
        ("", "20.00s of CPU in 4 profiles over 40.00s (0.50 cores)"),
        ("-e wait", "540.00s of waiting in 2 profiles over 20.00s (27.00 threads)"),
        ("-e wall", "550.00s of wall time in 2 profiles over 20.00s (27.50 threads)"),
        ("-e memory", "128.0MiB of memory growth in 2 profiles over 20.00s"),
    ] {
        let lines = shown(&scene, &format!("store {flags}"));
        assert!(lines[0].starts_with(heading), "{lines:#?}");
    }
    report(&scene, "store -e wait").said("2 of 4 profiles did not record wait");
    let cpu = report(&scene, "store --by comm").said("-e also takes wait, memory, wall").stdout();
    assert!(!cpu.contains("cache") && !cpu.contains("reserve"), "{cpu}");
    let early = report(&scene, "store -e wall --until 2026-12-25T14:00:10Z");
    early.exited_with(1).said("have no wall, only cpu; record with -e cpu,wait");
    report(&scene, "store -e heap").exited_with(1).said("it has no heap, only cpu");
}

/// The lock comes first, though a pool waits four times as long. The stuck thread is seen.
#[test]
fn waits_by_place() {
    let scene = scene();
    assert_eq!(
        shown(&scene, "store -e wait")[1..],
        [
            "Threads: 6.00 active (5.50 lock, 0.50 disk), 1.00 paused, 20.00 free",
            "time threads waits longest where, and from what callers",
            "90.00s 4.50 shop: lock in futex",
            "reserve < main",
            "20.00s 1.00 shop: lock in futex",
            "refund < main",
            "10.00s 0.50 shop: disk in fsync",
            "commit < main",
            "20.00s 1.00 paused: for a timer, a child or something unknown",
            "20.00s 1.00 shop: timer in nanosleep",
            "heartbeat < main",
            "400.00s 20.00 free: waiting for a client or for work",
            "The free places",
            "400.00s 20.00 shop: work in futex",
            "runtime.run",
        ]
    );
    assert!(shown(&scene, "store -e wait -n 1").join("\n").contains("-n 99 lists them"));
    let idle = shown(&scene, "store -e wait --where idle=true");
    assert!(idle.contains(&"400.00s 20.00 shop: work in futex".into()), "{idle:#?}");
    let callers = shown(&scene, "store -e wall --callers commit");
    assert!(callers.contains(&"10.00s 100.0% main".into()), "{callers:#?}");
    assert!(shown(&scene, "store -e wall").contains(&"10.00s 0.50 shop: running".into()));
    let change = shown(
        &scene,
        "store -e wait --since 2026-12-25T14:00:30Z --base-until 2026-12-25T14:00:30Z",
    );
    assert_eq!(change[6..8], ["+30.00s +100% 3.00 6.00 shop: lock in futex", "reserve < main"]);
}

/// Growth says what it counts, and has the real size beside it for the processes that are chosen.
#[test]
fn memory_beside_resident_size() {
    let scene = scene();
    let table = report(&scene, "store -e memory").exited_with(0).stdout();
    assert!(table.contains("not a live heap") && !table.contains('\x1b'), "{table}");
    assert!(table.contains("64.0MiB   192.0MiB   192.0MiB  ▃▃▃▃▃▃▃▃▃▃▆▆▆▆▆▆▆▆▆█"), "{table}");
    assert_eq!(row(&table, "cache: remember < main"), "128.0MiB 100.0%");
    assert!(!report(&scene, "store -e memory --where comm=shop").stdout().contains("192.0MiB"));
}

/// A format with one value has all of one event, a pprof file has them all, and Go gets the CPU.
#[test]
fn files() {
    let scene = scene();
    let text = |name| fs::read_to_string(scene.path(name)).unwrap();
    report(&scene, "store -e wait -o wait.folded -o wait.pb.gz").exited_with(0);
    let folded = text("wait.folded");
    assert!(
        folded.contains("runtime.run;__x64_sys_futex;futex_wait_queue 400000000000\n"),
        "{folded}"
    );
    assert_eq!(folded.lines().count(), 5, "{folded}");
    assert_eq!(shown(&scene, "wait.pb.gz")[1..], shown(&scene, "store -e wait")[1..]);

    report(&scene, "store -e memory -o memory.folded -o memory.svg -o go.pgo").exited_with(0);
    assert_eq!(text("memory.folded"), "main;remember 134217728\n");
    assert!(
        text("memory.svg").contains("not a live heap") && text("memory.svg").contains(" bytes")
    );
    assert_eq!(shown(&scene, "go.pgo")[1..], shown(&scene, "store")[1..]);

    report(&scene, "store -o all.pb.gz").exited_with(0);
    assert_eq!(shown(&scene, "all.pb.gz")[1..], shown(&scene, "store")[1..]);
    assert_eq!(shown(&scene, "all.pb.gz -e memory")[1..], shown(&scene, "store -e memory")[1..]);
}

/// Another tool's sample types go by their names, and an empty default gives way to the first that is not.
#[test]
fn an_empty_default() {
    let scene = Scene::without_namespaces();
    let mut heap = Written::new(TWO_O_CLOCK, WINDOW);
    heap.add(&["grow"], &[], 0).weighing(2048, ["alloc_space", "bytes"]);
    heap.add(&["keep"], &[], 0)
        .weighing(0, ["inuse_space", "bytes"])
        .save(&scene.path("heap.pb.gz"));
    let run = report(&scene, "heap.pb.gz").said("inuse_space is all zero, so this is alloc_space");
    assert_eq!(row(&run.stdout(), "grow"), "2.0KiB 100.0% 2.0KiB 100.0%");
    assert!(shown(&scene, "heap.pb.gz -e inuse_space")[0].starts_with("0B of inuse_space"));
}
