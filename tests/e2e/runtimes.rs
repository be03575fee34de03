//! Real runtimes, each as PID 1 with a private `/tmp`. Each prints the CPU time of its `hot`.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Cmd, Output, Profile, Sample, Scene, Share, conda};

use crate::jit::contained;

const JAVASCRIPT: &str = "
function hot(n) { let s = 0; for (let i = 0; i < n; i++) s = (s * 31 + i) | 0; return s; }
function outer() { for (let i = 0; i < 4000; i++) hot(1e5); }
const before = process.cpuUsage(); outer();
const { user, system } = process.cpuUsage(before); console.log('cpu', (user + system) * 1000);";

const JAVA: &str = r#"class Spin {
    static int hot(int n) { int s = 0; for (int i = 0; i < n; i++) s = s * 31 + (i ^ s >> 3); return s; }
    public static void main(String[] words) throws Exception {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long before = clock.getCurrentThreadCpuTime(), sum = 0;
        for (int i = 0; i < 6000; i++) sum += hot(100000);
        System.out.println("cpu " + (clock.getCurrentThreadCpuTime() - before) + "\npaused\n" + sum);
        System.in.read();
    }
}"#;
const JAVA_FLAGS: &str =
    "-XX:+PreserveFramePointer -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Spin::hot";

const PYTHON: &str = "
import time
def hot():
    for _ in range(20_000_000): pass
def outer(): sorted([1], key=lambda _: hot())
before = time.thread_time_ns(); outer(); print('cpu', time.thread_time_ns() - before)";

/// 90% of the time is in whole stacks that have names with these parts, outermost first.
#[track_caller]
fn assert_named(profile: &Profile, run: &Output, parts: &[&str]) {
    let reported = run.stdout().lines().find_map(|line| line.strip_prefix("cpu ")?.parse().ok());
    let burned = Duration::from_nanos(reported.expect("the script reports its time"));
    let is_named = |sample: &Sample| {
        let mut frames = sample.stack.iter();
        sample.stack[0].name != "[truncated]"
            && parts.iter().all(|part| frames.any(|frame| frame.name.contains(part)))
    };
    let theirs = profile.labelled("ns_pid", 1);
    let share = Share { found: theirs.filter(is_named).time(), sampled: theirs.time(), burned };
    share.assert_within(0.9..=f64::MAX, &parts.join(";"), profile);
}

fn node(flags: &str) -> Cmd {
    contained(
        "cd /tmp",
        Cmd::new("node").words("--no-turbo-inlining").words(flags).arg("-e").arg(JAVASCRIPT),
    )
}

fn java(scene: &Scene, flags: &str) -> Cmd {
    fs::write(scene.path("Spin.java"), JAVA).expect("the folder is ours");
    scene.run(Cmd::new("javac").arg("Spin.java")).exited_with(0);
    contained(
        "cp Spin.class /tmp; cd /tmp",
        Cmd::new("java").words(JAVA_FLAGS).words(flags).arg("Spin"),
    )
}

/// Node's perf map and its jitdump both name JavaScript, between Node's own native frames.
#[test]
fn node_js() {
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let scene = Scene::new();
        let run = scene.record("", node(flag));
        assert_named(&scene.profile(), &run, &["node::", "hot"]);
        let profile = scene.profile();
        let mut mapped = profile.frames().filter(|frame| frame.module == "[jit]");
        let has_lines = mapped.any(|frame| frame.name.contains("hot") && frame.line == 2);
        assert_eq!(has_lines, flag == "--perf-prof");
    }
}

/// A map that the JVM writes only as it exits is still read, from a `/tmp` that is gone.
#[test]
fn jvm_map_at_exit() {
    let scene = Scene::new();
    let run =
        scene.record("", java(&scene, "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"));
    assert_named(&scene.profile(), &run, &["JavaMain", "Spin.hot"]);
}

/// So is one that `jcmd` asks for after the samples were taken.
#[test]
fn jvm_map_on_request() {
    let scene = Scene::new();
    let profiler = scene.start_recording("");
    let running = scene.start_paused(java(&scene, ""));
    let jcmd = "nsenter --mount --pid --target $(pgrep -x java) unshare --mount-proc jcmd 1 Compiler.perfmap";
    scene.run(Cmd::shell(jcmd)).exited_with(0);
    profiler.interrupt();
    assert_named(&scene.profile(), &running.finish(), &["JavaMain", "Spin.hot"]);
}

/// Where Python's own frames are not read, its trampolines name them, in whole stacks.
#[test]
fn python() {
    for (version, option) in [("3.12", "perf"), ("3.13", "perf_jit")] {
        let scene = Scene::new();
        let python = Cmd::new(conda::python(version)).words("-X").arg(option).arg("-c").arg(PYTHON);
        let run = scene
            .run(Cmd::record("").env("NSPROF_NATIVE_ONLY=1").on(contained("", python)))
            .exited_with(0);
        assert_named(&scene.profile(), &run, &["py::outer", "builtin_sorted", "py::hot"]);
    }
}
