//! The perf maps and jitdumps of real runtimes that are not read, each as PID 1 with a private `/tmp`.
//! Each prints the CPU time of its `hot`.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Cmd, Output, Profile, Sample, Scene, Share, conda, pypi};

use crate::jit::contained;
use crate::node::unread_node;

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
/// The first two make it a JVM that nsprof refuses to read.
const JAVA_FLAGS: &str = "-XX:+UseShenandoahGC -XX:-UsePerfData -XX:+PreserveFramePointer \
    -XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Spin::hot";

const PYTHON: &str = "
import time
def hot():
    for _ in range(20_000_000): pass
def outer(): sorted([1], key=lambda _: hot())
before = time.thread_time_ns(); outer(); print('cpu', time.thread_time_ns() - before)";

const CSHARP: &str = r#"using System;
using System.Diagnostics;
using System.Runtime.CompilerServices;
class Spin {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int hot(int n) { int s = 0; for (int i = 0; i < n; i++) s = s * 31 + (i ^ s >> 3); return s; }
    static void Main() {
        TimeSpan before = Process.GetCurrentProcess().TotalProcessorTime;
        for (int i = 0; i < 8000; i++) hot(100000);
        Console.WriteLine("cpu " + (Process.GetCurrentProcess().TotalProcessorTime - before).Ticks * 100);
    }
}"#;
/// The compiler alone needs no project, and asks no registry.
const BUILD_CSHARP: &str = r#"set -e; runtime=$(echo "$0"/shared/Microsoft.NETCore.App/*)
    "$0/dotnet" "$0"/sdk/*/Roslyn/bincore/csc.dll -optimize -out:Spin.dll Spin.cs \
        $(printf -- "-r:$runtime/System.%s.dll " Private.CoreLib Runtime Console Diagnostics.Process ComponentModel.Primitives)
    echo '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "10.0.0"}}}' >Spin.runtimeconfig.json"#;

const ERLANG: &str = r#"-module(spin).
-export([main/0]).
hot(0, S) -> S;
hot(N, S) -> hot(N - 1, (S * 31 + N) band 65535).
main() ->
    {Before, _} = statistics(runtime), hot(500000000, 0), {After, _} = statistics(runtime),
    io:format("cpu ~b~n", [(After - Before) * 1000000]), halt()."#;

const JULIA: &str = r#"@noinline function hot(n) s = 0; for i in 1:n; s = s * 31 + xor(i, s >> 3) end; s end
cpu() = ccall(:clock, Clong, ()) * 1000
hot(1); before = cpu(); sum = hot(1000000000); println("cpu ", cpu() - before, "\n", sum)"#;

/// The setting is the one that `--profile=perfmap` makes.
const WASMTIME: &str = r#"
import time, wasmtime
config = wasmtime.Config(); config.profiler = "perfmap"
store = wasmtime.Store(wasmtime.Engine(config))
module = wasmtime.Module(store.engine, """(module (func $hot (export "hot") (param i32)
    (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))))""")
hot = wasmtime.Instance(store, module, []).exports(store)["hot"]
before = time.thread_time_ns(); hot(store, 2**31 - 1); print("cpu", time.thread_time_ns() - before)"#;

/// 90% of the time is in whole stacks that have names with these parts, outermost first.
#[track_caller]
fn assert_named(profile: &Profile, run: &Output, parts: &[&str]) {
    assert_named_below(|root| root != "[truncated]", profile, run, parts);
}

#[track_caller]
fn assert_named_below(is_root: fn(&str) -> bool, profile: &Profile, run: &Output, parts: &[&str]) {
    let reported = run.stdout().lines().find_map(|line| line.strip_prefix("cpu ")?.parse().ok());
    let burned = Duration::from_nanos(reported.expect("the script reports its time"));
    let is_named = |sample: &Sample| {
        let mut frames = sample.stack.iter();
        is_root(&sample.stack[0].name)
            && sample.stack.iter().any(|frame| frame.module == "[jit]")
            && parts.iter().all(|part| frames.any(|frame| frame.name.contains(part)))
    };
    let theirs = profile.labelled("ns_pid", 1);
    let share = Share { found: theirs.filter(is_named).time(), sampled: theirs.time(), burned };
    share.assert_within(0.9..=f64::MAX, &parts.join(";"), profile);
}

fn node(flags: &str) -> Cmd {
    let node = Cmd::new(unread_node("20")).words("--no-turbo-inlining").words(flags);
    contained("cd /tmp", node.arg("-e").arg(JAVASCRIPT))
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

/// With 1 it writes a jitdump too, and with 3 only the map.
#[test]
fn dotnet() {
    let (scene, root) =
        (Scene::new(), conda::environment("dotnet-10", "dotnet-sdk=10").join("lib/dotnet"));
    let without_icu = "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1";
    fs::write(scene.path("Spin.cs"), CSHARP).expect("the folder is ours");
    scene.run(Cmd::shell(BUILD_CSHARP).arg(&root).env(without_icu)).exited_with(0);
    for setting in ["DOTNET_PerfMapEnabled=1", "DOTNET_PerfMapEnabled=3"] {
        let dotnet = Cmd::new(root.join("dotnet")).arg("Spin.dll").env(without_icu).env(setting);
        let run = scene.record("", contained("cp Spin.* /tmp; cd /tmp", dotnet));
        assert_named(&scene.profile(), &run, &["coreclr_execute_assembly", "Spin::hot"]);
    }
}

#[test]
#[ignore = "it installs another runtime"]
fn deno() {
    let (scene, deno) = (Scene::new(), conda::environment("deno", "deno=2").join("bin/deno"));
    let flags = "eval --v8-flags=--perf-basic-prof,--no-turbo-inlining,--no-maglev";
    let deno = Cmd::new(deno).words(flags).arg(JAVASCRIPT).env("HOME=/tmp DENO_NO_UPDATE_CHECK=1");
    let run = scene.record("", contained("cd /tmp", deno));
    assert_named(&scene.profile(), &run, &["hot"]);
}

#[test]
#[ignore = "it installs another runtime"]
fn erlang() {
    let (scene, programs) = (Scene::new(), conda::environment("erlang", "erlang=29").join("bin"));
    fs::write(scene.path("spin.erl"), ERLANG).expect("the folder is ours");
    scene.run(Cmd::new(programs.join("erlc")).arg("spin.erl").env("HOME=/tmp")).exited_with(0);
    let erlang = Cmd::new(programs.join("erl")).words("+JPperf true -noshell -s spin main");
    let run = scene.record("", contained("cp spin.beam /tmp; cd /tmp", erlang.env("HOME=/tmp")));
    // An Erlang process has a stack of its own, which does not lead to its scheduler's.
    let calls = ["init:start_it/1", "spin:hot/2"];
    assert_named_below(|root| root == "[truncated]", &scene.profile(), &run, &calls);
}

#[test]
#[ignore = "it installs another runtime"]
fn julia() {
    let (scene, julia) =
        (Scene::new(), conda::environment("julia", "julia=1.12").join("bin/julia"));
    let julia = Cmd::new(julia).arg("-e").arg(JULIA).env("HOME=/tmp ENABLE_JITPROFILING=1");
    let run = scene.record("", contained("cd /tmp", julia));
    assert_named(&scene.profile(), &run, &["julia_hot"]);
}

#[test]
#[ignore = "it installs another runtime"]
fn wasmtime() {
    let (scene, python) =
        (Scene::new(), pypi::python_with("/usr/bin/python3".as_ref(), "wasmtime==51.0.0"));
    let run = scene.record("", contained("cd /tmp", Cmd::new(python).arg("-c").arg(WASMTIME)));
    assert_named(&scene.profile(), &run, &["hot"]);
}
