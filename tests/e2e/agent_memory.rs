//! The agent stays within `--max-memory`, and within its limit on open files.

use std::fs;
use std::net::TcpStream;
use std::time::UNIX_EPOCH;

use nsprof_tests::servers::{Server, free_address};
use nsprof_tests::{Agent, Cmd, Frame, Program, Scene, Spin, Written, eventually};

use crate::jit::contained;
use crate::report::{WINDOW, report};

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

/// Of a process and its children: the memory that is not the page cache's, in bytes.
fn private_memory(scene: &Scene, pid: &str) -> u64 {
    let process = scene.reach(format!("/proc/{pid}").as_ref());
    let status = fs::read_to_string(process.join("status")).unwrap_or_default();
    let own = if status.contains("RssAnon:") { figure(&status, "RssAnon:") << 10 } else { 0 };
    let threads = fs::read_dir(process.join("task")).into_iter().flatten().flatten();
    let children: String =
        threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    own + children.split_whitespace().map(|child| private_memory(scene, child)).sum::<u64>()
}

/// Stacks that never repeat are summed up in the smallest budget, and a query of them stays in it.
#[test]
fn summaries_and_queries_are_inside_the_budget() {
    let (scene, first) = (Scene::new(), UNIX_EPOCH.elapsed().unwrap() - WINDOW * 60);
    let names = Vec::from_iter((0..500).map(|number| format!("function_{number}")));
    let mut noise = 1u64;
    let mut name = |_| {
        noise = noise.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        &names[(noise >> 33) as usize % names.len()]
    };
    for number in 0..60 {
        let mut window = Written::new(first + WINDOW * number, WINDOW);
        for _ in 0..6000 {
            window.add(&Vec::from_iter((0..32).map(&mut name)), &[("service_name", "web")], 1);
        }
        window.store(&scene.path("store"), u64::from(number) + 1);
    }
    let plain = report(&scene, "store").exited_with(0).stdout();
    let agent = scene.start_agent("--interval 1h --max-memory 100MB --web 127.0.0.1:0");
    let (pid, mut peak) = (agent.process.pid().to_string(), 0);
    let mut watch_until = |is_done: &dyn Fn() -> bool| {
        eventually(|| {
            peak = peak.max(private_memory(&scene, &pid));
            is_done()
        })
    };
    let is_summary = |file: fs::DirEntry| file.file_name().to_string_lossy().contains("summary");
    let is_made = || fs::read_dir(&agent.store).unwrap().flatten().any(is_summary);
    assert!(watch_until(&is_made), "there is no summary");
    let statuses = std::thread::scope(|scope| {
        let asking =
            scope.spawn(|| ["/api/timeline", "/api/stacks"].map(|it| agent.ask(it).status));
        assert!(watch_until(&|| asking.is_finished()));
        asking.join().unwrap()
    });
    assert_eq!(statuses, [200, 503]);
    // The rest is the kernel's part.
    assert!(peak < 90_000_000, "the agent's processes took {peak} bytes");
    assert_eq!(agent.metric("nsprof_store_upkeep_failures_total", ""), 0.0);
    let summed = report(&scene, "store").exited_with(0);
    assert!(summed.stdout() == plain && !summed.stderr.contains("summary"), "{summed}");
    agent.stop();
}

/// With few descriptors, hundreds of programs and a crowd of clients, every window is stored and sent.
#[test]
fn few_open_files_lose_no_window() {
    let (scene, app) = (Scene::new(), Spin::named("app").build());
    let mut server = Server::receiver(free_address(), "");
    let flags =
        format!("-F 97 -e cpu,wait --web 127.0.0.1:0 --pyroscope http://{}", server.address);
    let limited = |limit| Cmd::new("prlimit").arg(limit).then(Cmd::agent(&flags));
    scene.run(limited("--nofile=100")).refused_with(1).said("ulimit -n");
    let agent = Agent::start(&scene, limited("--nofile=256"));
    let connect = |of| TcpStream::connect(agent.address(of)).unwrap();
    let _idle = Vec::from_iter(["metrics", "profiles"].repeat(30).into_iter().map(connect));
    let script = r#"for n in $(seq 400); do { cat "$0"; echo $n; } > app$n; chmod +x app$n; done
        exec 3<&0; for n in $(seq 400); do ./app$n burn 3 pause <&3 & done; wait"#;
    let mut programs = scene.start(Cmd::shell(script).arg(&app));
    programs.await_pauses(400);
    for _ in 0..5 {
        agent.await_windows(1);
        assert_eq!(agent.ask("/api/timeline").status, 200);
    }
    for failures in ["windows_lost", "export_retries", "store_upkeep_failures"] {
        assert_eq!(agent.metric(&format!("nsprof_{failures}_total"), ""), 0.0, "{failures}");
    }
    let log = agent.stop().stderr;
    assert!(!log.contains("open files"), "{log}");
    let stored = scene.stored();
    assert_eq!(
        server.received().time_where(|it| it.profile_type.starts_with("process_cpu")),
        stored.time()
    );
    let is_named = |frame: &Frame| frame.name == "main";
    let named = stored.samples.iter().filter(|it| it.stack.iter().any(is_named));
    let programs = std::collections::HashSet::<_>::from_iter(named.map(|it| it.label("exe")));
    assert_eq!(programs.iter().filter(|it| it.contains("/app")).count(), 400);
}
