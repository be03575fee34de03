//! Generated code, named from perf maps and jitdumps, by a runtime that does as it is told.

use std::fs;

use nsprof_tests::{Burn, Cmd, Profile, Program, Scene, Spin, paths};

const STALE_MAP: &str =
    "echo 10000000 100 stale >/tmp/perf-1.map; touch -d '1 minute ago' /tmp/perf-1.map";

fn runtime() -> Program {
    Program::from_c("jit", &["jit.c", "burn.c"], "-fomit-frame-pointer")
}

/// Runs `setup`, then `command`, as PID 1 with a private `/tmp`.
pub fn contained(setup: &str, command: Cmd) -> Cmd {
    // The checkout may be under /tmp too, so its programs and scripts are mounted back.
    let script = format!(
        r#"mkdir -p '{0}'; exec 3<'{0}' 4<'{1}'; mount -t tmpfs tmpfs /tmp; mkdir -p '{0}' '{1}'
        mount --no-canonicalize --bind /proc/self/fd/3 '{0}'
        mount --no-canonicalize --bind /proc/self/fd/4 '{1}'; exec 3<&- 4<&-
        {setup}
        exec "$0" "$@""#,
        paths::built_workloads().display(),
        paths::workload_sources().display()
    );
    Cmd::new("unshare").words("--pid --fork --mount").then(Cmd::shell(&script)).then(command)
}

fn record<const N: usize>(setup: &str, steps: Cmd) -> (Profile, [Burn; N]) {
    let scene = Scene::new();
    let burns = scene.record("", contained(setup, steps)).burns();
    (scene.profile(), burns)
}

/// The burn is in `name`, whose callers go on to the root.
#[track_caller]
fn assert_in(profile: &Profile, name: &str, burn: &Burn) {
    let whole = profile.filter(|sample| sample.stack[0].name == "_start");
    whole.assert_under(&["spin_hot", "run_code", name], burn);
}

#[track_caller]
fn assert_unnamed(profile: &Profile, reason: &str, burn: &Burn) {
    let unnamed =
        profile.of(burn).filter(|sample| sample.stack.iter().any(|frame| frame.module == "[anon]"));
    unnamed.assert_amounts_to(burn);
    assert!(profile.counted(&format!("frames unnamed ({reason})")) > 100, "{profile}");
}

/// Two runtimes that are both PID 1, with code at one address, keep their own names after they
/// and their `/tmp` are gone.
#[test]
fn each_container_has_its_own_map() {
    let scene = Scene::new();
    let profiler = scene.start_recording("");
    let start = |name| {
        scene.start(contained("", runtime().steps(&format!("emit leaf line {name} burn 300"))))
    };
    let burns = [start("left"), start("right")].map(|running| running.finish().burn());
    profiler.interrupt();
    assert_in(&scene.profile(), "left", &burns[0]);
    assert_in(&scene.profile(), "right", &burns[1]);
}

/// A dump from two namespaces down is used whether its writer lives or its PID has been reused.
#[test]
fn dump_of_a_live_and_of_a_replaced_process() {
    let scene = Scene::new();
    let nested = |steps| {
        contained("", Cmd::new("unshare").words("--pid --fork").then(runtime().steps(steps)))
    };
    let mut alive =
        scene.start_paused(nested("dump monotonic emit leaf load alive pause burn 300 pause"));
    let profiler = scene.start_recording("");
    alive.resume();
    let [alive_burn] = alive.await_burns();
    let [early, late] = ["early", "late"].map(|name| {
        let steps = format!("name {name} dump monotonic emit leaf load {name} burn 300");
        let at_one_pid = Cmd::shell(r#"echo 499 >/proc/sys/kernel/ns_last_pid; exec "$0" "$@""#);
        scene.run(at_one_pid.then(contained("", runtime().steps(&steps)))).burn()
    });
    profiler.interrupt();
    assert_eq!(early.pid, late.pid);
    for (name, burn) in [("alive", alive_burn), ("early", early), ("late", late)] {
        assert_in(&scene.profile(), name, &burn);
    }
}

/// A line that is finished late, even at exit, names the earlier samples too. Half a line names none.
#[test]
fn a_late_line_names_earlier_samples() {
    let half = runtime().steps("emit leaf write").arg("10000000 a whole_na").words("burn 300");
    let (profile, [burn]) = record("", half.clone().arg("write").arg("me\n"));
    profile.assert_under(&["whole_name"], &burn);
    let (profile, [burn]) = record("", half);
    assert_unnamed(&profile, "no_jit_map", &burn);
}

/// In a jitdump each name holds for its own time, on either clock, with its lines, and moves.
#[test]
fn dump_names_follow_time() {
    for clock in ["monotonic", "tsc"] {
        let steps =
            "emit leaf load first name a burn 200 load second name b burn 200 move name c burn 200";
        let (profile, burns) = record::<3>("", runtime().steps("dump").arg(clock).words(steps));
        for (name, burn) in ["first", "second", "second"].iter().zip(&burns) {
            assert_in(&profile, name, burn);
        }
        let first = profile.frames().find(|frame| frame.name == "first").expect("it was named");
        assert_eq!((first.file.as_str(), first.line), ("first.src", 42));
    }
}

/// In a perf map the newest name of an address is the one.
#[test]
fn the_newest_map_line_wins() {
    let (profile, [burn]) = record("", runtime().steps("emit leaf line old line new burn 300"));
    assert_in(&profile, "new", &burn);
}

/// A later line does not rename the samples that were taken before it.
#[test]
fn map_names_follow_time() {
    let steps = "emit leaf line old name a burn 400 line new name b burn 400";
    let (profile, [before, after]) = record("", runtime().steps(steps));
    assert_in(&profile, "old", &before);
    assert_in(&profile, "new", &after);
}

/// Native code, generated code and native code again make one stack, however the frame is made.
#[test]
fn mixed_stacks_reach_the_root() {
    let ways = [
        "emit framed line between",
        "emit bare line between",
        "dump monotonic emit large unwinding load between",
    ];
    for steps in ways {
        let (profile, [burn]) = record("", runtime().steps(steps).words("burn 300"));
        assert_in(&profile.under(&["between", "native_leaf"]), "between", &burn);
    }
}

/// Unwind information that would take seconds for each sample costs only its own process's stacks.
#[test]
fn costly_unwind_information_holds_nobody_up() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let profiler = scene.start_recording("");
    let costly =
        scene.start(contained("", runtime().steps("emit leaf dump monotonic ladder 1500")));
    let bystander = scene.run(spin.steps("burn 1000")).burn();
    let burn = costly.finish().burn();
    profiler.interrupt();
    let profile = scene.profile();
    profile.assert_named(&spin, &bystander);
    profile.of(&burn).assert_amounts_to(&burn);
    assert_eq!(profile.counted("samples lost"), 0, "{profile}");
}

