//! Whole stacks, with and without frame pointers and unwind tables.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use nsprof_tests::{C_FLAGS, Cmd, Profile, Program, Sample, Scene, Signal, paths};

const NO_FRAME_POINTERS: &str = "-fomit-frame-pointer";
const NO_EH_FRAME: &str = "-fno-asynchronous-unwind-tables -fno-unwind-tables";

fn stacks(compiler: &str, flags: &str) -> Program {
    let sources = ["stacks.c", "burn.c"].map(|file| paths::workload_sources().join(file));
    let compiler = Cmd::new(compiler).words(C_FLAGS).words("-pthread -Wl,--build-id").words(flags);
    Program::built_by("stacks", sources.into_iter().fold(compiler, Cmd::arg))
}

pub fn is_whole(sample: &Sample) -> bool {
    sample.stack[0].name != "[truncated]"
}

/// Whether these functions are on the stack in this order, outermost first.
pub fn passes_through(sample: &Sample, calls: &[&str]) -> bool {
    let mut names = sample.stack.iter().map(|frame| frame.name.as_str());
    calls.iter().all(|call| names.any(|name| name == *call))
}

#[track_caller]
pub fn assert_whole(program: &Program, way: &str, calls: &[&str]) -> Profile {
    let scene = Scene::new();
    let burn = scene.record("", program.steps(way).arg("250")).burn();
    let profile = scene.profile().of(&burn).under(&["spin_outer", "spin_middle", "spin_hot"]);
    let whole = profile.filter(|sample| is_whole(sample) && passes_through(sample, calls));
    eprintln!("{way} in {}", program.path.display());
    whole.assert_amounts_to(&burn);
    whole
}

fn assert_every_way_is_whole(program: &Program) {
    assert_whole(program, "callback", &["main", "callback", "compare"]);
    assert_whole(program, "signal_handler", &["main", "signal_handler", "raise", "handler"]);
    assert_whole(program, "signal_stack", &["main", "signal_stack", "raise", "handler"]);
    assert_whole(program, "thread", &["thread_main"]);
    assert_whole(program, "holes", &["main", "holes"]);
    let vdso = assert_whole(program, "vdso", &["main", "vdso"]);
    assert!(vdso.frames().any(|frame| frame.module == "[vdso]"), "{vdso}");
    let system_calls = assert_whole(program, "system_calls", &["main", "system_calls"]);
    assert!(system_calls.frames().any(|frame| frame.is_in_kernel), "{system_calls}");
}

/// `.eh_frame` leads through libc callbacks, signal handlers, threads, the vDSO and system calls.
#[test]
fn without_frame_pointers() {
    assert_every_way_is_whole(&stacks("cc", NO_FRAME_POINTERS));
}

/// lld gives its PLT stubs no unwind information.
#[test]
fn stubs_without_unwind_information() {
    let program = stacks("cc", &format!("{NO_FRAME_POINTERS} -fuse-ld=lld"));
    // A stub is one instruction, and on some CPUs gets only one sample in a hundred.
    let mut profiles = (0..8).map(|_| assert_whole(&program, "stubs", &["main", "stubs"]));
    assert!(profiles.any(|profile| profile.frames().any(|it| it.name == "sched_getcpu@plt")));
}

/// A static binary has no `.eh_frame_hdr`, and its stacks are whole all the same.
#[test]
fn static_binary() {
    assert_every_way_is_whole(&stacks("cc", &format!("{NO_FRAME_POINTERS} -static")));
}

/// musl has no unwind tables at all, not even for its signal trampoline.
#[test]
fn musl() {
    assert_every_way_is_whole(&stacks("musl-gcc", &format!("{NO_FRAME_POINTERS} -static")));
}

/// `.debug_frame` is used although the C library's start-up code brings an `.eh_frame`.
#[test]
fn debug_frame_only() {
    let program = stacks("cc", &format!("{NO_FRAME_POINTERS} {NO_EH_FRAME}"));
    assert_whole(&program, "holes", &["main", "holes"]);
}

/// With no tables, a leaf that sets up no frame still keeps its caller.
#[test]
fn no_unwind_information() {
    for frame_pointers in ["-momit-leaf-frame-pointer", NO_FRAME_POINTERS] {
        let program = stacks("cc", &format!("{frame_pointers} {NO_EH_FRAME} -g0"));
        assert_whole(&program, "callback", &["main", "callback", "compare"]);
    }
}

