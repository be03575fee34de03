//! The agent's windows, and how it ends.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use nsprof_tests::{Cmd, Scene, Share, Signal, Spin, Window};

/// Each window begins where the last ended, and a burn across many of them is counted once.
#[test]
fn windows_add_up() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("--interval 150ms --label region=north");
    let burn = scene.run(spin.steps("burn 1500")).burn();
    agent.stop();

    let windows = scene.windows();
    assert!(
        windows.iter().filter(|window| !window.profile.of(&burn).samples.is_empty()).count() > 2
    );
    assert_numbered_from_one(&windows);
    for pair in windows.windows(2) {
        // The wall clock is read anew for each window, and a reading can be interrupted.
        let seam = pair[1].start.abs_diff(pair[0].end());
        assert!(seam < Duration::from_millis(20), "{seam:?} before {}", pair[1].path.display());
    }
    scene.stored().labelled("region", "north").assert_named(&spin, &burn);
}

/// SIGTERM stores the open window, named, in a folder and a file that only their owner can read.
#[test]
fn sigterm_flushes_the_last_window() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("--interval 1h");
    let burn = scene.run(spin.steps("burn 400")).burn();
    agent.stop().said("1 of 1 windows stored");
    let [window] = &scene.windows()[..] else { panic!("expected one window") };
    window.profile.assert_named(&spin, &burn);
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&scene.path("store")), mode(&window.path)), (0o700, 0o600));
}

/// `kill -9` leaves only whole files and no lock, and the next agent goes on counting.
#[test]
fn kill_9() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut burns = Vec::new();
    for _ in 0..3 {
        let agent = scene.start_agent("--interval 100ms");
        let burn = scene.run(spin.steps("burn 300")).burn();
        let ended = std::time::UNIX_EPOCH.elapsed().unwrap();
        while scene.windows().last().is_none_or(|window| window.start < ended) {
            agent.await_windows(1);
        }
        agent.process.signal(Signal::KILL);
        agent.process.finish();
        burns.push(burn);
    }
    scene.start_agent("").stop();
    assert_numbered_from_one(&scene.windows());
    scene.stored().assert_named_in_total(&spin, &burns);
    assert_eq!(fs::read_dir(scene.path("store")).unwrap().count(), scene.windows().len() + 1);
}

/// Through a storm of short-lived processes sampling goes on, and afterwards they are forgotten.
#[test]
fn fork_storm() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("");
    let storm = "for loop in 1 2 3 4; do (for run in $(seq 600); do /bin/true; done) & done; wait";
    let storm = scene.start(Cmd::shell(storm));
    let burn = scene.run(spin.steps("burn 1000")).burn();
    storm.finish().exited_with(0);
    agent.await_windows(2);
    let processes = || agent.metric("nsprof_cache_entries", "processes");
    assert!(nsprof_tests::eventually(|| processes() < 50.0), "{} processes are kept", processes());
    assert_eq!(agent.get("/healthz").status, 200);
    agent.stop();

    let profile = scene.stored();
    assert!(!profile.labelled("comm", "true").samples.is_empty(), "{profile}");
    let accounted = profile.of(&burn).time() + profile.under(&["[lost]"]).time();
    let share = Share { found: accounted, sampled: accounted, burned: burn.time };
    share.assert_within(0.9..=f64::MAX, "the burn with what was lost", &profile);
}

/// While the agent is stopped its ring fills. Its metrics, its store and its last words agree on
/// what that cost, and the time still adds up.
#[test]
fn a_full_ring_is_counted() {
    let (scene, stacks) = (Scene::new(), crate::agent_memory::stacks());
    let agent = scene.start_agent("--max-memory 128MiB --where comm=stacks");
    agent.process.signal(Signal::STOP);
    let burn = scene.run(stacks.steps("deep 5500")).burn();
    agent.process.signal(Signal::CONT);
    agent.await_metric("nsprof_samples_lost_total", "ring_full", 1.0);
    agent.await_windows(3);
    let lost = agent.metric("nsprof_samples_lost_total", "ring_full") as u64;
    agent.stop().said(&format!("taken, {lost} lost;"));
    let stored = scene.stored();
    assert_eq!(stored.counted("samples lost (ring_full)"), lost, "{stored}");
    assert_eq!(stored.under(&["[lost]"]).time(), stored.period * lost as u32, "{stored}");
    stored.assert_amounts_to(&burn);
}

/// Threads that come and go do not wake the agent, and it still finds a brief program that is then deleted.
#[test]
fn thread_churn_costs_few_wake_ups() {
    const THREADS: u64 = 1500;
    let (scene, spin) = (Scene::new(), Spin::named("brief").build());
    let agent = scene.start_agent("-F 97 --interval 1h");
    let script = format!(
        "import threading, time\nprint('paused', flush=True); input()\n\
         for n in range(3 * {THREADS}):\n    threading.Thread().start(); time.sleep(0.002)\n    \
         if n == {THREADS}: print('paused', flush=True)"
    );
    let mut churn = scene.start_paused(Cmd::new("/usr/bin/python3").arg("-c").arg(script));
    let wake_ups = || {
        let status = scene.reach(format!("/proc/{}/status", agent.process.pid()).as_ref());
        let status = fs::read_to_string(status).unwrap();
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count.unwrap().trim().parse::<u64>().unwrap()
    };
    let before = wake_ups();
    churn.resume();
    churn.await_pauses(2);
    let woken = wake_ups() - before;
    assert!(woken < THREADS / 2, "{woken} wake-ups for {THREADS} threads");
    let run = Cmd::shell(r#"cp "$0" brief && ./brief burn 60; rm brief"#).arg(&spin);
    (0..3).for_each(|_| _ = scene.run(run.clone()));
    agent.stop();
    let runs = scene.stored().under(&["brief_hot"]).samples;
    let pids: std::collections::HashSet<_> = runs.iter().map(|it| it.label("pid")).collect();
    assert_eq!(pids.len(), 3);
}

/// No thread of a running agent can load BPF programs or override file permissions.
#[test]
fn every_thread_gives_up_capabilities() {
    const DAC_OVERRIDE_AND_BPF: u64 = 1 << 1 | 1 << 39;
    let scene = Scene::new();
    let agent = scene.start_agent("");
    let status = format!("grep -h CapPrm /proc/{}/task/*/status", agent.process.pid());
    let threads = scene.run(Cmd::shell(&status)).exited_with(0).stdout();
    assert!(threads.lines().count() >= 3, "{threads}");
    for line in threads.lines() {
        let held = u64::from_str_radix(line.trim_start_matches("CapPrm:").trim(), 16).unwrap();
        assert_eq!(held & DAC_OVERRIDE_AND_BPF, 0, "{threads}");
    }
    agent.stop();
}

#[track_caller]
fn assert_numbered_from_one(windows: &[Window]) {
    let numbers: Vec<_> = windows.iter().map(|window| window.first).collect();
    assert_eq!(numbers, Vec::from_iter(1..=windows.len() as u64));
}