/// A map left by an earlier holder of the PID is not used, and the profile says so.
#[test]
fn a_stale_map_is_not_used() {
    let (profile, [burn]) = record(STALE_MAP, runtime().steps("emit leaf burn 300"));
    assert_unnamed(&profile, "jit_map_stale", &burn);
}

/// Nor is it when the process is older than the profiler.
#[test]
fn a_stale_map_of_an_older_process_is_not_used() {
    let scene = Scene::new();
    let running =
        scene.start_paused(contained(STALE_MAP, runtime().steps("emit leaf pause burn 300")));
    let profiler = scene.start_recording("");
    let burn = running.finish().burn();
    profiler.interrupt();
    assert_unnamed(&scene.profile(), "jit_map_stale", &burn);
}

/// A map that a wrapper script writes before it execs the runtime is the runtime's own.
#[test]
fn a_map_from_before_the_exec_is_used() {
    let setup = "echo 10000000 a prepared >/tmp/perf-1.map; sleep 0.1";
    let (profile, [burn]) = record(setup, runtime().steps("emit leaf burn 300"));
    assert_in(&profile, "prepared", &burn);
}

/// A symlink, a FIFO, a device or another user's file in the map's place is not opened.
#[test]
fn only_the_processs_own_regular_file_is_read() {
    let outside = tempfile::NamedTempFile::new_in("/var/tmp").expect("a file on the host");
    fs::write(&outside, "10000000 100 planted\n").expect("the file is ours");
    let link = format!("ln -s {} /tmp/perf-1.map", outside.path().display());
    let foreign = "echo 10000000 100 planted >/tmp/perf-1.map; chown 12345 /tmp/perf-1.map";
    for setup in [&link, "mkfifo /tmp/perf-1.map", "mknod /tmp/perf-1.map c 1 5", foreign] {
        let (profile, [burn]) = record(setup, runtime().steps("emit leaf burn 200"));
        assert_unnamed(&profile, "jit_map_refused", &burn);
    }
}

/// An endless or a garbage map costs its own process its names, with the reason.
#[test]
fn a_hostile_map_is_refused() {
    let cases = [
        ("truncate -s 1T", "jit_map_over_limit"),
        ("truncate -s 1G", "jit_map_over_limit"),
        ("seq 1000 >", "jit_map_corrupt"),
    ];
    for (make, reason) in cases {
        let (profile, [burn]) = record(
            &format!("{make} /tmp/perf-1.map"),
            runtime().steps("emit leaf write").arg("\n").words("burn 200"),
        );
        assert_unnamed(&profile, reason, &burn);
    }
}

/// A map of 1 GiB is read to its last line, in the memory that its live code takes.
#[test]
fn a_huge_map_is_read_in_little_memory() {
    let scene = Scene::new();
    let steps = runtime().steps("emit leaf flood 1024 line last burn 300");
    let limited =
        Cmd::new("prlimit").arg("--data=100000000").then(Cmd::record("").on(contained("", steps)));
    let burn = scene.run(limited).exited_with(0).burn();
    scene.profile().assert_under(&["last"], &burn);
}

/// Code in a shared memfd is named, from a line in any of the usual spellings.
#[test]
fn code_in_a_memfd() {
    let steps = runtime()
        .steps("memfd emit leaf write")
        .arg("\r\n0x0000000010000000 0xA  a name with spaces\r\n")
        .words("burn 300");
    let (profile, [burn]) = record("", steps);
    assert_in(&profile, "a name with spaces", &burn);
}
