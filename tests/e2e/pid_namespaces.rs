//! The profiler is in a PID namespace, as in every scene, and its workloads are further down.

use nsprof_tests::{Burn, Cmd, Program, Scene, Spin};

/// A workload that outlives the profiler has the profiler's `pid` for it, and `ns_pid` 1.
#[test]
fn workload_is_still_alive() {
    let scene = Scene::new();
    let nested = Spin::named("nested").build();
    let profiler = scene.start_recording("");
    let mut running = scene.start(two_levels_down(&nested, "burn 400 pause"));
    let [burn] = running.await_burns();
    profiler.interrupt();
    assert!(running.is_running());
    assert_named_as_init(&scene, &nested, &burn);
}

/// Both numbers are right after the workload and its namespaces have gone.
#[test]
fn workload_has_exited() {
    let scene = Scene::new();
    let nested = Spin::named("nested").build();
    let profiler = scene.start_recording("");
    let burn = scene.run(two_levels_down(&nested, "burn 400")).burn();
    profiler.interrupt();
    assert_named_as_init(&scene, &nested, &burn);
}

/// Both numbers are right for a workload that is older than the profiler.
#[test]
fn workload_is_older_than_the_profiler() {
    let scene = Scene::new();
    let nested = Spin::named("nested").build();
    let running = scene.start_paused(two_levels_down(&nested, "pause burn 400"));
    let profiler = scene.start_recording("");
    let burn = running.finish().burn();
    profiler.interrupt();
    assert_named_as_init(&scene, &nested, &burn);
}

/// When another program takes over the workload's PID, each keeps its own names and `ns_pid`.
#[test]
fn pid_is_reused() {
    let scene = Scene::new();
    let [nested, heir] = ["nested", "heir"].map(|name| Spin::named(name).build());
    let profiler = scene.start_recording("");
    let first = scene.run(two_levels_down(&nested, "burn 400")).burn();
    let mut running =
        scene.start(heir.steps(&format!("next-pid {} [ burn 300 pause ] wait", first.pid)));
    let [second] = running.await_burns();
    profiler.interrupt();
    assert_eq!((second.pid, second.ns_pid), (first.pid, first.pid));
    assert_named_as_init(&scene, &nested, &first);
    scene.profile().assert_named(&heir, &second);
}

/// Nothing appears from the namespace above the profiler's, or from one beside it.
#[test]
fn nothing_from_outside_appears() {
    let (scene, beside, above) = (Scene::new(), Scene::new(), Scene::without_namespaces());
    let [nested, outsider] = ["nested", "outsider"].map(|name| Spin::named(name).build());
    let profiler = scene.start_recording("");
    beside.run(outsider.steps("burn 200")).exited_with(0);
    above.run(outsider.steps("burn 200")).exited_with(0);
    let burn = scene.run(two_levels_down(&nested, "burn 400")).burn();
    profiler.interrupt();
    assert_named_as_init(&scene, &nested, &burn);
    let strangers = scene
        .profile()
        .filter(|sample| sample.label("comm") == "outsider" || sample.label("pid") == "0");
    assert!(strangers.samples.is_empty(), "{strangers}");
}

/// The numbers are right too for a profiler with no namespace of its own.
#[test]
fn profiler_is_not_in_a_new_namespace() {
    let scene = Scene::without_namespaces();
    let nested = Spin::named("nested").build();
    let burn = scene.record("", two_levels_down(&nested, "burn 400")).burn();
    assert_named_as_init(&scene, &nested, &burn);
}

fn two_levels_down(program: &Program, steps: &str) -> Cmd {
    program.steps(&format!("new-pid-ns [ new-pid-ns [ {steps} ] wait ] wait"))
}

#[track_caller]
fn assert_named_as_init(scene: &Scene, program: &Program, burn: &Burn) {
    assert!(burn.ns_pid == 1 && burn.pid > 1, "{burn:?} is not PID 1 further down");
    scene.profile().assert_named(program, burn);
}
