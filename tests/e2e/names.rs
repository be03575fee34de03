//! Names from the kernel and from each language.

use nsprof_tests::{Cmd, Program, Scene, Spin, paths};

/// Time in a system call is under named kernel frames, below the user stack that made the call.
#[test]
fn kernel_frames() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let burn = scene.record("", spin.steps("burn-kernel 400")).burn();
    let in_getrandom = scene.profile().filter(|sample| {
        sample.stack.iter().any(|frame| frame.is_in_kernel && frame.name.contains("random"))
    });
    in_getrandom.assert_named(&spin, &burn);
}

/// A program without frame pointers has whole stacks too.
#[test]
fn no_frame_pointers() {
    let scene = Scene::new();
    let spin = Spin::named("spin").flags("-fomit-frame-pointer").build();
    let burn = scene.record("", spin.steps("burn 400")).burn();
    scene.profile().assert_named(&spin, &burn);
}

/// A C++ function has its demangled name, and its symbol as the raw name.
#[test]
fn cpp_is_demangled() {
    let program = Program::from_c("mangled", &["mangled.cpp", "burn.c"], "-fno-exceptions");
    assert_demangled(&program, "shapes::Circle<int>::grow", "_ZN6shapes6CircleIiE4growEv");
}

/// A Rust function in the legacy mangling loses its hash.
#[test]
fn rust_legacy_is_demangled() {
    assert_demangled(&rust_program(""), "mangled::shapes::grow", "_ZN7mangled6shapes4grow17h");
}

/// A Rust function in the v0 mangling loses its crate's disambiguator.
#[test]
fn rust_v0_is_demangled() {
    assert_demangled(&rust_program("-Csymbol-mangling-version=v0"), "mangled::shapes::grow", "_R");
}

fn rust_program(flags: &str) -> Program {
    let burn = Program::from_c("burn.o", &["burn.c"], "-c -fPIE");
    let rustc = Cmd::new("rustc")
        .words("--edition=2024 -Cforce-frame-pointers")
        .words(flags)
        .arg(format!("-Clink-arg={}", burn.path.display()))
        .arg(paths::workload_sources().join("mangled.rs"));
    Program::built_by("mangled", rustc)
}

#[track_caller]
fn assert_demangled(program: &Program, name: &str, symbol_start: &str) {
    let scene = Scene::new();
    let burn = scene.record("", program.steps("")).burn();
    let profile = scene.profile();
    let frame = profile.frames().find(|frame| frame.raw_name.contains("4grow"));
    let frame = frame.unwrap_or_else(|| panic!("no frame has the symbol in\n{profile}"));
    assert_eq!(frame.name.trim_end_matches("()"), name);
    assert!(frame.raw_name.starts_with(symbol_start), "{frame:?}");
    profile.assert_under(&[&frame.name, "spin_outer", "spin_middle", "spin_hot"], &burn);
}
