//! A service forks into a mount namespace with no files. Its binary exists only on the host.

use nsprof_tests::{Scene, Spin};

/// A sandboxed child that is sampled first is named, and does not spoil its sibling's names.
#[test]
fn profiler_early_sandbox_first() {
    profile_from_the_start("[ empty-root burn 300 ] wait [ burn 300 ] wait");
}

/// A sandboxed child is named after a sibling outside has been.
#[test]
fn profiler_early_sibling_first() {
    profile_from_the_start("[ burn 300 ] wait [ empty-root burn 300 ] wait");
}

/// A process that forks only once it is in the sandbox passes its names on.
#[test]
fn fork_inside_the_sandbox() {
    profile_from_the_start("empty-root [ burn 300 ] wait burn 300");
}

/// A sandbox that is older than the profiler, and is sampled first, is named, as is its sibling.
#[test]
fn profiler_late_sandbox_first() {
    profile_late("empty-root pause burn 300", "pause burn 300");
}

/// A sandbox that is older than the profiler is named after a sibling outside has been.
#[test]
fn profiler_late_sibling_first() {
    profile_late("pause burn 300", "empty-root pause burn 300");
}

fn profile_from_the_start(steps: &str) {
    let scene = Scene::new();
    let service = Spin::named("service").build();
    for burn in scene.record("", service.steps(steps)).burns::<2>() {
        scene.profile().assert_named(&service, &burn);
    }
}

/// Both children are in place before the profiler starts. The second burns when the first is done.
fn profile_late(first: &str, second: &str) {
    let scene = Scene::new();
    let service = Spin::named("service").build();
    let children = [first, second]
        .map(|steps| scene.start_paused(service.steps(&format!("[ {steps} ] wait"))));
    let profiler = scene.start_recording("");
    let burns = children.map(|child| child.finish().exited_with(0).burn());
    profiler.interrupt();
    for burn in burns {
        scene.profile().assert_named(&service, &burn);
    }
}
