//! Waiting and memory on the web page.

use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::{Browser, Scene};

use crate::page::assert_shows;
use crate::report::{TWO_O_CLOCK, WINDOW, report};
use crate::report_events::store_events;

/// From the CPU to the lock, into the free threads, and on to wall time and memory.
fn investigate(browser: &Browser) {
    assert_eq!(browser.texts("#events button"), ["cpu", "wait", "wall", "memory"]);
    assert_eq!(browser.texts("#rows td:first-child"), ["compute", "main"]);
    assert_eq!(browser.texts("#legend button"), ["shop"]);

    browser.click("#events button:nth-child(2)");
    assert_shows(
        browser,
        "#current-side",
        "540.00s of waiting in 2 profiles over 20.00s (27.00 threads)",
    );
    assert_shows(
        browser,
        "#activities",
        "6.00 active (5.50 lock, 0.50 disk) 1.00 paused 20.00 free",
    );
    assert_shows(browser, "#notes", "2 of 4 profiles did not record wait");
    let first = &browser.texts("#places .open tr")[0];
    assert_eq!(first, "shop: lock in futex reserve < main 4.50 90.00s 75.0%");
    assert_shows(browser, "#places .folded", "heartbeat < main");
    assert!(!browser.text("#rows").contains("runtime.run"));
    browser.click("#places .folded:last-child tr");
    browser.open(&browser.url());
    assert_shows(browser, "#activities [aria-pressed=true]", "20.00 free");
    assert!(
        browser.text("#rows").contains("runtime.run") && !browser.text("#rows").contains("reserve")
    );

    browser.click("#events button:nth-child(3)");
    assert_shows(browser, "#places .open", "shop: running compute 0.50");
    assert!(browser.texts("#memory").is_empty());

    browser.click("#events button:nth-child(4)");
    assert_shows(browser, "#memory", "not a live heap");
    assert_shows(browser, "#residents", r"<i>\u{1b}[2J (8) 64.0MiB → 192.0MiB, peak 192.0MiB");
    assert_shows(browser, "#places", "remember < main 128.0MiB");
    browser.drag("#timeline", [0.7, 0.95], 40);
    assert_shows(browser, "#residents", "128.0MiB → 192.0MiB");
    browser.type_into("#filter-value", "shop\n");
    assert!(browser.texts("#residents figure").is_empty());
}

/// A file has every event.
#[test]
fn as_a_file() {
    let scene = Scene::without_namespaces();
    store_events(&scene, TWO_O_CLOCK);
    report(&scene, "store -o page.html").exited_with(0);
    let browser = Browser::start();
    browser.open_file(&scene.path("page.html"));
    investigate(&browser);
}

/// So has an agent's page, whichever events the agent now records.
#[test]
pub fn from_an_agent() {
    let scene = Scene::new();
    store_events(&scene, Duration::from_secs(UNIX_EPOCH.elapsed().unwrap().as_secs()) - WINDOW * 5);
    let agent = scene.start_agent("--interval 1h --web 127.0.0.1:0");
    let browser = Browser::start();
    browser.open(&agent.page());
    investigate(&browser);
    agent.stop();
}
