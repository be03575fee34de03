//! Code that the kernel supplies, outside its image.

use nsprof_tests::{Burn, Cmd, Frame, Profile, Program, Scene};

/// A BPF program that is loaded and unloaded under the profiler is named.
#[test]
fn bpf_program_loaded_later() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let burn = scene.record("", app.steps("load-bpf burn-bpf 400")).burn();
    assert_mostly_in(&scene.profile(), &burn, is_busy_program);
}

/// A BPF program that is older than the profiler is named.
#[test]
fn bpf_program_loaded_earlier() {
    profile_older_program("load-bpf pause burn-bpf 400 pause");
}

/// So is one that is also unloaded before the profile is written.
#[test]
fn bpf_program_loaded_earlier_and_gone() {
    profile_older_program("load-bpf pause burn-bpf 400");
}

/// The kernel is asked for its names, and `/proc/kallsyms` only for whether they may be known.
#[test]
fn names_need_only_the_first_line_of_kallsyms() {
    for (address, is_named) in [("ffffffff81000000", true), ("0000000000000000", false)] {
        let scene = Scene::new();
        let cover = format!("echo {address} T _text >one && mount --bind one /proc/kallsyms");
        scene.run(Cmd::shell(&cover)).exited_with(0);
        scene.record("", Cmd::new("dd").words("if=/dev/urandom of=/dev/null bs=1M count=50"));
        let profile = scene.profile();
        assert_eq!(profile.frames().any(|it| it.name == "vfs_read"), is_named, "{profile}");
    }
}

/// Time in the vDSO is named, below its callers.
#[test]
fn vdso() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let burn = scene.record("", app.steps("burn-clock 400")).burn();
    scene.profile().assert_named(&app, &burn);
    assert_mostly_in(&scene.profile(), &burn, |frame| {
        frame.module == "[vdso]" && frame.name.contains("clock_gettime")
    });
}

/// A 32-bit program's vDSO is not taken for generated code.
#[test]
#[cfg(target_arch = "x86_64")]
fn vdso_of_a_32_bit_program() {
    let scene = Scene::new();
    let app = Program::from_c("app", &["calls_32.c"], "-m32 -static -nostdlib -fno-pie");
    let run = scene.record("", app.steps(""));
    let profile = scene.profile();
    let in_vdso = profile.filter(|sample| sample.stack.iter().any(|it| it.module == "[vdso]"));
    assert!(in_vdso.time() > profile.time() / 2, "{profile}");
    assert!(!run.stderr.contains("perf map"), "{run}");
}

fn profile_older_program(steps: &str) {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let mut running = scene.start_paused(app.steps(steps));
    let profiler = scene.start_recording("");
    running.resume();
    let [burn] = running.await_burns();
    if !steps.ends_with("pause") {
        running.await_exit();
    }
    profiler.interrupt();
    assert_mostly_in(&scene.profile(), &burn, is_busy_program);
}

fn is_busy_program(frame: &Frame) -> bool {
    frame.module == "[bpf]" && frame.name.starts_with("bpf_prog_") && frame.name.ends_with("_busy")
}

/// The rest is the cost of getting there.
#[track_caller]
fn assert_mostly_in(profile: &Profile, burn: &Burn, wanted: impl Fn(&Frame) -> bool) {
    let within = profile.of(burn).filter(|sample| sample.stack.iter().any(&wanted));
    within.under(&["app_hot"]).assert_at_least(0.7, burn);
}
