//! Binaries on unusual filesystems, from each linker, and ones that do not stay put.

use std::fs;

use nsprof_tests::{Cmd, Program, Scene, Spin, eventually};

/// The output of each linker is named, as PIE, non-PIE and static.
#[test]
fn every_linker_and_layout() {
    let scene = Scene::new();
    for linker in ["bfd", "gold", "lld"] {
        for layout in ["-pie", "-no-pie", "-static"] {
            let app = Program::inlined("app", &format!("-fuse-ld={linker} {layout}"));
            let burn = scene.record("", app.steps("")).burn();
            scene.profile().assert_described(&app, &burn);
        }
    }
}

/// Programs in two btrfs subvolumes, with one inode number, each get their own names.
#[test]
fn btrfs_subvolumes() {
    let scene = Scene::new();
    let apps = ["app", "foe"].map(|name| Spin::named(name).build());
    let script = r#"truncate -s 128M disk && mkfs.btrfs -q disk && mkdir mnt &&
        mount -o loop disk mnt && btrfs subvolume create mnt/app && btrfs subvolume create mnt/foe &&
        cp "$0" mnt/app/run && cp "$1" mnt/foe/run &&
        test $(stat -c %i mnt/app/run) = $(stat -c %i mnt/foe/run)"#;
    scene.run(Cmd::shell(script).arg(&apps[0]).arg(&apps[1])).exited_with(0);
    let older = scene.start_paused(Cmd::new("mnt/app/run").words("pause burn 300"));
    let profiler = scene.start_recording("");
    let newer = scene.start(Cmd::new("mnt/foe/run").words("burn 300"));
    let burns = [older, newer].map(|process| process.finish().burn());
    profiler.interrupt();
    for (app, burn) in apps.iter().zip(burns) {
        scene.profile().assert_named(app, &burn);
    }
}

/// A program that runs from a memfd is named.
#[test]
fn memfd() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let steps = Program::stunts("loader").steps("exec-memfd").arg(&spin).words("burn 300");
    let burn = scene.record("", steps).burn();
    scene.profile().assert_named(&spin, &burn);
}

/// A program keeps its names when its path is emptied, or given to another file or to a FIFO.
#[test]
fn path_no_longer_leads_to_the_file() {
    let [app, foe] = ["app", "foe"].map(|name| Spin::named(name).build());
    for change in ["rm run", r#"cp "$0" new && mv new run"#, "rm run && mkfifo run"] {
        let scene = Scene::new();
        fs::copy(&app.path, scene.path("run")).unwrap();
        let running = scene.start_paused(Cmd::new("./run").words("pause burn 300"));
        scene.run(Cmd::shell(change).arg(&foe)).exited_with(0);
        let profiler = scene.start_recording("");
        let burn = running.finish().burn();
        profiler.interrupt();
        scene.profile().assert_named(&app, &burn);
    }
}

/// When a binary is overwritten in place between runs, each run has its own names.
#[test]
fn overwritten_between_runs() {
    let scene = Scene::new();
    let apps = ["app", "foe"].map(|name| Spin::named(name).build());
    let script = Cmd::shell(r#"for app in "$0" "$1" "$0"; do cp "$app" run; ./run burn 300; done"#);
    let burns = scene.record("", script.arg(&apps[0]).arg(&apps[1])).burns::<3>();
    for (app, burn) in apps.iter().cycle().zip(burns) {
        scene.profile().assert_named(app, &burn);
    }
}

/// 30 containers, each on its own tmpfs and gone after 50 ms, are named.
#[test]
fn thirty_brief_containers() {
    let scene = Scene::new();
    let app = Spin::named("app").flags("-static").build();
    let once = Spin::named("runtime").build().steps("carry").arg(&app);
    let once = once.words("new-pid-ns [ empty-root drop /app exec /app burn 50 ] wait");
    let script = Cmd::shell(&format!("for run in $(seq 30); do {once}; done"));
    let burns = scene.record("", script).burns::<30>();
    scene.profile().assert_named_in_total(&app, &burns);
}

/// 2,000 files that run and are deleted are named with 256 descriptors, and then let go.
#[test]
fn two_thousand_binaries() {
    let (scene, app) = (Scene::new(), Spin::named("app").build());
    scene.run(Cmd::shell("mkdir mnt && mount -t tmpfs bin mnt")).exited_with(0);
    let mut profiler = scene.start(Cmd::new("prlimit").arg("--nofile=256").then(Cmd::record("")));
    profiler.await_sampling();
    let script = r#"for n in $(seq 2000); do
        { cat "$0"; echo $n; } > mnt/$n; chmod +x mnt/$n; mnt/$n burn 3; rm mnt/$n; done"#;
    let burns = scene.run(Cmd::shell(script).arg(&app)).all_burns();
    assert_eq!(burns.len(), 2000);
    let unmount = || scene.run(Cmd::new("umount").arg("mnt")).stderr.is_empty();
    assert!(eventually(unmount), "the profiler keeps the filesystem busy");
    profiler.interrupt();
    scene.profile().under(&app.burn_frames()).assert_amounts_to_all(&burns);
}
