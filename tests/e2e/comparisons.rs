//! Comparisons that are true, and `--fail-above`.

use std::fs;

use nsprof_tests::{Browser, Cmd, Program, Scene, Written};
use serde_json::Value;

use crate::report::{TWO_O_CLOCK, WINDOW, incident, report, row};

pub fn job() -> Program {
    Program::from_c("job", &["job.c"], "")
}

/// The names under a table's title, in their order.
fn listed<'a>(table: &'a str, title: &str) -> Vec<&'a str> {
    let rows = table.lines().skip_while(|line| !line.ends_with(&format!("  {title}"))).skip(1);
    let rows = rows.take_while(|line| line.trim_start().starts_with(['+', '-', '0']));
    rows.filter_map(|line| line.rsplit("  ").next()).collect()
}

pub fn as_json(scene: &Scene, words: &str) -> Value {
    report(scene, &format!("{words} -o table.json")).exited_with(0);
    serde_json::from_slice(&fs::read(scene.path("table.json")).unwrap()).unwrap()
}

/// Whole runs are not scaled by their length, so only the function that does more has changed.
#[test]
fn whole_runs_are_compared_by_their_cost() {
    let scene = Scene::new();
    for (name, work) in [("old", "400 600"), ("again", "400 600"), ("new", "1200 600")] {
        scene.record(&format!("-o {name}.pb.gz"), job().steps(work));
    }
    let run = report(&scene, "new.pb.gz --base old.pb.gz --fail-above 20").exited_with(3);
    let table = run.said("the total grew by").said("parse grew by").stdout();
    assert_eq!(listed(&table, "grew").first(), Some(&"parse"), "{table}");
    assert!(!listed(&table, "shrank").contains(&"encode") && !table.contains("scaled"), "{table}");
    let table =
        report(&scene, "old.pb.gz --base new.pb.gz --fail-above 20").exited_with(0).stdout();
    assert_eq!(listed(&table, "shrank").first(), Some(&"parse"), "{table}");

    report(&scene, "new.pb.gz --base old.pb.gz -o diff.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("diff.html"));
    assert_eq!(browser.texts("#rows td:first-child")[0], "parse");
    assert!(browser.text("#change.grew").starts_with("The total changed by +"));

    report(&scene, "again.pb.gz --base old.pb.gz --fail-above 20").exited_with(0);
    let factor = |words| as_json(&scene, words)["base_factor"].as_f64().unwrap();
    assert_eq!(factor("new.pb.gz --base old.pb.gz --base again.pb.gz --where comm=job"), 0.5);
    assert!(factor("new.pb.gz --base old.pb.gz --scale total") > 1.5);
    report(&scene, "new.pb.gz --fail-above 5").exited_with(2).said("needs a base");
    report(&scene, "new.pb.gz --base old.pb.gz --where pid=0 --fail-above 5").exited_with(1);
}

/// A difference of a few samples is set apart, with its percentage.
#[test]
fn noise_is_set_apart() {
    let scene = Scene::without_namespaces();
    for (name, [steady, rising]) in [("old", [100, 100]), ("new", [110, 200])] {
        let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
        profile.add(&["steady"], &[], steady).add(&["rising"], &[], rising);
        profile.save(&scene.path(&format!("{name}.pb.gz")));
    }
    let table = report(&scene, "new.pb.gz --base old.pb.gz").exited_with(0).stdout();
    assert_eq!(
        [listed(&table, "grew"), listed(&table, "within sampling noise")],
        [["rising"], ["steady"]]
    );
    assert_eq!(row(&table, "steady"), "+0.10s 1.00s 1.10s +0.10s +10%");
}

/// What the interpreter does for a function is that function's own time.
#[test]
fn a_scripts_function_is_the_first_row() {
    let scene = Scene::new();
    let script = "import sys\nblocked = eval(sys.argv[1])(range(3000))\n\
                  def is_blocked(user): return user in blocked\n\
                  def serve(user): return is_blocked(user), sum(i * i for i in range(100))\n\
                  for _ in range(30000): serve(-1)\n";
    fs::write(scene.path("shop.py"), script).unwrap();
    for kind in ["set", "list"] {
        scene.record(
            &format!("-o {kind}.pb.gz"),
            Cmd::new("/usr/bin/python3").words("shop.py").arg(kind),
        );
    }
    let table = report(&scene, "list.pb.gz --base set.pb.gz").exited_with(0).stdout();
    assert_eq!(listed(&table, "grew").first(), Some(&"is_blocked"), "{table}");
    let native = report(&scene, "list.pb.gz --native -o all.folded -o all.csv").exited_with(0);
    for file in ["all.folded", "all.csv"] {
        assert!(
            fs::read_to_string(scene.path(file)).unwrap().contains("_PyEval_EvalFrame"),
            "{native}"
        );
    }
    assert!(!listed(&table, "grew").contains(&"_PyEval_EvalFrameDefault"), "{table}");
}

/// However the sides overlap, they add up to no more than there is.
#[test]
fn no_sample_is_on_both_sides() {
    let scene = incident();
    let seconds = |words: &str| {
        let table = as_json(&scene, &format!("store {}", words.replace('@', "2026-12-25T14:")));
        [&table, &table["base"]].map(|side| side["total"].as_i64().unwrap() / 1_000_000_000)
    };
    assert_eq!(seconds("--since @08:05Z --base-until @08:05Z"), [126, 360]);
    assert_eq!(seconds("--since @08:00Z --base-since @00:00Z"), [126, 360]);
    assert_eq!(seconds("--base-since @08:00Z"), [360, 126]);
    assert_eq!(seconds("--base-where service_name=db"), [348, 138]);
    assert_eq!(
        seconds("--since @08:00Z --where service_name=shop --base-where service_name=db"),
        [108, 18]
    );
    report(&scene, "store --base-since 2026-01-01").exited_with(0).said("on the other side");
}

/// A saved comparison opens as the same one, in the table and on the page.
#[test]
fn a_saved_comparison_stays_one() {
    let scene = incident();
    let ranges = "store --since 2026-12-25T14:08:00Z --base-until 2026-12-25T14:08:00Z";
    let original = as_json(&scene, ranges);
    report(&scene, &format!("{ranges} -o diff.pb.gz -o diff.folded")).exited_with(0);
    report(&scene, "diff.pb.gz -o again.pb.gz -o diff.html").exited_with(0);
    assert_eq!(as_json(&scene, "again.pb.gz"), original);
    assert_eq!(
        as_json(&scene, "diff.folded")["groups"][0]["base_total"],
        original["groups"][0]["base_total"]
    );
    report(&scene, "diff.pb.gz store").exited_with(1).said("holds a comparison");
    let browser = Browser::start();
    browser.open_file(&scene.path("diff.html"));
    let rows = browser.texts("#rows tr");
    assert!(rows[0].starts_with("compress") && rows[0].contains("+48"), "{rows:?}");
}

/// A flame graph has what vanished and what is new, with their figures, and a key.
#[test]
fn a_flame_graph_has_both_sides() {
    let scene = incident();
    let ranges = "store --since 2026-12-25T14:08:00Z --base-until 2026-12-25T14:08:00Z";
    report(&scene, &format!("{ranges} -o diff.svg")).exited_with(0);
    let svg = fs::read_to_string(scene.path("diff.svg")).unwrap();
    for title in [
        "vacuum (now 0 ms, base 12,000 ms, gone)",
        "compress (now 48,000 ms, base 0 ms, new)",
        ">gone<",
    ] {
        assert!(svg.contains(title), "no {title} in {svg}");
    }
    let browser = Browser::start();
    browser.visit(&format!("file://{}", scene.path("diff.svg").display()));
    browser.resize(375, 700);
    browser.screenshot("comparison-svg");
    let ends = "[...document.querySelectorAll(':root > text, #body > text')].map((it) => it.getBoundingClientRect().right)";
    let widest = browser.run(&format!("return Math.max(...{ends})"));
    assert!(widest.as_f64().unwrap() <= 375.0, "{widest}");
}
