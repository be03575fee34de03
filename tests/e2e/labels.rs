//! Labels, and `--where` on them.

use nsprof_tests::{Cmd, Scene, Spin};

/// A thread's samples carry its process's ids, name, path and build ID, its own name, and the host.
#[test]
fn every_label_of_a_thread() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let burn = scene.record("", spin.steps("new-pid-ns [ burn-thread worker 400 ] wait")).burn();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let profile = scene.profile();
    profile.assert_under(&spin.burn_frames(), &burn);
    for sample in &profile.labelled("thread", "worker").under(&["spin_hot"]).samples {
        assert_eq!(sample.label("pid"), burn.pid.to_string());
        assert_eq!(sample.label("ns_pid"), "1");
        assert_eq!(sample.label("comm"), "spin");
        assert_eq!(sample.label("exe"), spin.path.to_str().unwrap());
        assert_eq!(sample.label("build_id"), spin.build_id());
        assert_eq!(sample.label("node"), host);
    }
}

/// `NODE_NAME` takes the place of the host name.
#[test]
fn node_name_from_the_environment() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let record = Cmd::record("").on(spin.steps("burn 300")).env("NODE_NAME=rack-7");
    let burn = scene.run(record).exited_with(0).burn();
    scene.profile().labelled("node", "rack-7").assert_named(&spin, &burn);
}

/// A process that renames itself has each name for its own time.
#[test]
fn comm_is_that_of_the_moment() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let [before, after] = scene.record("", spin.steps("burn 300 name renamed burn 400")).burns();
    scene.profile().labelled("comm", "spin").assert_named(&spin, &before);
    scene.profile().labelled("comm", "renamed").assert_named(&spin, &after);
}

/// A glob narrows everything visible, processes that start later included.
#[test]
fn where_glob_on_later_processes() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let profiler = scene.start_recording("--where comm=web-*");
    let [web, other] = ["web-1", "db-web-1"]
        .map(|name| scene.run(spin.steps(&format!("name {name} burn 300"))).burn());
    profiler.interrupt();
    let profile = scene.profile();
    profile.assert_named(&spin, &web);
    profile.assert_absent(&other);
    assert_eq!(profile.labelled("comm", "web-1").time(), profile.time(), "{profile}");
}

/// Every `--where` must hold, on text and numbers, negated or not.
#[test]
fn where_clauses_must_all_hold() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let steps = "burn 200 new-pid-ns [ burn 300 burn-thread gc 200 ] wait";
    let flags = "--where ns_pid=1 --where thread!=g? --where exe=*/spin";
    let [not_init, kept, collector] = scene.record(flags, spin.steps(steps)).burns();
    let profile = scene.profile();
    profile.assert_named(&spin, &kept);
    profile.assert_absent(&not_init);
    profile.assert_absent(&collector);
}

/// A label that a sample does not have is empty.
#[test]
fn where_on_a_missing_label() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let burn = scene.record("--where pod=", spin.steps("burn 300")).burn();
    scene.profile().assert_named(&spin, &burn);
    let burn = scene.record("--where pod!=", spin.steps("burn 100")).burn();
    scene.profile().assert_absent(&burn);
}
