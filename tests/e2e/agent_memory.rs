//! The agent stays within `--max-memory`.

use std::fs;

use nsprof_tests::{Cmd, Frame, Program, Scene, Spin};

use crate::jit::contained;

pub fn runtime() -> Program {
    Program::from_c("runtime", &["jit.c", "burn.c"], "")
}

pub fn stacks() -> Program {
    Program::from_c("stacks", &["stacks.c", "burn.c"], "-pthread -fomit-frame-pointer")
}

/// Its DWARF has this many megabytes once it is decompressed.
pub fn with_debug_information(name: &str, megabytes: u32) -> Program {
    let script = r#"objcopy --dump-section .debug_str="$3.strings" "$0" "$3" &&
        seq -f %0199.0f "$1" >>"$3.strings" &&
        objcopy --update-section .debug_str="$3.strings" "$3" && rm "$3.strings" &&
        objcopy --compress-debug-sections=zlib "$3""#;
    let padding = Cmd::shell(script).arg(Spin::named("huge").build());
    Program::built_by(name, padding.arg((megabytes * 5000).to_string()))
}

pub fn figure(text: &str, key: &str) -> u64 {
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().next());
    value.and_then(|it| it.parse().ok()).unwrap_or_else(|| panic!("no {key} in {text}"))
}

/// Deep stacks that never repeat make windows close early, and cost no detail and no time.
#[test]
fn a_full_window_closes_early() {
    let scene = Scene::new();
    let agent = scene.start_agent("--interval 1h --max-memory 128MiB");
    let burn = scene.run(stacks().steps("wander 800")).burn();
    assert_eq!(agent.metric("nsprof_memory_limit_bytes", ""), f64::from(128 << 20));
    agent.stop();
    assert!(scene.windows().len() > 2);
    scene.stored().assert_under(&["main", "wander"], &burn);
}

/// Perf maps of four times the budget leave the agent within it, and the running code named.
#[test]
fn huge_perf_maps() {
    let scene = Scene::new();
    let agent = scene.start_agent("--max-memory 128MiB");
    let steps = runtime().steps("emit leaf line generated burn 300 spread 512 burn 3000");
    let burns: [_; 2] = scene.run(contained("", steps)).burns();
    agent.await_metric("nsprof_memory_shed_total", "jit_names", 1.0);
    let status = scene.reach(format!("/proc/{}/status", agent.process.pid()).as_ref());
    let peak = figure(&fs::read_to_string(status).unwrap(), "VmHWM:") >> 10;
    // This counts the ring twice, since it is mapped twice, and the program's own file.
    assert!(peak < 128, "the agent took {peak} MiB");
    agent.stop();
    scene.stored().under(&["generated"]).assert_amounts_to_all(&burns);
}

/// A budget that nothing could run in is refused.
#[test]
fn a_tiny_budget_is_refused() {
    Scene::new().run(Cmd::agent("--max-memory 10MB")).refused_with(2).said("at least 100MB");
}

/// DWARF that is too large for a worker's usual heap is read with the large one, and loses nothing.
#[test]
fn a_large_job_gets_the_large_heap() {
    let scene = Scene::new();
    let program = with_debug_information("large_debug", 60);
    let agent = scene.start_agent("");
    let burn = scene.run(program.steps("burn 300")).burn();
    agent.stop();
    let (stored, is_hot) = (scene.stored(), |frame: &&Frame| frame.name == "huge_hot");
    stored.assert_under(&["huge_hot"], &burn);
    assert!(stored.frames().filter(is_hot).all(|frame| frame.file.ends_with("burn.c")), "{stored}");
}
