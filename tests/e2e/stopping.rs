//! Ending a recording early keeps what was sampled.

use nsprof_tests::{Cmd, Scene, Signal, Spin};

/// SIGINT ends the recording with status 0 and a whole profile.
#[test]
fn sigint() {
    stop_with(Signal::INT);
}

/// SIGTERM ends the recording with status 0 and a whole profile.
#[test]
fn sigterm() {
    stop_with(Signal::TERM);
}

/// Ctrl-C on a terminal, which signals the whole process group, keeps the samples and their names.
#[test]
fn ctrl_c() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut terminal = scene.start(Cmd::record("").on_terminal());
    terminal.await_output("sampling", |screen| screen.stdout().contains("nsprof: sampling"));
    let burn = scene.run(spin.steps("burn 400")).burn();
    terminal.type_in("\x03");
    terminal.await_exit().exited_with(0);
    scene.profile().assert_named(&spin, &burn);
}

/// Ctrl-C on a terminal ends COMMAND too, and the profile has its time.
#[test]
fn ctrl_c_with_a_command() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut terminal =
        scene.start_paused(Cmd::record("").on(spin.steps("burn 400 pause")).on_terminal());
    terminal.type_in("\x03");
    terminal.await_exit();
    let burn = terminal.finish().exited_with(128 + libc::SIGINT).burn();
    scene.profile().assert_named(&spin, &burn);
}

/// SIGTERM to nsprof alone still ends a recording of a COMMAND, and the profile has its time.
#[test]
fn sigterm_with_a_command() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut profiler = scene.start_paused(Cmd::record("").on(spin.steps("burn 400 pause")));
    profiler.signal(Signal::TERM);
    let burn = profiler.await_exit().burn();
    scene.profile().assert_named(&spin, &burn);
}

fn stop_with(signal: Signal) {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let profiler = scene.start_recording("");
    let burn = scene.run(spin.steps("burn 400")).burn();
    profiler.signal(signal);
    profiler.finish().exited_with(0);
    scene.profile().assert_named(&spin, &burn);
}
