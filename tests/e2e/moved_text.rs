//! Code that a program has moved out of its file's mapping, as is done for huge pages.

use nsprof_tests::{Burn, Cmd, Frame, Profile, Program, Scene};

const WAYS: [&str; 4] = ["mremap", "mremap-late", "copy-back", "memfd"];

fn mover(flags: &str) -> Program {
    Program::from_c("app", &["moved_text.c", "burn.c"], &format!("-DPREFIX=app {flags}"))
}

/// Has each command move its code before the profiler starts, and again after. It then burns.
fn profile_all(commands: impl Iterator<Item = Cmd> + Clone) -> (Profile, Vec<Burn>) {
    let scene = Scene::new();
    let start = |command: Cmd| scene.start_paused(command.words("pause burn 250 pause"));
    let mut running: Vec<_> = commands.clone().map(start).collect();
    let profiler = scene.start_recording("");
    running.extend(commands.map(start));
    let burns = running.iter_mut().flat_map(|process| {
        process.resume();
        process.await_burns::<1>()
    });
    let burns = burns.collect();
    profiler.interrupt();
    (scene.profile(), burns)
}

/// A program that has moved all of its own code keeps its names, its stacks and its `exe` label.
#[test]
fn a_programs_own_code() {
    for flags in ["-pie", "-no-pie -Wl,-z,noseparate-code", "-fuse-ld=lld"] {
        let app = mover(flags);
        let (profile, burns) = profile_all([app.steps("mremap")].into_iter());
        let profile = profile.labelled("exe", app.path.display());
        let whole = profile.filter(|sample| sample.stack[0].name == "_start");
        burns.iter().for_each(|burn| whole.assert_named(&app, burn));
    }
}

/// So does a library, however it is moved.
#[test]
fn a_librarys_code() {
    let (app, library) = (mover(""), Program::library("lib"));
    let (profile, burns) =
        profile_all(WAYS.iter().map(|way| app.steps("load").arg(&library).arg(way)));
    burns.iter().for_each(|burn| profile.assert_named(&library, burn));
}

/// Other bytes at the code's address get none of its names.
#[test]
fn other_bytes_stay_unnamed() {
    let (app, library) = (mover(""), Program::library("lib"));
    let (profile, burns) =
        profile_all(WAYS.iter().map(|way| app.steps("load").arg(&library).arg("forge").arg(way)));
    for burn in &burns {
        let theirs = profile.of(burn);
        theirs.assert_amounts_to(burn);
        assert!(theirs.under(&["lib_outer"]).samples.is_empty(), "{burn:?} in\n{theirs}");
    }
}

/// Code that is patched after it has been compared loses its names, though its process ends first.
#[test]
fn patched_bytes_lose_their_names() {
    let (scene, app, library) = (Scene::new(), mover(""), Program::library("lib"));
    let steps = app.steps("load").arg(&library).words("copy-back writable burn 300 patch burn 700");
    let [_, patched] = scene.record("", steps).burns();
    let theirs = scene.profile().of(&patched);
    let in_library = |frame: &Frame| frame.name.starts_with("lib_");
    let forged = theirs.filter(|sample| !sample.stack.iter().any(|it| it.name == "lib_hot"));
    assert!(forged.time() > patched.time / 2 && !forged.frames().any(in_library), "{theirs}");
}
