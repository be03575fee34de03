//! Under an agent at its default frequency, every view can say when something happened.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Agent, Browser, Cmd, Scene, Shop, eventually, node, paths};
use serde_json::Value;

use crate::comparisons::as_json;
use crate::report::report;

const STALLS: usize = 5;
/// In milliseconds, at 19 Hz.
const PERIOD: f64 = 1000.0 / 19.0;
const SEARCH: &str = "store --where service_name=search.js";

/// Its start and its length, in milliseconds.
type Stall = [f64; 2];

/// Beside a native service. Both are busy, and rest between their requests.
#[test]
fn an_event_loops_stalls_are_found_in_every_view() {
    let (scene, [shop, ..], node) = (Scene::new(), Shop::builds(), node::official("24"));
    let flags =
        "agent -e cpu,wait --interval 2s --dir store --web 127.0.0.1:0 --listen 127.0.0.1:0";
    let agent = Agent::start(&scene, Cmd::nsprof(flags));
    let shop = scene.start(shop.serving(2, Duration::from_secs(7)));
    let search = Cmd::new("nice")
        .words("-n -10")
        .arg(node)
        .arg(paths::workload_sources().join("node/search.js"));
    let printed = scene.run(search.words(&format!("{STALLS} 1350"))).exited_with(0).stdout();
    shop.finish().exited_with(0);
    let stall = |line: &str| [1, 2].map(|at| line.split(' ').nth(at).unwrap().parse().unwrap());
    let truth: Vec<Stall> = printed.lines().map(stall).collect();
    assert_eq!(truth.len(), STALLS);
    agent.await_windows(2);

    let browser = Browser::start();
    assert_heat_map_picks(&browser, &format!("{}#", agent.page()), truth[2]);
    browser.screenshot("heat-map");
    agent.stop();
    report(&scene, "store -o page.html -o merged.pb.gz").exited_with(0);
    assert_heat_map_picks(
        &browser,
        &format!("file://{}#", scene.path("page.html").display()),
        truth[1],
    );

    for input in ["store", "merged.pb.gz"] {
        assert_stalls(
            &as_json(&scene, &format!("{input} -e cpu --stalls 200ms"))["stalls"],
            &truth,
        );
    }
    let table = report(&scene, &format!("{SEARCH} -e cpu --stalls 200ms")).exited_with(0).stdout();
    assert!(
        table.contains(&format!("{STALLS} stalls of 200ms")) && table.contains("< rebuildIndex"),
        "{table}"
    );
    assert_ranges_are_exact(&scene, truth[3]);
    assert_firefox_has(&scene, &truth);
}

#[track_caller]
fn assert_stalls(stalls: &Value, truth: &[Stall]) {
    let is_of = |name| move |it: &&Value| it["labels"]["service_name"] == name;
    let stalls = || stalls.as_array().unwrap().iter();
    assert_eq!(stalls().find(is_of("shop")), None);
    let found = Vec::from_iter(stalls().filter(is_of("search.js")).filter(|it| {
        it["labels"]["tid"] == it["labels"]["pid"]
            && it["start"].as_f64().unwrap() / 1e6 > truth[0][0] - 300.0
    }));
    assert_eq!(found.len(), truth.len(), "{truth:?}: {found:#?}");
    for (stall, truth) in found.into_iter().zip(truth) {
        let seen = ["start", "nanoseconds"].map(|key| stall[key].as_f64().unwrap() / 1e6);
        assert!(
            (0..2).all(|at| (seen[at] - truth[at]).abs() <= 2.0 * PERIOD),
            "{truth:?}: {stall}"
        );
        assert!(stall["stack"].as_array().unwrap().contains(&"rebuildIndex".into()), "{stall}");
    }
}

fn assert_ranges_are_exact(scene: &Scene, [start, length]: Stall) {
    let between = |since: f64, until: f64| format!("{SEARCH} --since {since} --until {until}");
    let total = |words: String| as_json(scene, &words)["total"].as_f64().unwrap() / 1e6;
    let (since, until) = (start + 2.0, start + length - 2.0);
    let during = |focus| total(format!("{} --focus {focus}", between(since, until)));
    assert!(during("rebuildIndex") >= length - 2.0 * PERIOD);
    assert_eq!(during("answerQuery"), 0.0);
    let after = between(until + 4.0, until + 900.0);
    assert_eq!(total(format!("{after} --focus rebuildIndex")), 0.0);
    let waited = total(format!("{} -e wait --where thread=MainThread --focus rebuildIndex", after));
    assert!(waited < 5.0, "{waited}");

    let table = as_json(scene, "store --over-time 100ms --by service_name");
    let sum =
        |values: &Value| values.as_array().unwrap().iter().flat_map(Value::as_i64).sum::<i64>();
    let groups = table["over_time"]["groups"].as_array().unwrap();
    assert_eq!(table["total"], groups.iter().map(|it| sum(&it["totals"])).sum::<i64>());
    let text = report(scene, "store --over-time --by service_name").exited_with(0).stdout();
    assert!(text.lines().any(|line| line.contains('█') && line.ends_with(" search.js")), "{text}");
}

/// From the store, the samples under `rebuildIndex` are on the main thread's track, during the stalls.
fn assert_firefox_has(scene: &Scene, truth: &[Stall]) {
    report(scene, &format!("{SEARCH} --focus rebuildIndex -o a.firefox.json.gz")).exited_with(0);
    Cmd::new("gzip").arg("-d").arg(scene.path("a.firefox.json.gz")).run_tool();
    let file: Value =
        serde_json::from_slice(&fs::read(scene.path("a.firefox.json")).unwrap()).unwrap();
    let [thread] = &file["threads"].as_array().unwrap()[..] else { panic!("{file}") };
    assert_eq!(thread["isMainThread"], true);
    let (mut time, mut seen) = (file["meta"]["startTime"].as_f64().unwrap(), [0; STALLS]);
    for step in thread["samples"]["timeDeltas"].as_array().unwrap() {
        time += step.as_f64().unwrap();
        let stall = truth
            .iter()
            .position(|[start, length]| (start - PERIOD..start + length + PERIOD).contains(&time));
        seen[stall.unwrap_or_else(|| panic!("{time} is in none of {truth:?}"))] += 1;
    }
    assert!(seen.iter().all(|&samples| samples >= 3), "{seen:?}");
}

/// In a map of the stall's own second, a click in the stall picks 100 ms that have nothing else.
fn assert_heat_map_picks(browser: &Browser, page: &str, [start, length]: Stall) {
    let middle = (start + length / 2.0) as u64;
    let (second, part) = (middle / 1000 * 1000, middle % 1000);
    browser.open(&format!(
        "{page}heat=on&where=service_name%3Dsearch.js&shown={second}-{}",
        second + 1000
    ));
    assert!(
        browser.text("#heat-note").starts_with("Full colour: "),
        "{}",
        browser.text("#heat-note")
    );
    // The map's 100 pixels begin below a margin.
    browser.drag("#heat", [0.5; 2], 6 + part as u32 / 10);
    eventually(|| browser.text("#current-side").contains("over 0.10s"));
    let [figures, rows] = ["#current-side", "#rows"].map(|it| browser.text(it));
    assert!(figures.contains("over 0.10s"), "{}", browser.text("body"));
    assert!(rows.contains("rebuildIndex") && !rows.contains("answerQuery"), "{rows}");
    browser.click("#whole");
}
