//! A binary that exists only inside a container.

use std::fs;

use nsprof_tests::{Cmd, Program, Scene, Spin};

/// A container that starts and ends under the profiler is named, under the path that it saw.
#[test]
fn profiler_starts_before_the_container() {
    let scene = Scene::new();
    let app = Spin::named("app").flags("-static").build();
    let burn = scene.record("", container(&app, "/srv/app", "burn 400")).burn();
    let profile = scene.profile();
    profile.assert_named(&app, &burn);
    profile.labelled("exe", "/srv/app").under(&["app_hot"]).assert_amounts_to(&burn);
    assert!(profile.frames().filter(|f| f.name == "app_hot").all(|f| f.module == "/srv/app"));
}

/// A container that is older than the profiler, and gone before it stops, is named.
#[test]
fn profiler_starts_after_the_container() {
    let scene = Scene::new();
    let app = Spin::named("app").flags("-static").build();
    let running = scene.start_paused(container(&app, "/srv/app", "pause burn 400"));
    let profiler = scene.start_recording("");
    let burn = running.finish().burn();
    profiler.interrupt();
    scene.profile().assert_named(&app, &burn);
}

/// Where the host has another program at the same path, its names are never used.
#[test]
fn host_has_another_file_at_that_path() {
    let scene = Scene::new();
    let [app, decoy] = ["app", "foe"].map(|name| Spin::named(name).flags("-static").build());
    let path = scene.path("server").display().to_string();
    fs::copy(&decoy.path, &path).unwrap();
    let burn = scene.record("", container(&app, &path, "burn 400")).burn();
    scene.profile().assert_named(&app, &burn);
}

/// Two containers, each with its own PID 1 and its own program at one path, are never mixed.
#[test]
fn two_containers_use_the_same_path() {
    let scene = Scene::new();
    let apps = ["app", "foe"].map(|name| Spin::named(name).flags("-static").build());
    let profiler = scene.start_recording("");
    let running = apps.each_ref().map(|app| scene.start(container(app, "/server", "burn 400")));
    let burns = running.map(|container| container.finish().burn());
    profiler.interrupt();
    for (app, burn) in apps.iter().zip(burns) {
        scene.profile().assert_named(app, &burn);
    }
}

/// Runs a copy of `program` as PID 1, from `path` in a root that holds nothing else.
fn container(program: &Program, path: &str, steps: &str) -> Cmd {
    let enter = format!("new-pid-ns [ empty-root drop {path} exec {path} {steps} ] wait");
    Spin::named("runtime").build().steps("carry").arg(program).words(&enter)
}
