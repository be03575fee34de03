//! Memory that is first touched, and how a target ends.

use nsprof_tests::{Cgroup, Cmd, Output, Profile, Program, Scene};
use serde_json::Value;

use crate::stacks::is_whole;

pub const MIB: u64 = 1 << 20;

pub fn growth() -> Program {
    Program::from_c("growth", &["growth.c"], "-fomit-frame-pointer")
}

/// The whole of this profile is so many bytes, within 15%.
#[track_caller]
pub fn assert_grew(profile: &Profile, bytes: u64) {
    let share = profile.growth() as f64 / bytes as f64;
    assert!((0.85..=1.15).contains(&share), "{share:.3} of {bytes} in\n{}", profile.or_original());
}

#[track_caller]
pub fn assert_had_huge_pages(run: &Output) {
    let kibibytes = run.stdout().split_whitespace().nth(1).and_then(|it| it.parse::<u64>().ok());
    assert!(kibibytes >= Some(32 << 10), "this test needs transparent huge pages: {run}");
}

/// The amount is right for small pages, huge ones, and those that no fault asks for. Faults that bring
/// no page, the page cache and the gathering of small pages into huge ones count for nothing.
#[test]
fn touched_memory_counts() {
    let scene = Scene::new();
    let steps = growth().steps("small:512 huge:512 populate:512 zeros:256 file:128 collapse:128");
    let run = scene.run(Cmd::nsprof("record -e memory").on(steps)).exited_with(0);
    assert_had_huge_pages(&run);
    let profile = scene.profile().filter(is_whole);
    for function in ["touch_small", "touch_huge", "populate"] {
        assert_grew(&profile.under(&["main", function]), 512 * MIB);
    }
    assert_grew(&profile.under(&["main", "collapse"]), 128 * MIB);
    assert_eq!(profile.under(&["read_zeros"]).growth(), 0, "{profile}");
    // A file on tmpfs is memory.
    if scene.run(Cmd::new("stat").words("-f -c %T .")).stdout() != "tmpfs\n" {
        assert_eq!(profile.under(&["cache_file"]).growth(), 0, "{profile}");
    }
}

/// A leak keeps its own size beside a function that maps and frees much more, and the resident size
/// shows that only the leak stayed.
#[test]
fn leak_beside_churn() {
    let scene = Scene::new();
    scene.record("-e memory", growth().steps("leak:256 rest"));
    let profile = scene.profile();
    assert_grew(&profile.under(&["leak"]), 256 * MIB);
    assert_grew(&profile.under(&["churn"]), 7 * 256 * MIB);
    let resident = profile.comments.iter().find_map(|it| it.strip_prefix("#resident "));
    let resident: Value = serde_json::from_str(resident.expect("a resident size")).unwrap();
    let sizes: Vec<_> =
        resident["readings"].as_array().unwrap().iter().map(|it| it[1].as_u64().unwrap()).collect();
    assert!(
        sizes[0] < 128 * MIB && (256 * MIB..272 * MIB).contains(sizes.iter().max().unwrap()),
        "{resident}"
    );
}

/// With any event, `record` names the signal, and the OOM killer only when it was the sender.
#[test]
fn signals_are_named() {
    let scene = Scene::new();
    let record = |command| scene.run(Cmd::record("").on(command));
    record(Cmd::shell("kill -SEGV $$")).exited_with(139).said("was killed by SIGSEGV\n");
    record(Cmd::shell("kill -KILL $$")).exited_with(137).said("was killed by SIGKILL\n");
    record(Cmd::shell("sh -c 'kill -ABRT $$'; true")).exited_with(0).said("killed by SIGABRT");
    for quiet in [
        record(Cmd::shell("yes | head -1; exit 9")),
        scene.record("-d 1", Cmd::new("sleep").arg("9")),
    ] {
        assert!(!quiet.stderr.contains("killed"), "{quiet}");
    }
    let small = Cgroup::memory(&scene, 64 * MIB);
    let victim = small.holding(growth().steps("small:256"));
    record(victim).exited_with(137).said("growth (PID").said("by SIGKILL, from the OOM killer");
}
