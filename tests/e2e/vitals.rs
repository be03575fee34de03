//! What each window keeps of the kernel's own counts, against `/proc`, `getrusage` and `cpu.stat`.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use nsprof_tests::{Browser, Cgroup, Cmd, Output, Process, Profile, Program, Scene, Signal};

use crate::page::assert_shows;
use crate::report::report;

fn workload() -> Program {
    Program::from_c("vitals", &["vitals.c"], "-pthread")
}

fn service(name: &str, steps: &str) -> Cmd {
    workload().steps(steps).env(&format!("OTEL_SERVICE_NAME={name}"))
}

fn printed(output: &Output) -> Vec<u64> {
    output.stdout().split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

fn figure_of(process: &mut Process) -> u64 {
    printed(&process.await_output("a pause", |it| it.stdout().contains("paused")))[0]
}

#[track_caller]
fn assert_near(counted: u64, truth: u64) {
    assert!(truth > 0 && counted.abs_diff(truth) <= truth / 25, "{counted}, and truly {truth}");
}

/// One is older than the agent and never runs. What another waited before the agent began does not count.
#[test]
fn an_agent_counts_with_any_event_and_without_samples() {
    let scene = Scene::new();
    let mut idle = scene.start_paused(service("idle", "hold 64"));
    let _earlier = scene.start_paused(service("earlier", "crowd 30"));
    let agent = scene.start_agent("-e memory --label zone=west");
    let mut crowd = scene.start(service("crowd", "crowd 200"));
    let waited = figure_of(&mut crowd);
    scene.run(service("family", "family 1500")).exited_with(0);
    agent.await_windows(2);
    agent.stop();

    report(&scene, "store -o merged.pb.gz").exited_with(0);
    let merged = Profile::read(&scene.path("merged.pb.gz"));
    for (profile, windows) in [(scene.stored(), scene.windows().len()), (merged, 1)] {
        assert!(profile.labelled("service_name", "idle").samples.is_empty());
        let vitals = profile.vitals("idle");
        assert_eq!((vitals.figures.len(), &*vitals.labels["zone"]), (windows, "west"));
        assert_near(vitals.most(|it| it.peak_kib), figure_of(&mut idle));
        assert_eq!(vitals.sum(|it| it.starts + it.ends), 0);
        assert!(profile.vitals("earlier").sum(|it| it.waited) < 50_000_000);
        assert_near(profile.vitals("crowd").sum(|it| it.waited), waited);
        let family = profile.vitals("family");
        let counts =
            [family.sum(|it| it.starts), family.sum(|it| it.ends), family.sum(|it| it.kills)];
        assert_eq!((counts, family.sum(|it| it.oom_kills)), ([1501, 1501, 150], 0));
        assert_eq!(family.events.iter().filter(|it| it.signal == 10).count(), 150);
    }
}

/// The quota is that of a cgroup further up, which was throttled before the recording too.
#[test]
fn a_recording_has_the_throttling_of_its_own_time() {
    let scene = Scene::new();
    let limited = Cgroup::cpu(&scene, 250);
    let inner = limited.child("inner");
    let throttled = || {
        let stat = fs::read_to_string(limited.folder.join("cpu.stat")).unwrap();
        let figure = |key| stat.lines().find_map(|it| it.strip_prefix(key)?.parse::<u64>().ok());
        figure("throttled_time ").or(figure("throttled_usec ").map(|it| 1000 * it)).unwrap()
    };
    scene.run(inner.holding(service("job", "crowd 20"))).exited_with(0);
    let before = throttled();
    let recording = scene.start_recording("--where service_name=job");
    let mut job = scene.start(inner.holding(service("job", "crowd 80")));
    scene.run(service("other", "hold 1")).exited_with(0);
    figure_of(&mut job);
    sleep(Duration::from_millis(200));
    recording.interrupt();

    let profile = scene.profile();
    let vitals = profile.vitals("job");
    assert_near(vitals.sum(|it| it.throttled), throttled() - before);
    assert_eq!((vitals.most(|it| it.millicores), profile.services.len()), (250, 1));
}

/// A SIGKILL from someone else is no OOM kill, and a worker's death is no restart.
#[test]
fn the_page_marks_oom_kills_and_restarts() {
    let scene = Scene::new();
    let group = Cgroup::memory(&scene, 48 << 20);
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let first = scene.start_paused(service("shop", "hold 32"));
    let old_pid = first.pid();
    agent.await_windows(5);
    let victim = printed(&scene.run(group.holding(service("greedy", "swell"))).exited_with(0));
    first.signal(Signal::KILL);
    first.finish();
    let mut second = scene.start_paused(service("shop", "hold 96"));
    scene.run(service("shop", "family 1")).exited_with(0);
    agent.await_windows(5);

    let browser = Browser::start();
    let (new_pid, size) = (second.pid(), figure_of(&mut second));
    let investigate = || {
        browser.hover("#marks .oom-kill", 0.5, 3);
        assert_shows(&browser, "#tip", &format!("The OOM killer ended greedy (PID {})", victim[0]));
        let restarts =
            "return [...document.querySelectorAll('#marks .restart')].map((it) => it.ariaLabel)";
        let expected =
            format!("shop restarted as PID {new_pid}: PID {old_pid} was killed by signal 9");
        assert_eq!(browser.run(restarts), serde_json::json!([expected]));
        browser.hover("#sizes-chart", 0.97, 20);
        let tip = browser.text("#tip");
        let shown = tip.split_once("shop: ").and_then(|it| it.1.split_once("MiB")).expect(&tip).0;
        assert_near((shown.parse::<f64>().unwrap() * 1024.0) as u64, size);
        browser.screenshot("vitals");
        browser.type_into("#filter-value", "shop\n");
        assert!(browser.texts("#marks .oom-kill").is_empty());
    };
    browser.open(&agent.page());
    browser.click("#pause");
    investigate();
    agent.stop();
    report(&scene, "store -o page.html").exited_with(0);
    browser.open_file(&scene.path("page.html"));
    investigate();

    let (shop, greedy) = (scene.stored().vitals("shop"), scene.stored().vitals("greedy"));
    assert_eq!([shop.sum(|it| it.kills), shop.sum(|it| it.oom_kills)], [2, 0]);
    let kill = greedy.events.iter().find(|it| it.is_oom_kill).unwrap();
    assert_eq!((u64::from(kill.pid), greedy.sum(|it| it.oom_kills)), (victim[0], 1));
    assert_near(kill.peak_kib, victim[1]);

    report(&scene, "store --where service_name=greedy -o chosen.pb.gz").exited_with(0);
    let chosen = Profile::read(&scene.path("chosen.pb.gz"));
    assert_eq!(chosen.vitals("greedy").figures.len(), chosen.services.len());
    assert_eq!(chosen.vitals("greedy").sum(|it| it.oom_kills), 1);
}
