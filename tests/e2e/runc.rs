//! Containers as runc makes them.

use nsprof_tests::{Cmd, Container, Program, Scene};

const MUSL_LOADER: &str = "/lib/ld-musl-x86_64.so.1";

/// A program on an overlay root is named, with lines, under the path that it saw.
#[test]
fn overlay_root() {
    let (scene, app) = (Scene::new(), Program::inlined("app", ""));
    assert_named_early_and_late(&scene, Container::new(&scene).with_host_system(), &app);
}

/// The same holds in a user namespace.
#[test]
fn user_namespace() {
    let (scene, app) = (Scene::new(), Program::inlined("app", "-static"));
    assert_named_early_and_late(&scene, Container::new(&scene).with_user_namespace(), &app);
}

/// A program is named in an image that holds only it and musl.
#[test]
fn musl() {
    let (scene, app) = (Scene::new(), Program::musl("app", ""));
    let container = Container::new(&scene).with_file(MUSL_LOADER, MUSL_LOADER);
    assert_named_early_and_late(&scene, container, &app);
}

fn assert_named_early_and_late(scene: &Scene, container: Container, app: &Program) {
    let container = container.with_file(&app.path, "/srv/app");
    let burn = container.burn(&scene.record("", container.running(Cmd::new("/srv/app"))));
    assert_eq!(burn.ns_pid, 1);
    scene.profile().labelled("exe", "/srv/app").assert_described(app, &burn);

    let running = scene.start_paused(container.running(Cmd::new("/srv/app").arg("pause")));
    let profiler = scene.start_recording("");
    let burn = container.burn(&running.finish());
    profiler.interrupt();
    scene.profile().labelled("exe", "/srv/app").assert_described(app, &burn);
}
