//! The web page, in Chromium: as a file, and as an agent serves it.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::{Agent, Browser, Cmd, Scene, Written};

use crate::report::{TWO_O_CLOCK, WINDOW, report, row, store_incident};

/// Across the timeline of an incident: inside its first minute, and inside its last two.
const CALM: [f64; 2] = [0.035, 0.12];
const INCIDENT: [f64; 2] = [0.81, 0.999];

pub fn incident_file() -> (Scene, Browser) {
    let scene = Scene::without_namespaces();
    store_incident(&scene.path("store"), "one", TWO_O_CLOCK);
    report(&scene, "store -o page.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("page.html"));
    (scene, browser)
}

/// An agent that keeps an incident of a moment ago, and adds no window while a test looks.
pub fn incident_agent(scene: &Scene) -> Agent {
    let now = Duration::from_secs(UNIX_EPOCH.elapsed().unwrap().as_secs());
    store_incident(&scene.path("store"), "one", now - WINDOW * 61);
    scene.start_agent("--interval 1h --web 127.0.0.1:0")
}

#[track_caller]
pub fn assert_shows(browser: &Browser, selector: &str, text: &str) {
    let shown = browser.text(selector);
    assert!(shown.contains(text), "expected {text:?} in {selector}, which has {shown:?}");
}

/// Picks the incident, compares it with a calm minute, filters, and finds it all again by its URL.
fn investigate(browser: &Browser) {
    assert_shows(browser, "#current-side", "486.00s of CPU in 60 profiles over 10m (0.81 cores)");
    assert_eq!(browser.texts("#legend button"), ["shop", "db"]);
    assert_eq!(browser.texts("#rows tr")[0], "parse 180.00s 37.0% 180.00s 37.0%");

    browser.drag("#timeline", INCIDENT, 40);
    assert_shows(browser, "#current-side", "over 2m (1.05 cores)");
    assert_shows(browser, "#rows tr:first-child", "compress 48.00s 38.1%");

    browser.click("#compare");
    browser.click("#drags-base");
    browser.drag("#timeline", CALM, 40);
    assert_shows(browser, "#base-side", "over 1m (0.75 cores)");
    let changes = browser.texts("#rows tr");
    assert!(
        changes[0].starts_with("compress +48.00s new")
            && changes.contains(&"vacuum -12.00s gone -12.00s gone".into()),
        "{changes:?}"
    );
    assert_shows(
        browser,
        "#verdict",
        "The total changed by +36.00s (+40%). The base is scaled by 2.000",
    );
    browser.screenshot("comparison");

    browser.type_into("#filter-value", "d[a-c]*\n");
    assert_shows(browser, "#filters", "service_name=d[a-c]*");
    let narrowed = browser.text("#rows");
    assert!(
        narrowed.starts_with("Shrank vacuum -12.00s") && !narrowed.contains("compress"),
        "{narrowed}"
    );
    browser.go_back();
    assert_eq!(browser.texts("#rows tr"), changes);
    browser.click("#legend button:nth-child(2)");
    browser.open(&browser.url());
    assert_eq!(browser.text("#rows"), narrowed);
}

/// The file needs nothing but itself, and gives back the whole profile.
#[test]
pub fn as_a_file() {
    let (scene, browser) = incident_file();
    investigate(&browser);
    assert_eq!(browser.run("return performance.getEntriesByType('resource').length"), 0);
    fs::write(scene.path("got.pb.gz"), browser.download("#download", "profile.pb.gz")).unwrap();
    let [got, stored] = ["got.pb.gz", "store"].map(|source| report(&scene, source).stdout());
    assert!(stored.contains(got.split_once("\n\n").expect("a table").1), "{got}");
    let bytes = fs::metadata(scene.path("page.html")).unwrap().len();
    assert!(bytes < 3 << 19, "it has {bytes} bytes");
}

/// The agent's page gives the same answers, and a download of just what is shown.
#[test]
fn from_an_agent() {
    let scene = Scene::new();
    let agent = incident_agent(&scene);
    let browser = Browser::start();
    browser.open(&agent.page());
    investigate(&browser);
    browser.click("#compare");
    fs::write(scene.path("got.pb.gz"), browser.download("#download", "profile.pb.gz")).unwrap();
    let got = report(&scene, "got.pb.gz").stdout();
    assert_eq!(row(&got, "query"), "0.00s 0.0% 18.00s 100.0%");

    agent.stop();
    browser.click("#whole");
    assert!(!browser.text("#problem").is_empty() && browser.text("#rows").is_empty());
}

/// A click zooms in on a frame, a search finds its share, and the URL keeps both.
#[test]
pub fn zoom_and_search() {
    let (_scene, browser) = incident_file();
    let tip = |across, row: u32| {
        browser.hover("#flame", across, 20 * row + 10);
        browser.text("#tip")
    };
    assert!(tip(0.05, 2).starts_with("query total 90.00s (18.5%) self 0"));
    browser.drag("#flame", [0.5; 2], 50);
    assert!(tip(0.05, 2).starts_with("serve") && tip(0.99, 4).starts_with("tcp_sendmsg"));
    browser.type_into("#search", "TCP_");
    browser.open(&browser.url());
    assert!(tip(0.05, 3).starts_with("compress"));
    assert_shows(&browser, "#matched", "18.5% of the range is under a match");
    assert_eq!(browser.texts("#rows td:first-child"), ["tcp_sendmsg"]);
    browser.click("#unzoom");
    browser.run("document.querySelector('#current-side .times input').value = ''");
    browser.type_into("#current-side .times input", "2026-12-25 14:09\n");
    assert_shows(&browser, "#current-side", "over 1m (1.05 cores)");
    assert!(tip(0.05, 2).starts_with("query"));
}

/// In a comparison on a laptop, two thirds of the screen are the answer. A low window has a flame graph too.
#[test]
fn the_answer_has_the_room() {
    let (_scene, browser) = incident_file();
    browser.resize(1280, 800);
    browser.click("#compare");
    let measure = |id, what| {
        browser.run(&format!("return {id}.getBoundingClientRect().{what}")).as_f64().unwrap()
    };
    assert!(measure("panels", "top") < 800.0 / 3.0, "{}", measure("panels", "top"));
    browser.screenshot("laptop");
    browser.click("#rows tr");
    browser.resize(920, 600);
    assert!(measure("flame", "height") >= 160.0, "{}", measure("flame", "height"));
}

/// In both themes each kind of frame has a hue of its own, and what is missing has its figure.
#[test]
fn kinds_and_themes() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    for frame in ["[lost]", "[truncated]", "?", "a", "j:b", "k:c"] {
        profile.add(&[frame], &[], 100);
    }
    profile.save(&scene.path("kinds.pb.gz"));
    report(&scene, "kinds.pb.gz -o page.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("page.html"));
    assert_shows(&browser, "#current-side", "16.7% lost, 16.7% truncated");
    assert_shows(&browser, "#legend", "lost");
    let colours = || -> Vec<[i64; 3]> {
        let script = "const canvas = document.getElementById('flame');
            const at = (box) => canvas.getContext('2d').getImageData((box + 0.95) * canvas.width / 6, 22, 1, 1);
            return [1, 2, 3, 4, 5].map((box) => [...at(box).data.slice(0, 3)])";
        serde_json::from_value(browser.run(script)).unwrap()
    };
    let light = colours();
    browser.click("#theme");
    browser.open(&browser.url());
    let dark = colours();
    for (theme, is_light) in [(light, true), (dark, false)] {
        for (place, one) in theme.iter().enumerate() {
            let distance =
                |other: &[i64; 3]| (0..3).map(|at| (one[at] - other[at]).abs()).sum::<i64>();
            assert!(theme[..place].iter().all(|other| distance(other) > 25), "{theme:?}");
            assert_eq!(one.iter().sum::<i64>() > 420, is_light, "{theme:?}");
        }
    }
}

/// The server only reads, and refuses other sites, other hosts and bad questions.
#[test]
fn the_servers_refusals() {
    let scene = Scene::new();
    let agent = incident_agent(&scene);
    let address = agent.address("profiles");
    let status = |flags: &str, path: &str| {
        let curl =
            Cmd::new("curl").words("-s --noproxy * -o /dev/null -w %{http_code}").words(flags);
        let curl = curl.arg("--oauth2-bearer").arg(agent.token());
        scene.run(curl.arg(format!("http://{address}{path}"))).stdout()
    };
    for path in ["/", "/api/engine", "/api/timeline", "/api/stacks", "/api/lines", "/api/pprof"] {
        let answers = ["", "-H Host:rebound.invalid", "-X POST", "-X DELETE"]
            .map(|flags| status(flags, path));
        assert_eq!(answers, ["200", "403", "405", "405"], "{path}");
        let head = agent.ask(path).head;
        assert!(
            head.contains("frame-ancestors 'none'") && !head.contains("access-control"),
            "{head}"
        );
    }
    for path in ["/api/stacks", "/debug/pprof/profile?seconds=1"] {
        assert_eq!(status("-H Sec-Fetch-Site:cross-site", path), "403");
    }
    let many = "where=a=b&".repeat(33);
    for query in [
        "since=-1",
        "until=soon",
        "until=99999999999999999",
        "where=x",
        "store=/etc",
        "event=x",
        "scale=x",
        "base-where=x",
        &many,
    ] {
        assert_eq!(status("", &format!("/api/stacks?{query}")), "400", "{query}");
    }
    agent.stop();
}
