//! On workloads whose waits are known: what each was for, who ended it, and who held its lock.

use std::fs;
use std::time::Duration;

use nsprof_tests::java::java;
use nsprof_tests::{
    Agent, Browser, Cmd, Program, Scene, Terminal, conda, oldest_and_newest, paths,
};
use serde_json::Value;

use crate::comparisons::as_json;
use crate::page::assert_shows;
use crate::report::report;

pub fn handoffs() -> Program {
    Program::from_c("handoffs", &["handoffs.c"], "-pthread -fno-optimize-sibling-calls")
}

fn all(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().unwrap().iter()
}

fn nanoseconds<'a>(all: impl Iterator<Item = &'a Value>) -> f64 {
    all.map(|it| it["nanoseconds"].as_f64().unwrap()).sum()
}

fn has(place: &Value, function: &str) -> bool {
    all(&place["functions"]).any(|it| it == function)
}

/// The program's exit ends each thread's last wait.
fn cut_short<'a>(places: impl Iterator<Item = &'a Value>) -> f64 {
    nanoseconds(places.flat_map(|it| all(&it["wakers"])).filter(|it| it["call"] == "exit_group"))
}

/// `places` are those of `--wakers`, for `handoffs`. At least 95% of each kind of sleep has its kind,
/// its peer and its waker.
pub fn assert_handoffs(places: &Value) {
    let is_pause = |it: &Value| it["call"].as_str().unwrap().contains("nanosleep");
    for (function, kind, peer, service, waker) in [
        ("ask_tcp", "peer", Some("ledger"), "ledger", "answer_tcp"),
        ("ask_unix", "peer", Some("ledger"), "ledger", "answer_unix"),
        ("read_pipe", "other", None, "ledger", "fill_pipe"),
        ("need_stock", "lock", None, "handoffs", "hold_stock"),
        ("count_slowly", "timer", None, "", "[timer]"),
    ] {
        let own = all(places).filter(|it| has(it, function) && is_pause(it) == (kind == "timer"));
        let right = own.clone().filter(|it| it["wait_kind"] == kind && it["peer"].as_str() == peer);
        let wakers = right.flat_map(|it| all(&it["wakers"]));
        let woken =
            nanoseconds(wakers.filter(|it| it["service_name"] == service && has(it, waker)));
        let waited = nanoseconds(own.clone()) - cut_short(own.clone());
        assert!(
            waited > 1e9 && woken >= 0.95 * waited,
            "{function}: {:#}",
            Value::from_iter(own.cloned())
        );
    }
    for (function, kind) in
        [("answer_tcp", "client"), ("answer_unix", "client"), ("run_child", "child")]
    {
        let own = all(places).filter(|it| has(it, function) && !is_pause(it));
        let right =
            nanoseconds(own.clone().filter(|it| it["wait_kind"] == kind && it["peer"].is_null()));
        assert!(
            right >= 0.95 * nanoseconds(own.clone()).max(1.0),
            "{:#}",
            Value::from_iter(own.cloned())
        );
    }
    let at_lock = all(places).filter(|it| has(it, "need_stock") && it["wait_kind"] == "lock");
    let holders = at_lock.clone().flat_map(|it| all(&it["holders"]));
    let held = nanoseconds(holders.filter(|it| has(it, "count_slowly")));
    assert!(
        held >= 0.95 * (nanoseconds(at_lock.clone()) - cut_short(at_lock.clone())),
        "{:#}",
        Value::from_iter(at_lock.cloned())
    );
}

/// The same in a recording, in its merged copy and in a store of brief windows, and in each view.
#[test]
fn each_wait_has_its_kind_and_its_waker() {
    let scene = Scene::new();
    let agent = scene.start_agent("-e cpu,wait");
    scene.record("-e cpu,wait", handoffs().steps(""));
    agent.stop();
    report(&scene, "profile.pb.gz -o copy.pb.gz").exited_with(0);
    for input in ["profile.pb.gz", "copy.pb.gz", "store"] {
        // The test runner shows this only if the test fails.
        eprintln!("{}", report(&scene, &format!("{input} --wakers")).stdout());
        assert_handoffs(&as_json(&scene, &format!("{input} --wakers"))["groups"][0]["places"]);
    }
    let table = report(&scene, "profile.pb.gz --wakers").exited_with(0).stdout();
    assert!(
        table.contains("handoffs waits for ledger") && table.contains("woken by [timer]"),
        "{table}"
    );

    report(&scene, "profile.pb.gz --wakers -o a.folded -o a.html").exited_with(0);
    let folded = fs::read_to_string(scene.path("a.folded")).unwrap();
    let mut joined = folded.lines().filter_map(|line| line.split_once(";--;"));
    let (_, waker) = joined.find(|it| it.0.contains("read_pipe")).unwrap();
    let [leaf, caller] = ["pipe_write", "fill_pipe"].map(|name| waker.find(name).unwrap());
    assert!(leaf < caller, "{waker}");

    let browser = Browser::start();
    browser.open_file(&scene.path("a.html"));
    assert_shows(&browser, "#places", "handoffs waits for ledger");
    assert_shows(&browser, "#places", "woken by ledger");
    browser.screenshot("wakers");
    browser.click("#wakers");
    assert_shows(&browser, "#places", "held by handoffs");
    assert!(!browser.text("#places").contains("woken by ledger"));
}

