//! `nsprof record -p`.

use nsprof_tests::{Scene, Spin};

/// Lists and repeated flags make a union, and a process outside it stays out.
#[test]
fn lists_and_repeats_are_a_union() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let chosen = [(); 3].map(|()| scene.start_paused(spin.steps("pause burn 300")));
    let [a, b, c] = chosen.each_ref().map(|process| process.pid());
    let profiler = scene.start_recording(&format!("-p {a},{b} --pid {c}"));
    let bystander = scene.run(spin.steps("burn 200")).burn();
    let burns = chosen.map(|process| process.finish().burn());
    profiler.finish().exited_with(0);
    burns.iter().for_each(|burn| scene.profile().assert_named(&spin, burn));
    scene.profile().assert_absent(&bystander);
}

/// Descendants are profiled, whether they were born before the profiler or after.
#[test]
fn old_and_new_descendants() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let steps = "[ [ pause burn 300 [ burn 300 ] wait ] wait ] wait [ burn 300 ] wait";
    let ancestor = scene.start_paused(spin.steps(steps));
    let profiler = scene.start_recording(&format!("-p {}", ancestor.pid()));
    let burns = ancestor.finish().burns::<3>();
    profiler.finish().exited_with(0);
    burns.iter().for_each(|burn| scene.profile().assert_named(&spin, burn));
}

/// Recording goes on after the first PID exits, and stops by itself after the last.
#[test]
fn stops_at_the_last_exit() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let [first, last] =
        ["pause", "pause burn 400"].map(|steps| scene.start_paused(spin.steps(steps)));
    let profiler = scene.start_recording(&format!("-p {},{}", first.pid(), last.pid()));
    first.finish().exited_with(0);
    let burn = last.finish().burn();
    profiler.finish().exited_with(0);
    scene.profile().assert_named(&spin, &burn);
}

/// A stranger that takes over a chosen PID is not profiled.
#[test]
fn reused_pid_is_not_the_target() {
    let scene = Scene::new();
    let [spin, heir] = ["spin", "heir"].map(|name| Spin::named(name).build());
    let [first, last] =
        ["pause", "pause burn 300"].map(|steps| scene.start_paused(spin.steps(steps)));
    let freed = first.pid();
    let profiler = scene.start_recording(&format!("-p {freed},{}", last.pid()));
    first.finish().exited_with(0);
    let stranger = scene.run(heir.steps(&format!("next-pid {freed} [ burn 200 ] wait"))).burn();
    let burn = last.finish().burn();
    profiler.finish().exited_with(0);
    scene.profile().assert_named(&spin, &burn);
    scene.profile().assert_absent(&stranger);
}

/// At `-d` the profiler stops, and leaves alone a process that it did not start.
#[test]
fn duration_leaves_the_process_running() {
    let scene = Scene::new();
    let idle = scene.start_paused(Spin::named("spin").build().steps("pause"));
    scene.start_recording(&format!("-d 300ms -p {}", idle.pid())).finish().exited_with(0);
    idle.finish().exited_with(0);
}
