//! The page follows its agent, and says what it does not know.

use std::time::Duration;

use nsprof_tests::{Browser, Cgroup, Cmd, Scene, Signal, Spin, Written, eventually};

use crate::page::{assert_shows, incident_agent, incident_file};
use crate::report::{TWO_O_CLOCK, WINDOW, report, store_incident};

#[track_caller]
fn await_text(browser: &Browser, selector: &str, text: &str) {
    eventually(|| browser.text(selector).contains(text));
    assert_shows(browser, selector, text);
}

/// From a new agent, through a pause and a shared link, to an agent that freezes, stops and returns.
#[test]
pub fn an_open_page_follows_its_agent() {
    let (scene, browser) = (Scene::new(), Browser::start());
    let agent = scene.start_agent("--interval 1h --web 127.0.0.1:0");
    let address = agent.address("profiles").to_owned();
    browser.open(&format!("{}#last=1", agent.page()));
    assert_shows(&browser, "#empty", "No data yet");
    assert!(!browser.url().contains("token"), "a copied link would have it: {}", browser.url());
    agent.stop();
    await_text(&browser, "#problem", "does not answer");

    let agent = scene.start_agent(&format!("--web {address}"));
    let burn = |name| scene.run(Spin::named(name).build().steps("burn 300")).exited_with(0);
    burn("first");
    await_text(&browser, "#rows", "first_hot");
    browser.click("#pause");
    let (link, figures) = (browser.url(), browser.text("#current-side"));
    burn("second");
    agent.await_windows(10);
    assert_eq!(browser.text("#current-side"), figures);
    browser.click("#pause");
    await_text(&browser, "#rows", "second_hot");
    browser.open(&link);
    assert_eq!([browser.text("#current-side"), browser.text("#pause")], [figures, "Resume".into()]);
    let end = || browser.run("return document.querySelector('#current-side input + input').value");
    let paused_at = end();
    browser.click("#compare");
    assert_eq!(end(), paused_at, "a comparison takes in no later window");
    browser.click("#compare");
    browser.click("#whole");

    agent.process.signal(Signal::STOP);
    await_text(&browser, "#problem", "does not answer");
    assert_eq!(browser.text("#current-side, #rows"), "");
    agent.process.signal(Signal::CONT);
    await_text(&browser, "#rows", "first_hot");
    agent.stop();
}

/// While answers are slow, the page still moves on, and what its reader has selected stays.
#[test]
fn a_refresh_disturbs_nothing() {
    let (scene, browser) = (Scene::new(), Browser::start());
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let burn = |name| scene.run(Spin::named(name).build().steps("burn 300")).exited_with(0);
    burn("first");
    agent.await_windows(2);
    browser.open(&format!("{}#last=10080&chosen=native:first_hot", agent.page()));
    let colour = "return [...legend.children].find((it) => it.title === 'first').firstChild.style.background";
    let before = browser.run(colour);
    browser.run(
        "const quick = fetch;
        fetch = async (...given) => (/timeline|stacks/.test(given[0]) && await new Promise((go) => setTimeout(go, 1500)), quick(...given));
        document.getElementById('lines').focus();
        getSelection().selectAllChildren(document.getElementById('chosen-name'));",
    );
    await_text(&browser, "#late", "late");
    (0..2).for_each(|_| _ = burn("second"));
    await_text(&browser, "#rows", "second_hot");
    let kept = browser.run("return [document.activeElement.id, String(getSelection())]");
    assert_eq!((kept, browser.run(colour)), (serde_json::json!(["lines", "first_hot"]), before));
    agent.stop();
}

/// Old figures are not passed off as new ones, and an impatient click is no outage.
#[test]
fn an_agent_that_cannot_store_says_so() {
    let (scene, browser) = (Scene::new(), Browser::start());
    scene.run(Cmd::shell("mkdir store && mount -t tmpfs -o size=4m tmpfs store")).exited_with(0);
    let agent = scene.start_agent("--web 127.0.0.1:0");
    agent.await_windows(1);
    browser.open(&agent.page());
    browser.run("[0, 1].forEach(() => document.getElementById('download').click())");
    assert!(eventually(
        || browser.run("return !document.getElementById('download').disabled") == true
    ));
    assert_eq!(browser.text("#problem, #refusal"), "");
    scene.run(Cmd::shell("cat /dev/zero > store/ballast; true")).exited_with(0);
    await_text(&browser, "#notes", "The agent cannot store its windows");
    scene.run(Cmd::shell("rm store/ballast")).exited_with(0);
    agent.stop();
}