/// Each of 1,100 frames is there, once.
#[test]
fn deep_stack() {
    let profile = assert_whole(&stacks("cc", NO_FRAME_POINTERS), "deep", &["main", "deep"]);
    for sample in &profile.samples {
        assert_eq!(sample.stack.iter().filter(|frame| frame.name == "descend").count(), 1100);
    }
}

/// Past the limit a stack says that it is cut, keeps its leaf, and is counted.
#[test]
fn too_deep_is_truncated() {
    let scene = Scene::new();
    let burn = scene.record("", stacks("cc", NO_FRAME_POINTERS).steps("too_deep 250")).burn();
    let cut = scene.profile().filter(|sample| !is_whole(sample));
    cut.under(&["descend", "spin_outer", "spin_middle", "spin_hot"]).assert_amounts_to(&burn);
    assert_eq!(cut.counted("stacks truncated"), cut.count());
}

/// The kernel's walk of the frame pointers goes on where the snapshot ends.
#[test]
fn frame_pointers_reach_past_the_snapshot() {
    let scene = Scene::new();
    let burn = scene.record("", stacks("cc", "").steps("huge_frame 250")).burn();
    scene.profile().assert_under(&["main", "huge_frame", "spin_outer", "spin_middle"], &burn);
}

#[track_caller]
pub fn assert_99_percent_whole(profile: &Profile) {
    let cut = profile.filter(|sample| !is_whole(sample));
    assert!(profile.time() > Duration::from_millis(150), "too little ran:\n{profile}");
    let percent = 100.0 * cut.time().div_duration_f64(profile.time());
    assert!(percent <= 1.0, "{percent:.1}% of the {:?} is in cut stacks:\n{cut}", profile.time());
}

