//! A container chooses its build IDs, debug links and symlinks. None of them reaches outside it.

use std::os::unix::fs::symlink;
use std::path::Path;

use nsprof_tests::{Cmd, Container, Program, Scene, Spin, Split};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;

/// Symlinks to a host file, a debug link that climbs to it, and a path beside it do not open it.
#[test]
fn host_file_is_never_opened() {
    let (scene, app) = (Scene::new(), Program::inlined("app", "-static"));
    let split = Split::of(&scene, &app);
    let climbing = format!("../../../../../../../../..{}", split.debug.display());
    let mut link = climbing.clone().into_bytes();
    link.resize((link.len() + 1).next_multiple_of(4) + size_of::<u32>(), 0);
    std::fs::write(scene.path("link"), link).unwrap();
    let relink = Cmd::new("objcopy").words("--update-section .gnu_debuglink=link app climber");
    scene.run(relink).exited_with(0);

    let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watch, &split.debug, WatchFlags::OPEN).unwrap();
    let beside = scene.path("aside/app").display().to_string();
    for (file, path) in [("app", "/srv/app"), ("climber", "/srv/app"), ("app", &beside)] {
        let mut container = Container::new(&scene).with_file(scene.path(file), path);
        // Its own `/tmp` would hide a path in the scene's folder.
        container.config["mounts"].as_array_mut().unwrap().retain(|m| m["destination"] != "/tmp");
        let by_id = format!("/usr/lib/debug/{}", app.build_id_path());
        symlink(&split.debug, container.in_image(&by_id)).unwrap();
        symlink(&climbing, container.in_image("/srv/app.debug")).unwrap();
        let burn = container.burn(&scene.record("", container.running(Cmd::new(path))));
        scene.profile().assert_unnamed(Path::new(path), "stripped", &burn);
    }
    assert_eq!(rustix::io::read(&watch, &mut [0; 256]), Err(Errno::AGAIN), "it was opened");
}

/// A debug file with a copied build ID serves only its container, even for the very same binary.
#[test]
fn planted_debug_file() {
    assert_victim_unnamed(|scene, victim, forged| {
        let container = Container::new(scene).with_mount(victim, "/srv/app");
        container.with_file(&forged.path, &format!("/usr/lib/debug/{}", forged.build_id_path()))
    });
}

/// A program with a copied build ID lends no names to the original.
#[test]
fn planted_program() {
    assert_victim_unnamed(|scene, _, forged| {
        Container::new(scene).with_file(&forged.path, "/srv/app")
    });
}

/// The planter runs first, and is still alive when the victim does.
fn assert_victim_unnamed(plant: impl Fn(&Scene, &Path, &Program) -> Container) {
    let scene = Scene::new();
    let app = Spin::named("app").flags("-static").build();
    let copied_id = format!("-static -Wl,--build-id=0x{}", app.build_id());
    let forged = Spin::named("foe").flags(&copied_id).build();
    let split = Split::of(&scene, &app);
    let planter = plant(&scene, &split.stripped, &forged);
    let victim = Container::new(&scene).with_mount(&split.stripped, "/srv/app");
    let profiler = scene.start_recording("");
    let planting =
        scene.start_paused(planter.running(Cmd::new("/srv/app").words("burn 300 pause")));
    let burn = victim.burn(&scene.run(victim.running(Cmd::new("/srv/app").words("burn 300"))));
    let planted = planter.burn(&planting.finish());
    profiler.interrupt();
    scene.profile().assert_under(&forged.burn_frames(), &planted);
    scene.profile().assert_unnamed(Path::new("/srv/app"), "stripped", &burn);
}
