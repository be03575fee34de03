//! Files that are broken, too large or unreadable cost only their own names.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::Instant;

use nsprof_tests::{Burn, Cmd, Program, Scene, Signal, Spin, Split};

/// A program that is cut short after its code is counted as corrupt.
#[test]
fn truncated() {
    assert_unnamed_after(r#"cp "$0" app && truncate -s -1000 app"#, "corrupt_file");
}

/// So is one whose symbols and section headers are garbage.
#[test]
fn garbage() {
    let script = r#"cp "$0" app && truncate -s -4000 app && yes garbage | head -c 4000 >> app"#;
    assert_unnamed_after(script, "corrupt_file");
}

/// A program of 20 GiB is not read.
#[test]
fn huge() {
    assert_unnamed_after(r#"cp "$0" app && truncate -s 20G app"#, "over_limit");
}

/// MiniDebugInfo that expands thousands of times is given up on.
#[test]
fn xz_bomb() {
    let script = "head -c 64M /dev/zero | xz -0 > bomb &&
        objcopy --add-section .gnu_debugdata=bomb app";
    assert_unnamed_after(script, "over_limit");
}

/// So is DWARF that does.
#[test]
fn dwarf_bomb() {
    let script = "truncate -s 64M bomb && objcopy --add-section .debug_info=bomb app &&
        objcopy --compress-debug-sections=zstd app";
    assert_unnamed_after(script, "over_limit");
}

/// And so is a symbol of which the demangler would try 2 to the 40th readings.
#[test]
fn endless_symbol() {
    let symbol = format!("_Z1fI{}", "LDT".repeat(40));
    let script = format!(r#"objcopy --strip-debug --redefine-sym _start={symbol} "$0" app"#);
    let began = Instant::now();
    assert_unnamed_after(&script, "over_limit");
    assert!(began.elapsed().as_secs() < 30, "only the limit on a whole job has stopped it");
}

/// FIFOs where debug files should be are passed over.
#[test]
fn fifo_for_a_debug_file() {
    assert_unnamed_after("mkdir .debug && mkfifo app.debug .debug/app.debug", "stripped");
}

/// A library that shrinks or turns to garbage while it is mapped gets no wrong name.
#[test]
fn library_changes_while_mapped() {
    let damages: [fn(&File); 2] =
        [|file| file.set_len(100).unwrap(), |file| file.write_all_at(&[0xa5; 20_000], 0).unwrap()];
    for damage in damages {
        let (scene, library) = (Scene::new(), Program::library("lib"));
        let path = scene.path("lib.so");
        fs::copy(&library.path, &path).unwrap();
        let file = File::options().write(true).open(&path).unwrap();
        // Too large for the profiler to keep a copy of.
        file.set_len(32 << 20).unwrap();
        let profiler = scene.start_recording("");
        let steps = Program::stunts("app").steps("load ./lib.so lib_outer burn-library 300 pause");
        let mut running = scene.start(steps);
        let [burn] = running.await_burns();
        damage(&file);
        let (spin, bystander) = run_bystander(&scene);
        profiler.interrupt();
        scene.profile().assert_named(&spin, &bystander);
        scene.profile().of(&burn).assert_amounts_to(&burn);
        scene.profile().of(&burn).assert_no_wrong_name(&library);
    }
}

/// While a program's mount does not answer, others are named and Ctrl-C ends the run.
#[test]
fn mount_that_hangs() {
    let (scene, app) = (Scene::new(), Spin::named("app").build());
    // The linker takes libraries only for the files before them, unless told otherwise.
    let server = Program::from_c("stalling_fs", &["stalling_fs.c"], "-Wl,--no-as-needed -lfuse3");
    fs::create_dir(scene.path("mnt")).unwrap();
    let server = scene.start_paused(server.steps("").arg(&app).words("stall mnt"));
    let mut running = scene.start_paused(Cmd::new("mnt/app").words("burn 1 pause burn 300 pause"));
    fs::write(scene.path("stall"), "").unwrap();
    let profiler = scene.start_recording("");
    running.resume();
    let [_, stalled] = running.await_burns();
    let (spin, bystander) = run_bystander(&scene);
    profiler.interrupt();
    server.signal(Signal::KILL);
    scene.profile().assert_named(&spin, &bystander);
    scene.profile().assert_unnamed(&scene.path("mnt/app"), "filesystem_stalled", &stalled);
}

/// `script` finds a stripped program at `app`, and the unstripped one at `$0`.
#[track_caller]
fn assert_unnamed_after(script: &str, reason: &str) {
    let (scene, app) = (Scene::new(), Program::inlined("app", ""));
    let split = Split::of(&scene, &app);
    scene.run(Cmd::shell(script).arg(&app)).exited_with(0);
    let profiler = scene.start_recording("");
    let burn = scene.run(Cmd::new(&split.stripped)).burn();
    let (spin, bystander) = run_bystander(&scene);
    profiler.interrupt().said(&format!("{} ({reason})", split.stripped.display()));
    scene.profile().assert_unnamed(&split.stripped, reason, &burn);
    scene.profile().assert_named(&spin, &bystander);
}

fn run_bystander(scene: &Scene) -> (Program, Burn) {
    let spin = Spin::named("spin").build();
    let burn = scene.run(spin.steps("burn 300")).burn();
    (spin, burn)
}
