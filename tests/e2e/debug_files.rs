//! Stripped programs, and each place that their names can come from.

use std::path::Path;

use nsprof_tests::{Cmd, Container, Program, Scene, Split};

/// With no debug file, frames keep module, offset and build ID, and the summary gives the remedy.
#[test]
fn none_at_all() {
    // Exported functions lie on both sides of `work`, and must not lend it their names.
    let (scene, app) = (Scene::new(), Program::inlined("app", "-rdynamic"));
    let split = Split::of(&scene, &app);
    let run = scene.record("", Cmd::new(&split.stripped));
    let profile = scene.profile();
    profile.assert_no_wrong_name(&app);
    let in_work = profile.under(&["app_hot", ""]).filter(|sample| {
        let frame = sample.stack.iter().rfind(|frame| !frame.is_in_kernel).unwrap();
        frame.name.is_empty()
            && Path::new(&frame.module) == split.stripped
            && frame.build_id == app.build_id()
            && (0x1000..0x2000).contains(&frame.offset)
    });
    in_work.assert_at_least(0.9, &run.burn());
    assert!(profile.counted("frames unnamed (stripped)") > 250, "{profile}");
    run.said(&format!("{} (stripped): install its debug package", split.stripped.display()));
}

/// A debug file is found beside the program, in the host's debug folder and under `--symbols`.
#[test]
fn on_the_host() {
    let app = Program::inlined("app", "");
    let by_id = app.build_id_path();
    for (flags, place) in [
        ("", "app.debug"),
        ("", ".debug/app.debug"),
        ("", &format!("system/{by_id}")),
        ("", "system/SCENE/app.debug"),
        ("--symbols store", &format!("store/{by_id}")),
        ("--symbols store", "store/any/name"),
    ] {
        let scene = Scene::new();
        let split = Split::of(&scene, &app);
        let place = place.replace("SCENE", &scene.path("").display().to_string());
        split.install_debug_file(&scene.path(&place));
        use_as_debug_folder(&scene, "system");
        let burn = scene.record(flags, Cmd::new(&split.stripped)).burn();
        scene.profile().assert_described(&app, &burn);
    }
}

/// A container's debug file is found in its image, by build ID and by link, or on the host.
#[test]
fn for_a_container() {
    let app = Program::inlined("app", "-static");
    let by_id = format!("/usr/lib/debug/{}", app.build_id_path());
    for place in [Some(&*by_id), Some("/srv/app.debug"), Some("/usr/lib/debug/srv/app.debug"), None]
    {
        let scene = Scene::new();
        let split = Split::of(&scene, &app);
        let container = Container::new(&scene).with_file(&split.stripped, "/srv/app");
        let on_host = || scene.path("system").join(app.build_id_path());
        split.install_debug_file(&place.map_or_else(on_host, |path| container.in_image(path)));
        use_as_debug_folder(&scene, "system");
        let burn = container.burn(&scene.record("", container.running(Cmd::new("/srv/app"))));
        scene.profile().assert_described(&app, &burn);
    }
}

/// A debug file from another build is not used, although it has the linked name.
#[test]
fn stale_debug_file() {
    let scene = Scene::new();
    let [app, foe] = ["app", "foe"].map(|name| Split::of(&scene, &Program::inlined(name, "")));
    foe.install_debug_file(&scene.path("app.debug"));
    let burn = scene.record("", Cmd::new(&app.stripped)).burn();
    scene.profile().assert_unnamed(&app.stripped, "stripped", &burn);
}

/// Sections compressed with zlib, in either style, or zstd give lines and inlined frames.
#[test]
fn compressed_sections() {
    let (scene, app) = (Scene::new(), Program::inlined("app", ""));
    for format in ["zlib", "zlib-gnu", "zstd"] {
        let compress = Cmd::new("objcopy").arg(format!("--compress-debug-sections={format}"));
        scene.run(compress.arg(&app).arg(format)).exited_with(0);
        let burn = scene.record("", Cmd::new(scene.path(format))).burn();
        scene.profile().assert_described(&app, &burn);
    }
}

/// So do a library's. With link-time optimisation, a function's name is in another unit than its code.
#[test]
fn compressed_sections_of_a_library() {
    for optimisation in ["", "-flto"] {
        let scene = Scene::new();
        let library = Program::inlined("app", &format!("-shared -fPIC -gz {optimisation}"));
        scene.run(Cmd::new("cc").arg(&library).words("-o launcher")).exited_with(0);
        let burn = scene.record("", Cmd::new(scene.path("launcher"))).burn();
        scene.profile().assert_described(&library, &burn);
    }
}

/// Names that dwz has moved to a shared file are found there.
#[test]
fn dwz() {
    let scene = Scene::new();
    let app = Program::inlined("app", "");
    let split = Split::of(&scene, &app);
    Split::of(&scene, &Program::inlined("twin", ""));
    let share = "mkdir -p system/.dwz &&
        dwz -m system/.dwz/shared.debug -M /usr/lib/debug/.dwz/shared.debug aside/*.debug &&
        grep -q count_up system/.dwz/shared.debug";
    scene.run(Cmd::shell(share)).exited_with(0);
    split.install_debug_file(&scene.path("system").join(app.build_id_path()));
    use_as_debug_folder(&scene, "system");
    let burn = scene.record("", Cmd::new(&split.stripped)).burn();
    scene.profile().assert_described(&app, &burn);
}

/// MiniDebugInfo names the functions of a stripped program.
#[test]
fn mini_debug_info() {
    let (scene, app) = (Scene::new(), Program::inlined("app", ""));
    let split = Split::of(&scene, &app);
    let embed = "objcopy --strip-debug aside/app.debug mini && xz mini &&
        objcopy --add-section .gnu_debugdata=mini.xz app";
    scene.run(Cmd::shell(embed)).exited_with(0);
    let burn = scene.record("", Cmd::new(&split.stripped)).burn();
    scene.profile().assert_named(&app, &burn);
}

/// Only the scene sees this mount. The folder is made on a private overlay if the host has none.
fn use_as_debug_folder(scene: &Scene, folder: &str) {
    let script = r#"mkdir -p "$0" && if ! test -d /usr/lib/debug; then
        mkdir -p layer/debug && mount -t overlay -o lowerdir=layer:/usr/lib overlay /usr/lib
        fi && mount --bind "$0" /usr/lib/debug"#;
    scene.run(Cmd::shell(script).arg(folder)).exited_with(0);
}
