//! Folded stacks and flame graphs, and names that try to be more than text.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Browser, Cmd, Scene, Spin, Written};

use crate::report::{TWO_O_CLOCK, WINDOW, report};

const MARKUP: &str =
    "</script></text><img src=x onerror='window.hacked=1'><script>window.hacked=1</script>]]>";
const HOSTILE: [&str; 6] = [
    MARKUP,
    "a;b 99\nc 1",
    "\x1b]0;title\x07\x1b[2J",
    "ends in 7",
    "\u{202e}\0\u{ffff}",
    "__proto__",
];

/// Each is a function of 1 s, and its own service.
fn hostile_profile() -> Scene {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    for name in HOSTILE {
        profile.add(
            &["main", name],
            &[("service_name", name), (name, "key"), ("node", MARKUP)],
            100,
        );
    }
    profile.save(&scene.path("hostile.pb.gz"));
    scene
}

/// One recording gives every format, and the folded stacks have the profile's time.
#[test]
fn record_writes_them_all() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let flags = "-o profile.pb.gz -o a.folded -o a.svg -o a.html";
    let burn = scene.record(flags, spin.steps("burn 2300")).burn();
    scene.profile().assert_named(&spin, &burn);
    let folded = fs::read_to_string(scene.path("a.folded")).unwrap();
    let time = |line: &str| Duration::from_nanos(line.rsplit(' ').next().unwrap().parse().unwrap());
    assert_eq!(folded.lines().map(time).sum::<Duration>(), scene.profile().time());
    assert!(folded.contains(";main;spin_outer;spin_middle;spin_hot "), "{folded}");

    let browser = Browser::start();
    browser.open_file(&scene.path("a.html"));
    assert!(browser.texts("#rows tr")[0].starts_with("spin_hot 2."), "{}", browser.text("#rows"));
    browser.drag("#timeline", [0.5, 0.55], 40);
    assert!(browser.text("#current-side").contains("over 0."), "{}", browser.text("#current-side"));
    browser.visit(&format!("file://{}", scene.path("a.svg").display()));
    let titles =
        browser.run("return [...document.querySelectorAll('title')].map((it) => it.textContent)");
    assert!(titles.to_string().contains("\"spin_hot (2,"), "{titles}");
}

/// In a table and in folded stacks, each stays one frame on one line, with no control character.
#[test]
fn hostile_names_in_text() {
    let scene = hostile_profile();
    let table = report(&scene, "hostile.pb.gz --by service_name").exited_with(0).stdout();
    report(&scene, "hostile.pb.gz --by service_name -o out.folded").exited_with(0);
    let folded = fs::read_to_string(scene.path("out.folded")).unwrap();
    for text in [&table, &folded] {
        let is_obeyed = |it: char| (it.is_control() && it != '\n') || it == '\u{202e}';
        assert!(text.contains(r"\u{1b}[2J") && !text.contains(is_obeyed), "{text:?}");
    }
    assert_eq!(folded.lines().count(), HOSTILE.len(), "{folded}");
    for line in folded.lines() {
        let stack = line.strip_suffix(" 1000000000").expect("one second");
        assert!(stack.split(';').count() == 3 && !stack.ends_with(" 7"), "{line}");
    }
}

/// In the SVG and on the page, they are shown as they are, and nothing of them runs.
#[test]
fn hostile_names_in_a_browser() {
    let scene = hostile_profile();
    report(&scene, "hostile.pb.gz -o out.svg -o out.html").exited_with(0);
    let browser = Browser::start();
    let is_unharmed = "return !window.hacked && !document.querySelector('img, parsererror')";
    browser.visit(&format!("file://{}", scene.path("out.svg").display()));
    let titles = browser
        .run("return [...document.querySelectorAll('g > title')].map((it) => it.textContent)");
    assert_eq!(titles.as_array().map(Vec::len), Some(HOSTILE.len() + 2), "{titles}");
    assert!(titles.as_array().unwrap().contains(&format!("{MARKUP} (1,000 ms, 16.67%)").into()));
    assert_eq!(browser.run(is_unharmed), true);

    browser.open_file(&scene.path("out.html"));
    // A long name is folded in its cell, and whole in the cell's title.
    let names = browser
        .run("return [...document.querySelectorAll('#rows td:first-child')].map((it) => it.title)");
    let has = |name: &str| names.as_array().unwrap().contains(&name.into());
    assert!(has(MARKUP) && has(r"\u{1b}]0;title\u{7}\u{1b}[2J"), "{names}");
    let marked =
        browser.texts("#legend button").iter().position(|it| it == MARKUP).expect("its service");
    browser.click(&format!("#legend button:nth-child({})", marked + 1));
    browser.hover("#flame", 0.5, 50);
    assert!(browser.text("#tip").starts_with(&format!("{MARKUP} total 1.00s (100.0%)")));
    assert_eq!(browser.run(is_unharmed), true);
}

/// With nothing to show, each format is still a valid file.
#[test]
fn empty_results() {
    let scene = hostile_profile();
    report(&scene, "hostile.pb.gz --where pid=1 -o a.folded -o a.svg -o a.html -o a.pb.gz")
        .exited_with(0);
    assert_eq!(fs::read(scene.path("a.folded")).unwrap(), b"");
    assert!(fs::read_to_string(scene.path("a.svg")).unwrap().contains("no samples"));
    scene.run(Cmd::nsprof("report a.pb.gz")).exited_with(0).said("empty");
    let browser = Browser::start();
    browser.open_file(&scene.path("a.html"));
    assert!(
        browser.text("#current-side").contains("0.00s of CPU")
            && browser.text("#problem").is_empty()
    );
}