/// Nothing of a waker's own code is read unless it is a target.
#[test]
fn an_outsider_has_only_its_labels() {
    let scene = Scene::new();
    let reader = scene.start(Cmd::shell("mkfifo pipe; exec cat 0<>pipe"));
    let profiler = scene.start_recording(&format!("-e wait -p {}", reader.pid()));
    scene.run(Cmd::new("bash").arg("-c").arg("sleep 0.5; echo >pipe; sleep 0.1")).exited_with(0);
    profiler.interrupt();
    let table = as_json(&scene, "profile.pb.gz --wakers");
    let waker = &table["groups"][0]["places"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| all(&it["wakers"]))
        .next()
        .unwrap();
    assert_eq!(
        (&waker["service_name"], all(&waker["functions"]).count()),
        (&"bash".into(), 0),
        "{table:#}"
    );
}

/// The cycle stands above the table, and has nobody who only waits behind it.
#[track_caller]
fn assert_deadlock(scene: &Scene, stuck: Cmd, members: [&str; 2], victim: &str) {
    let stuck = scene.start_paused(stuck);
    scene.run(Cmd::nsprof(&format!("record -e wait -d 2 -p {}", stuck.pid()))).exited_with(0);
    let table = report(scene, "profile.pb.gz").exited_with(0).stdout();
    let cycle = Vec::from_iter(table.lines().filter(|line| line.contains(" waits for thread ")));
    assert!(
        table.lines().nth(3).unwrap().starts_with("Deadlock in ") && cycle.len() == 2,
        "{table}"
    );
    assert!(members.iter().all(|it| cycle.iter().any(|line| line.contains(it))), "{table}");
    assert!(
        table.rfind(members[0]) > table.find("callers") && !cycle.concat().contains(victim),
        "{table}"
    );
    let first_row = table.lines().skip_while(|line| !line.ends_with("callers")).nth(2).unwrap();
    assert!(!first_row.contains(victim) && table.contains(victim), "{table}");
}

/// A mutex has its owner's id as the process's own namespace knows it.
#[test]
fn a_deadlock_of_mutexes() {
    let (scene, stuck) = (Scene::new(), handoffs().steps("deadlock"));
    assert_deadlock(&scene, stuck.clone(), ["buy", "refund"], "need_stock");
    let _stuck =
        scene.start_paused(Cmd::new("unshare").words("--pid --fork --kill-child").then(stuck));
    let terminal = Terminal::start(&scene, Cmd::nsprof("top -e wait"));
    terminal.await_text("Deadlock in handoffs");
    terminal.press("w");
    terminal.await_text("held by handoffs");
}

#[test]
fn a_deadlock_of_monitors() {
    for version in oldest_and_newest("JDK", ["8", "11", "17", "21", "25"]) {
        let stuck = java(&conda::jdk(version), "").words("WaitingService deadlock");
        assert_deadlock(
            &Scene::new(),
            stuck,
            ["WaitingService.transfer"; 2],
            "WaitingService.audit",
        );
    }
}

fn at_its_defaults(scene: &Scene, flags: &str) -> Agent {
    Agent::start(scene, Cmd::nsprof("agent -e wait --dir store").words(flags))
}

/// Under an agent at its defaults, 200 pollers would use up the budget of stacks many times over.
#[test]
fn rare_stalls_among_pollers_are_all_kept() {
    let scene = Scene::new();
    let agent = at_its_defaults(&scene, "");
    let script = paths::workload_sources().join("python/pollers.py");
    let printed = scene.run(Cmd::new("/usr/bin/python3").arg(script)).exited_with(0).stdout();
    agent.stop();
    let stalls = &as_json(&scene, "store --stalls 200ms")["stalls"];
    let table = report(&scene, "store --stalls 200ms -n 12").exited_with(0).stdout();
    assert_eq!(printed.lines().count(), 10);
    for (function, truth) in printed.lines().filter_map(|line| line.split_once(' ')) {
        let own =
            Vec::from_iter(all(stalls).filter(|it| all(&it["stack"]).any(|it| it == function)));
        let share = nanoseconds(own.iter().copied()) / 1e6 / truth.parse::<f64>().unwrap();
        assert!(
            own.len() == 1 && (0.9..=1.1).contains(&share),
            "{function} of {truth} ms: {own:?}"
        );
        assert!(table.contains(function), "{table}");
    }
    // A poller's sample weighs seconds, and its wait is still half of one.
    assert!(all(stalls).all(|it| nanoseconds([it].into_iter()) < 9e8), "{table}");
}

/// Thousands of pollers get few stacks and their true total, and take none from another thread.
#[test]
fn thousands_of_pollers() {
    let scene = Scene::new();
    let mut pollers = scene.start_paused(handoffs().steps("pollers 5000"));
    let agent = at_its_defaults(&scene, "--interval 5s");
    let stalled =
        |count| move |it: &nsprof_tests::Output| it.stdout().matches("stalled").count() >= count;
    for count in [5, 10, 15] {
        pollers.await_output("stalls", stalled(count));
    }
    agent.stop();
    let stored = scene.stored();
    let lived = scene.windows().iter().map(|it| it.profile.duration).sum::<Duration>() * 5000;
    let share = stored.under(&["poll_for_ever"]).wait().div_duration_f64(lived);
    assert!((0.9..=1.1).contains(&share), "{share}");
    // The first windows find the thresholds, and the last one lists every wait.
    let [.., settled, _] = &scene.windows()[..] else { panic!("there are too few windows") };
    let taken = settled.profile.counted("samples taken");
    assert!(taken < 4000, "{taken} samples, where 12,500 waits in two parts each would be 25,000");
    let stalls = &as_json(&scene, "store --stalls 280ms --focus ^stall$")["stalls"];
    assert!(all(stalls).count() >= 13 && all(stalls).all(|it| it["count"].is_null()), "{stalls:#}");
}