/// A click on an interpreter's entry selects just its samples, and not those of the apps that it runs.
#[test]
fn a_legends_entry_is_itself() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&["bare"], &[("service_name", "python3.11")], 200);
    profile.add(&["shop"], &[("service_name", "python3.11"), ("app", "shop.py")], 100);
    profile.save(&scene.path("a.pb.gz"));
    report(&scene, "a.pb.gz -o a.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("a.html"));
    assert_eq!(browser.texts("#legend button"), ["python3.11", "python3.11 (shop.py)"]);
    browser.click("#legend button");
    assert_eq!(browser.texts("#rows td:first-child"), ["bare"]);
}

/// An outage is no idle time, a base in it is remarked on, and a late service gets into the legend.
#[test]
fn outages_and_spikes() {
    let scene = Scene::without_namespaces();
    for number in (0..20).chain(40..60) {
        let mut window = Written::new(TWO_O_CLOCK + WINDOW * number, WINDOW);
        for service in 0..8 {
            window.add(&["main"], &[("service_name", &format!("steady-{service}"))], 50);
        }
        window.add(&["spike"], &[("service_name", "spiky")], if number == 59 { 500 } else { 0 });
        window.store(&scene.path("store"), u64::from(number) + 1);
    }
    report(&scene, "store -o page.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("page.html"));
    assert!(browser.texts("#pause").is_empty(), "a file follows nothing");
    browser.hover("#timeline", 0.5, 40);
    assert_shows(&browser, "#tip", "no data");
    assert!(!browser.text("#legend").contains("spiky"));
    browser.drag("#timeline", [0.7, 0.999], 40);
    browser.click("#compare");
    assert_shows(&browser, "#notes", "The base has data of its own for only");
    browser.screenshot("outage");
    let whole = report(&scene, "store -o all.pb.gz").stderr;
    let merged = report(&scene, "all.pb.gz").stdout();
    assert_eq!(
        merged.lines().next(),
        whole.lines().next().map(|it| it.replace("40 profiles", "1 profile")).as_deref()
    );
    browser.click("#compare");
    browser.drag("#timeline", [0.98, 0.999], 40);
    assert_eq!(browser.texts("#legend button")[0], "spiky");
}

/// No window is on both sides, a base can have its own filter, and the scaling can be chosen.
#[test]
fn comparisons_are_reports() {
    let scene = Scene::new();
    let agent = incident_agent(&scene);
    report(&scene, "store -o page.html").exited_with(0);
    let newest: u128 = agent.ask("/api/newest").text().trim().parse().unwrap();
    let start = newest - (WINDOW * 60).as_millis();
    let at = |seconds: u128| start + 1000 * seconds;
    let browser = Browser::start();
    let served = agent.page();
    for page in [format!("file://{}", scene.path("page.html").display()), served] {
        browser.open(&format!("{page}#range={}-{}&base={}-{}", at(485), at(600), at(0), at(485)));
        assert_shows(&browser, "#base-side", "360.00s of CPU");
        assert_shows(&browser, "#current-side", "126.00s of CPU");
        browser.open(&format!("{}&scale=none", browser.url()));
        assert!(browser.texts("#rows tr")[0].starts_with("compress +48.00s"));
        assert_shows(&browser, "#rows", "Shrank parse -108.00s");

        browser.open(&page);
        browser.type_into("#filter-value", "d[b-a]\n");
        assert_shows(&browser, "#refusal", "d[b-a] has a range that runs backwards");
        browser.run("document.getElementById('filter-value').value = 'db'");
        browser.click("#filter-base");
        assert_shows(&browser, "#base-side", "138.00s of CPU");
        assert_shows(&browser, "#current-side", "348.00s of CPU");
    }
    assert_shows(&browser, "#download", "Download the comparison");
    agent.stop();
}

/// Editing one end leaves the other, and `report` takes the page's times for the same windows.
#[test]
fn times_are_stable() {
    let scene = Scene::without_namespaces();
    store_incident(&scene.path("store"), "one", TWO_O_CLOCK + Duration::from_micros(120_300));
    report(&scene, "store -o page.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("page.html"));
    let enter = |input: &str, time: &str| {
        browser.run(&format!("document.querySelector('#current-side {input}').value = ''"));
        browser.type_into(&format!("#current-side {input}"), &format!("2026-12-25 {time}\n"));
        browser.run("return [...document.querySelectorAll('#current-side .times input')].map((it) => it.value)")
    };
    enter(".times input", "14:01:05");
    let times = ["14:05:05", "14:04:05", "14:03:05"].map(|end| enter(".times input + input", end));
    assert!(times.iter().all(|it| it[0] == "2026-12-25 14:01:00.120"), "{times:?}");
    assert_shows(&browser, "#current-side", "over 2m 10s");
    let [since, until] = [0, 1].map(|end| times[2][end].as_str().unwrap().replace(' ', "T"));
    assert!(
        report(&scene, &format!("store --since {since}Z --until {until}Z"))
            .stdout()
            .contains("over 2m 10s")
    );
    assert_eq!(enter(".times input", "14:07:05")[1], "2026-12-25 14:09:20.120");
    browser.run("document.querySelector('#current-side .times input').value = ''");
    browser.type_into("#current-side .times input", "2027-02-31\n");
    assert_shows(&browser, "#refusal", "That is no time");
}

/// A saved comparison keeps its base, and what changes nothing is no step for the Back button.
#[test]
fn nothing_is_thrown_away() {
    let (scene, browser) = incident_file();
    let steps = browser.run("return history.length");
    browser.click("#timeline");
    browser.press("\u{e00c}");
    assert_eq!(browser.run("return history.length"), steps);
    let ranges = "--since 2026-12-25T14:08:00Z --base-until 2026-12-25T14:08:00Z";
    report(&scene, &format!("store {ranges} -o diff.html")).exited_with(0);
    browser.open_file(&scene.path("diff.html"));
    browser.click("#compare");
    browser.run("document.querySelector('#base-side .times input').value = ''");
    browser.type_into("#base-side .times input", "2026-12-25 14:04\n");
    assert_shows(&browser, "#base-side", "over 4m (0.75 cores)");
    assert_shows(&browser, "#rows tr:first-child", "compress +48.00s");
}

/// The hour that comes twice is two hours, and each of its times is shown so that it can be typed back.
#[test]
pub fn a_change_of_the_clocks() {
    // 2026-10-25 00:00 UTC. An hour later, Berlin goes from 03:00 back to 02:00.
    let (scene, midnight) = (Scene::without_namespaces(), Duration::from_secs(1_792_886_400));
    for number in 0..24 {
        let mut window = Written::new(midnight + 30 * WINDOW * number, 30 * WINDOW);
        window.add(&[if number < 12 { "summer" } else { "winter" }], &[], 3000);
        window.store(&scene.path("store"), u64::from(number) + 1);
    }
    report(&scene, "store -o page.html").exited_with(0);
    let browser = Browser::in_zone("Europe/Berlin");
    browser.open_file(&scene.path("page.html"));
    assert_shows(&browser, "#current-side", "720.00s of CPU in 24 profiles over 2h (0.10 cores)");
    let start = "document.querySelector('#current-side .times input').value";
    assert_eq!(browser.run(&format!("return {start}")), "2026-10-25 02:00:00+02:00");
    browser.run(&format!("{start} = ''"));
    browser.type_into("#current-side .times input", "2026-10-25 02:30+01:00\n");
    assert_eq!(browser.run(&format!("return {start}")), "2026-10-25 02:30:00+01:00");
    assert_eq!(browser.texts("#rows tr"), ["winter 180.00s 100.0% 180.00s 100.0%"]);
    browser.screenshot("clocks");
}

/// Two containers in a kubelet's cgroups are grouped and filtered by their own long labels.
#[test]
pub fn pods_by_their_labels() {
    const UID: &str = "0f8fad5b-d9cb-469f-a165-70867728950e";
    let (scene, browser) = (Scene::new(), Browser::start());
    scene
        .run(Cmd::shell("mount -t tmpfs tmpfs /var/log; mkdir /var/log/containers"))
        .exited_with(0);
    let (agent, parent) = (scene.start_agent("--web 127.0.0.1:0"), Cgroup::v2(&scene));
    let slice = parent.child(&format!("kubepods-pod{}.slice", UID.replace('-', "_")));
    let (pod, ids) = ("storefront-7c9f8d6b54-x2x9k", ["3f", "c9"].map(|it| it.repeat(32)));
    for (name, id) in ["cart", "feed"].into_iter().zip(&ids) {
        let log = format!("/var/log/pods/shop_{pod}_{UID}/{name}/0.log");
        let link = format!("-s {log} /var/log/containers/{pod}_shop_{name}-{id}.log");
        scene.run(Cmd::new("ln").words(&link)).exited_with(0);
        let scope = slice.child(&format!("cri-containerd-{id}.scope"));
        scene.run(scope.holding(Spin::named(name).build().steps("burn 400"))).exited_with(0);
    }
    agent.await_windows(3);
    let page = format!("{}#where=pod={pod}", agent.page());
    browser.open(&page);
    await_text(&browser, "#legend", "shop/feed");
    assert_shows(&browser, "#legend", "shop/cart");
    browser.open(&format!("{page}&by=cgroup&where=container_id={}", ids[1]));
    assert_shows(&browser, "#rows tr:first-child", "feed_hot");
    assert!(!browser.text("#rows").contains("cart_hot"));
    browser.set_width(360);
    browser.screenshot("containers");
    assert_eq!(browser.run("return document.documentElement.scrollWidth <= innerWidth"), true);
    agent.stop();
}
