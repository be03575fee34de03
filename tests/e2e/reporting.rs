//! What nsprof tells the person who runs it.

use nsprof_tests::{Cmd, Scene, Spin};

/// The summary gives the hottest function, the sample count and the file, with no terminal codes.
#[test]
fn summary() {
    let scene = Scene::new();
    let run = scene.record("", Spin::named("spin").build().steps("burn 300"));
    assert!(run.began_sampling() && !run.stderr.contains(['\r', '\x1b']), "{run}");
    let taken = scene.profile().counted("samples taken").to_string();
    run.said("spin_hot").said("profile.pb.gz").said(&taken);
}

/// A terminal shows a line of progress that is redrawn as the count of samples grows.
#[test]
fn progress_on_a_terminal() {
    let scene = Scene::new();
    let _busy = scene.start(Spin::named("spin").build().steps("burn 60000"));
    let mut terminal = scene.start(Cmd::record("").on_terminal());
    terminal.await_output("three states of progress", |output| {
        let screen = output.stdout();
        // A line that is drawn over ends in a bare carriage return.
        let screen = screen.replace("\r\n", "\n");
        let drawn_over = screen.split_inclusive(['\r', '\n']).filter(|line| line.ends_with('\r'));
        let mut states: Vec<_> = drawn_over.filter(|line| line.contains("samples")).collect();
        states.dedup();
        states.len() >= 3
    });
    terminal.type_in("\x03");
    terminal.await_exit().exited_with(0);
}

/// A target that never ran gives a valid, empty profile and a warning.
#[test]
fn empty_because_idle() {
    let scene = Scene::new();
    let idle = scene.start_paused(Spin::named("spin").build().steps("pause"));
    let run = scene.run(Cmd::record(&format!("-d 300ms -p {}", idle.pid())));
    run.exited_with(0).said("warning").said("no samples");
    assert!(scene.profile().samples.is_empty(), "{}", scene.profile());
}

/// When `--where` is why the profile is empty, the warning says so.
#[test]
fn empty_because_of_where() {
    let scene = Scene::new();
    let run = scene.record("--where comm=nobody", Spin::named("spin").build().steps("burn 100"));
    run.said("warning").said("--where");
    assert!(scene.profile().samples.is_empty(), "{}", scene.profile());
}

/// The BPF program's own log is shown with `-v`, and only then.
#[test]
fn verbose_shows_the_kernel_side() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    scene.record("-v", spin.steps("burn 200")).said("first sample on CPU");
    let quiet = scene.record("", spin.steps("burn 200"));
    assert!(!quiet.stderr.contains("first sample on CPU"), "{quiet}");
}
