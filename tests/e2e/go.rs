//! Go programs without symbols or DWARF.

use nsprof_tests::{Cmd, Program, Scene, line_of, paths};

const SOURCE: &str = "gospin/main.go";

/// A stripped program has its names, lines and inlined calls.
#[test]
fn stripped() {
    assert_described(&gospin("exe", "-s -w"));
}

/// So has a position-independent one.
#[test]
fn stripped_pie() {
    assert_described(&gospin("pie", "-s -w"));
}

/// So has one from the system's linker, whose Go code does not start its text.
#[test]
fn stripped_and_linked_externally() {
    for mode in ["exe", "pie"] {
        assert_described(&gospin(mode, "-s -w -linkmode=external"));
    }
}

/// Given a `.pgo` file, which has each function's first line, the compiler inlines the hot call.
#[test]
fn compiler_acts_on_pgo() {
    let scene = Scene::new();
    scene.record("-o cpu.pgo", gospin("exe", "-s -w").steps(""));
    let pgo = scene.path("cpu.pgo");
    let raw = Cmd::new("go").words("tool pprof -raw -symbolize=none").arg(&pgo).run_tool();
    for function in ["mix", "step", "hot"] {
        let start = format!(" s={}", line_of(SOURCE, &format!("func {function}(")));
        let is_right =
            |line: &str| line.contains(&format!("main.{function} ")) && line.contains(&start);
        assert!(raw.lines().any(is_right), "{function} lacks{start} in\n{raw}");
    }
    let inlines_mix = |profile: &str| {
        let build = go_build().words("-gcflags=-m -o /dev/null").arg(format!("-pgo={profile}"));
        Cmd::shell(&format!("{build} 2>&1")).run_tool().contains("inlining call to mix")
    };
    assert!(!inlines_mix("off"));
    assert!(inlines_mix(&pgo.display().to_string()));
}

fn go_build() -> Cmd {
    let module = paths::workload_sources().join("gospin");
    Cmd::new("go").words("build -C").arg(module).arg("-buildvcs=false")
}

fn gospin(mode: &str, linker_flags: &str) -> Program {
    let build = go_build().arg(format!("-buildmode={mode}"));
    Program::built_by("gospin", build.arg(format!("-ldflags={linker_flags}")))
}

#[track_caller]
fn assert_described(program: &Program) {
    let scene = Scene::new();
    let burn = scene.record("", program.steps("")).burn();
    let profile = scene.profile();
    let calls = ["main.main", "main.outer", "main.hot", "main.step", "main.mix"];
    profile.assert_under(&calls, &burn);
    for frame in profile.under(&calls).frames() {
        let (call, is_inlined) = match &*frame.name {
            "main.hot" => ("\tstep(x)", false),
            "main.step" => ("mix(x + 1)", true),
            _ => continue,
        };
        assert_eq!((frame.line, frame.is_inlined), (line_of(SOURCE, call), is_inlined));
        assert!(frame.file.ends_with(SOURCE), "{frame:?}");
    }
}
