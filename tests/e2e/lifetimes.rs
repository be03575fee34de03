//! Processes that change their program, threads or memory in unusual ways.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use nsprof_tests::{Cmd, Program, Scene, Spin, eventually};

use crate::python::{DEBIAN, in_story, stories};

/// A setuid exec, which the kernel reports as an exit, keeps both programs' names apart.
#[test]
fn setuid_exec() {
    assert_both_named("exec", 0o4755);
}

/// So does an exec from a second thread.
#[test]
fn exec_from_a_second_thread() {
    assert_both_named("exec-thread", 0o755);
}

/// So does an exec that takes long to tear down the old program's memory.
#[test]
fn exec_of_a_large_process() {
    assert_both_named("fill 4096 exec", 0o755);
}

/// A worker is named after the main thread has exited under the profiler.
#[test]
fn main_thread_exits_under_the_profiler() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let burn = scene.record("", app.steps("leave")).burn();
    scene.profile().assert_under(&app.burn_frames(), &burn);
}

/// A worker is named although the main thread was gone before the profiler started.
#[test]
fn main_thread_exited_earlier() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let running = scene.start_paused(app.steps("leave"));
    let profiler = scene.start_recording("");
    let burn = running.finish().burn();
    profiler.interrupt();
    scene.profile().assert_under(&app.burn_frames(), &burn);
}

/// Two libraries that are loaded in turn at one address are each named for their own time.
#[test]
fn library_replaces_another() {
    let scene = Scene::new();
    let libraries = ["one", "two"].map(Program::library);
    let steps = libraries.iter().fold(Program::stunts("app").steps(""), |steps, library| {
        steps.arg("load").arg(library).words(&format!("{}_outer burn-library 300", library.name))
    });
    let run = scene.record("", steps);
    let stdout = run.stdout();
    let places: Vec<_> = stdout.lines().filter(|line| line.starts_with("loaded at")).collect();
    assert_eq!(places[0], places[1]);
    for (library, burn) in libraries.iter().zip(run.burns::<2>()) {
        scene.profile().assert_under(&library.burn_frames(), &burn);
    }
}

/// A process with 60,000 mappings is named, and its maps are not read again and again.
#[test]
fn sixty_thousand_mappings() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let mut running = scene.start_paused(app.steps("map 60000 pause burn 1500 pause"));
    let profiler = scene.start_recording("");
    running.resume();
    let [burn] = running.await_burns();
    let count = |script: &str, pid: i64| -> u64 {
        let output = scene.run(Cmd::shell(script).arg(pid.to_string())).exited_with(0);
        output.stdout().trim().parse().unwrap()
    };
    let maps_bytes = count("wc -c < /proc/$0/maps", burn.pid);
    let read_by_family = "echo $(($(for pid in $0 $(cat /proc/$0/task/*/children); do
        sed -n 's/rchar: \\(.*\\)/\\1 +/p' /proc/$pid/io; done) 0))";
    let read = count(read_by_family, profiler.pid());
    profiler.interrupt();
    scene.profile().assert_named(&app, &burn);
    assert!(read < 6 * maps_bytes, "read {read} bytes, for maps of {maps_bytes}");
}

/// After 50,000 processes have come and gone, the profiler holds no more than before.
#[test]
fn fifty_thousand_processes() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let mut running = scene.start_paused(app.steps("pause churn 5000 pause churn 50000 burn 300"));
    // A profile grows with each process that is sampled, so those are left out.
    let profiler = scene.start_recording(&format!("--where pid={}", running.pid()));
    let folder = scene.reach(format!("/proc/{}", profiler.pid()).as_ref());
    let held = || {
        let status = fs::read_to_string(folder.join("status")).unwrap();
        let heap = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
        let kib: usize = heap.trim_end_matches("kB").trim().parse().unwrap();
        (kib, fs::read_dir(folder.join("fd")).unwrap().count())
    };
    running.resume();
    running.await_pauses(2);
    let before = held();
    let burn = running.finish().burn();
    let is_back = |(kib, descriptors)| kib < before.0 + 8192 && descriptors <= before.1 + 8;
    assert!(eventually(|| is_back(held())), "from {before:?} to {:?}", held());
    profiler.interrupt();
    scene.profile().assert_named(&app, &burn);
}