/// Go's stacks are whole: frameless leaves, the scheduler's stack, the vDSO and C calls.
#[test]
fn go() {
    let build = Cmd::shell(r#"cd "$0" && exec go build -buildvcs=false "$@""#);
    let program =
        Program::built_by("go_stacks", build.arg(paths::workload_sources().join("go_stacks")));
    let scene = Scene::new();
    scene.record("", program.steps(""));
    let profile = scene.profile();
    assert_99_percent_whole(&profile);
    let deep = [&["main.main"][..], &["main.descend"; 301], &["main.leaf"]].concat();
    let in_c = vec!["main.main", "main.callC", "runtime.asmcgocall", "c_leaf"];
    for calls in [deep, in_c] {
        let leaf = profile.under(&calls[calls.len() - 1..]);
        assert!(leaf.time() > Duration::from_millis(50), "{profile}");
        assert_eq!(
            leaf.filter(|sample| passes_through(sample, &calls)).time(),
            leaf.time(),
            "{leaf}"
        );
    }
    let in_vdso =
        profile.filter(|sample| sample.stack.iter().any(|frame| frame.module == "[vdso]"));
    assert!(in_vdso.under(&["main.readClock"]).time() > Duration::from_millis(50), "{in_vdso}");
}

/// On the distribution's own programs and on rustc, 99% of stacks reach their root.
#[test]
fn real_programs() {
    let sources = paths::workload_sources();
    let rustc = Cmd::new("rustc").words("--print sysroot").run_tool();
    let jobs = [
        format!("for _ in 1 2 3; do /usr/bin/gcc -D_GNU_SOURCE -O2 -c {}/s*.c; done", sources.display()),
        "seq 400000 | /usr/bin/xz -T2 -3 --block-size=1MiB >/dev/null".to_owned(),
        "seq 200000 | LC_ALL=C /usr/bin/sort -R >/dev/null".to_owned(),
        "/usr/bin/perl -e '$h{$_} = join q(,), sort map { $_ * 3 } 1..20 for 1..80000'".to_owned(),
        "/usr/bin/python3 -c 'import json\nfor n in range(60000): json.loads(json.dumps([{1: n}] * 5))'".to_owned(),
        format!("{}/bin/rustc --edition=2024 --crate-type=lib -g {}/bench/generics.rs", rustc.trim(), sources.display()),
    ];
    for job in jobs {
        let scene = Scene::new();
        scene.record("", Cmd::shell(&job));
        assert_99_percent_whole(&scene.profile());
    }
}

/// What `eu-stack` shows of a stopped process is, call for call, a stack that we recorded.
#[test]
fn agrees_with_eu_stack() {
    let program = stacks("cc", NO_FRAME_POINTERS);
    let perl = Cmd::new("/usr/bin/perl").arg("-e").arg("@a = sort { 1 while 1 } 1, 2");
    let python = Cmd::new("/usr/bin/python3")
        .arg("-c")
        .arg("def key(_):\n while True: pass\nsorted([1], key=key)");
    for workload in [program.steps("callback 60000"), program.steps("deep 60000"), perl, python] {
        let scene = Scene::new();
        let running = scene.start(workload);
        let pid = running.pid().to_string();
        scene.run(Cmd::record("-d 0.4 -p").arg(&pid).env("NSPROF_NATIVE_ONLY=1")).exited_with(0);
        let callers = |sample: &Sample| -> Vec<(String, u64)> {
            let calls =
                sample.stack.iter().rev().filter(|frame| !frame.is_in_kernel && !frame.is_inlined);
            calls.skip(1).map(|frame| (frame.build_id.clone(), frame.offset)).collect()
        };
        let recorded: HashSet<_> = scene.profile().samples.iter().map(callers).collect();
        // A stop can land where no sample did.
        let stopped = (0..5).map(|_| {
            running.signal(Signal::STOP);
            let listing =
                scene.run(Cmd::new("eu-stack").words("-q -b -n 0 -p").arg(&pid)).exited_with(0);
            running.signal(Signal::CONT);
            sleep(Duration::from_millis(20));
            listing.stdout().lines().filter_map(build_id_and_offset).skip(1).collect::<Vec<_>>()
        });
        let mut stopped = stopped.inspect(|calls| eprintln!("eu-stack: {calls:x?}"));
        assert!(stopped.any(|calls| calls.len() > 4 && recorded.contains(&calls)), "{recorded:x?}");
    }
}

/// From a line such as `[BUILD_ID]@0x7f0000+0x27249`.
fn build_id_and_offset(line: &str) -> Option<(String, u64)> {
    let (build_id, rest) = line.trim().strip_prefix('[')?.split_once("]@")?;
    Some((build_id.to_owned(), u64::from_str_radix(rest.split_once("+0x")?.1, 16).ok()?))
}

/// While the profiler is stopped its ring fills. The totals stay true all the same, with none of
/// what another process has lost.
#[test]
fn stopping_the_profiler_loses_no_time() {
    let scene = Scene::new();
    let profiler = scene.start_recording("--where comm=stacks");
    profiler.signal(Signal::STOP);
    let burn = scene.run(stacks("cc", NO_FRAME_POINTERS).steps("deep 5500")).burn();
    scene.run(Program::stunts("other").steps("burn-clock 1000")).exited_with(0);
    profiler.signal(Signal::CONT);
    profiler.interrupt();
    let profile = scene.profile();
    profile.assert_amounts_to(&burn);
    assert_eq!(profile.of(&burn).count(), profile.count(), "{profile}");
    let cut = profile.counted("stacks cut by a full ring");
    assert!(cut > 0 && profile.counted("samples lost") > 0, "{profile}");
    assert!(profile.counted("stacks truncated") >= cut, "{profile}");
    assert_eq!(profile.under(&["[lost]"]).count(), profile.counted("samples lost"));
}

/// A reader that is held up for 50 ms cuts no stack, even when each sample carries 128 KiB.
#[test]
fn a_late_reader_cuts_nothing() {
    let scene = Scene::new();
    let profiler = scene.start_recording("--where comm=stacks");
    let workload = stacks("cc", NO_FRAME_POINTERS).steps("huge_frame 50");
    profiler.signal(Signal::STOP);
    scene.run(workload).exited_with(0);
    profiler.signal(Signal::CONT);
    profiler.interrupt();
    let profile = scene.profile();
    assert!(profile.counted("samples taken") > 25, "{profile}");
    assert_eq!(profile.counted("stacks cut by a full ring"), 0, "{profile}");
}
