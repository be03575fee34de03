//! Processes that are gone before anyone could read their `/proc`.

use nsprof_tests::{Cmd, Scene, Spin};

/// 200 runs of a program that lives for 10 ms are named.
#[test]
fn two_hundred_runs() {
    let scene = Scene::new();
    let brief = Spin::named("brief").build();
    let script = Cmd::shell(r#"for run in $(seq 200); do "$0" burn 10; done"#).arg(&brief);
    let burns = scene.record("", script).burns::<200>();
    scene.profile().assert_named_in_total(&brief, &burns);
}

/// 200 children that never exec, of a parent older than the profiler, are named.
#[test]
fn two_hundred_forks() {
    let scene = Scene::new();
    let brief = Spin::named("brief").build();
    let parent = scene.start_paused(brief.steps("pause").words(&"[ burn 10 ] wait ".repeat(200)));
    let profiler = scene.start_recording("");
    let burns = parent.finish().burns::<200>();
    profiler.interrupt();
    scene.profile().assert_named_in_total(&brief, &burns);
}
