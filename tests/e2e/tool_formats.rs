//! Formats for scripts, spreadsheets and other viewers.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Browser, Cmd, Scene, Written, eventually, node};
use serde_json::{Value, json};

use crate::comparisons::as_json;
use crate::report::{TWO_O_CLOCK, WINDOW, incident, report};

/// JSON has names as they are. In CSV none is a formula, or more than one cell.
#[test]
fn tables_for_scripts() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile
        .add(&["-[View draw]", "=f(\"a\", b)"], &[("team", "@ops")], 3)
        .save(&scene.path("odd.pb.gz"));
    let group = &as_json(&scene, "odd.pb.gz --by team -o odd.csv")["groups"][0];
    assert_eq!(group["labels"], json!({"team": "@ops"}));
    let leaf = json!({"function": "=f(\"a\", b)", "kind": "native", "self": 30_000_000, "total": 30_000_000});
    assert_eq!(group["functions"][0], leaf);
    let expected = "team,function,kind,self,total,unit\n\
                    '@ops,\"'=f(\"\"a\"\", b)\",native,30000000,30000000,nanoseconds\n\
                    '@ops,'-[View draw],native,0,30000000,nanoseconds\n";
    assert_eq!(fs::read_to_string(scene.path("odd.csv")).unwrap(), expected);
}

/// Folded stacks are read back as they were written.
#[test]
fn folded_stacks_are_read() {
    let scene = incident();
    report(&scene, "store -o one.folded").exited_with(0);
    report(&scene, "one.folded -o other.folded").exited_with(0);
    let [one, other] =
        ["one", "other"].map(|it| fs::read(scene.path(&format!("{it}.folded"))).unwrap());
    assert!(!one.is_empty() && one == other);
}

/// speedscope's own importer takes the file, and finds its profiles.
#[test]
fn speedscope_opens_its_format() {
    let scene = incident();
    report(&scene, "store --by service_name -o a.speedscope.json").exited_with(0);
    let encoded = Cmd::new("base64").arg("-w0").arg(scene.path("a.speedscope.json")).run_tool();
    let loader = format!("speedscope.loadFileFromBase64('a.speedscope.json', '{encoded}')");
    fs::write(scene.path("load.js"), loader).unwrap();
    let page = node::packages("speedscope", "speedscope@1.25.0")
        .join("speedscope/dist/release/index.html");
    let browser = Browser::start();
    browser.visit(&format!(
        "file://{}#localProfilePath={}&view=sandwich",
        page.display(),
        scene.path("load.js").display()
    ));
    let text = || browser.text("body");
    assert!(eventually(|| text().contains("CPU service_name=shop")), "{}", text());
    assert!(eventually(|| text().contains("3:00 (52%) 3:00 (52%) parse")), "{}", text());
}

/// Each thread has a track, on which its running and its waiting come at their times and add up.
#[test]
fn firefox_gets_a_track_for_each_thread() {
    let scene = Scene::new();
    let script = "import threading, time\n\
                  def rest(): time.sleep(0.6)\n\
                  def work():\n  while time.thread_time() < 0.3: pass\n\
                  thread = threading.Thread(target=lambda: (rest(), work()))\nthread.start()\n";
    scene.record(
        "-e cpu,wait -o profile.pb.gz -o a.firefox.json.gz",
        Cmd::new("/usr/bin/python3").arg("-c").arg(script),
    );
    let text = Cmd::new("gzip").arg("-dc").arg(scene.path("a.firefox.json.gz")).run_tool();
    let file: Value = serde_json::from_str(&text).unwrap();
    let threads = file["threads"].as_array().unwrap();
    let thread = threads.iter().find(|it| it["isMainThread"] == false).expect("a second thread");
    let numbers = |list: &Value| -> Vec<f64> { serde_json::from_value(list.clone()).unwrap() };
    let samples = &thread["samples"];
    let (weights, steps) = (numbers(&samples["weight"]), numbers(&samples["timeDeltas"]));
    let interval = file["meta"]["interval"].as_f64().unwrap();
    let recorded = scene.profile().labelled("tid", thread["tid"].as_str().unwrap());
    let life = (recorded.time() + recorded.wait()).as_secs_f64() * 1e3;
    assert!(
        (weights.iter().sum::<f64>() * interval / life - 1.0).abs() < 0.1,
        "{life} ms in {samples}"
    );
    let longest = steps[1..].iter().copied().fold(0.0, f64::max);
    assert!(longest > 550.0 && recorded.wait() > Duration::from_millis(550), "{samples}");
    assert!(
        ["rest", "work"]
            .iter()
            .all(|name| thread["stringArray"].as_array().unwrap().contains(&json!(name)))
    );
}

/// A name keeps its `;`, and a search looks at names alone, whatever is typed.
#[test]
fn a_flame_graph_zooms_and_searches() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&["main", "operator<<(int)"], &[], 25).add(
        &["main", "<[u8; 4] as Hash>::hash"],
        &[],
        75,
    );
    profile.save(&scene.path("a.pb.gz"));
    report(&scene, "a.pb.gz -o a.svg").exited_with(0);
    let browser = Browser::start();
    let found = |search: &str| {
        browser.visit(&format!("file://{}?s={search}", scene.path("a.svg").display()));
        let matched = || browser.run("return document.getElementById('matched').textContent");
        assert!(eventually(|| matched() != ""), "the search for {search} does not end");
        matched().as_str().unwrap()[..4].to_owned()
    };
    assert_eq!(["operator<<(", "u8;", "ms", "ha.h$"].map(found), ["25.0", "75.0", "0.0%", "75.0"]);
    let zoom = "const boxes = [...document.querySelectorAll('g')]; boxes[3].dispatchEvent(new Event('click'));
        return boxes.map((it) => it.style.display || it.children[1].getAttribute('width'))";
    assert_eq!(browser.run(zoom), json!(["100%", "100%", "none", "100%"]));
    browser.press("\u{e00c}\u{e012}\n");
    let shown = "return [...document.querySelectorAll('g')].map((it) => it.style.display)";
    assert_eq!(browser.run(shown), json!(["", "", "", "none"]), "Escape, left and Enter");

    // None of these boxes is wide enough to be drawn.
    (0..5_000)
        .for_each(|number| _ = profile.add(&[format!("caller_{number}"), "lock".into()], &[], 1));
    profile.add(&["main"], &[], 19_900).save(&scene.path("a.pb.gz"));
    report(&scene, "a.pb.gz -o a.svg").exited_with(0);
    assert_eq!(found("lock"), "20.0");
}