/// 50,000 processes that hold an interpreter, and so get a place in a BPF map, come and go. No map
/// has grown, and there is still a place for the next.
#[test]
fn bpf_maps_after_fifty_thousand_processes() {
    let (scene, app) = (Scene::new(), Program::stunts("app"));
    let agent = scene.start_agent("");
    // An array's size says all. A hash also has a count of the entries that are in use.
    let script = r#"for id in $(sed -n 's/^map_id://p' /proc/$0/fdinfo/* | sort -un); do
        bpftool map show id $id | grep memlock
        if bpftool map show id $id | grep -q '^[0-9]*: [a-z_]*hash'; then
            bpftool --json map dump id $id | grep -o '"key"' | wc -l
        fi
    done"#;
    let maps = || scene.run(Cmd::shell(script).arg(agent.process.pid().to_string())).stdout();
    let before = maps();
    assert!(before.contains("memlock"), "{before}");

    scene
        .run(app.steps("load libpython3.11.so.1.0 Py_Initialize burn 300 churn 50000"))
        .exited_with(0);
    agent.await_windows(2);
    let processes = || agent.metric("nsprof_cache_entries", "processes");
    assert!(eventually(|| processes() < 50.0), "{} processes are kept", processes());
    assert_eq!(maps(), before);
    let burn = scene.run(stories(DEBIAN, "300 with_gil")).burn();
    agent.stop();
    in_story(&scene.stored(), &["with_gil", "hot"]).assert_amounts_to(&burn);
}

/// Odd bytes in a process's name, path and symbol leave it named and the profile valid.
#[test]
fn odd_bytes_in_names() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let script = r#"odd=$(printf 'a\377\n;)<b>') &&
        objcopy --strip-debug --redefine-sym "spin_hot=$odd" "$0" "$odd" && exec "./$odd" burn 300"#;
    let run = scene.record("-o profile.pb.gz -o odd.pgo", Cmd::shell(script).arg(&spin));
    let odd = "a\u{fffd}\n;)<b>";
    let profile = scene.profile().labelled("comm", odd).labelled("exe", scene.path(odd).display());
    profile.under(&["spin_middle", odd]).assert_amounts_to(&run.burn());
    assert!(!run.stderr.contains("\n;)"), "the summary has a raw newline: {run}");
}

fn assert_both_named(exec: &str, mode: u32) {
    let scene = Scene::new();
    let sources = ["stunts.c", "burn.c", "bpf_filter.c"];
    let programs @ [early, later] = &["early", "later"]
        .map(|name| Program::from_c(name, &sources, &format!("-pthread -no-pie -DPREFIX={name}")));
    assert_eq!(early.hot_address(), later.hot_address());
    // The scene's folder may be on a mount that ignores setuid.
    scene.run(Cmd::shell("mkdir bin && mount -t tmpfs bin bin")).exited_with(0);
    let path = scene.path("bin/later");
    let copy = scene.reach(&path);
    fs::copy(&later.path, &copy).unwrap();
    chown(&copy, Some(65534), None).unwrap();
    fs::set_permissions(&copy, Permissions::from_mode(mode)).unwrap();
    let run = scene.record("", early.steps("burn 300").words(exec).arg(&path).words("burn 300"));
    for (program, burn) in programs.iter().zip(run.burns::<2>()) {
        scene.profile().labelled("comm", &program.name).assert_named(program, &burn);
    }
    let of_later = scene.profile().labelled("exe", path.display());
    assert!(!of_later.frames().any(|frame| frame.name.starts_with("early_")), "{of_later}");
}
