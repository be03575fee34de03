//! In the shop, under an agent at its defaults, the first screen of `report -e wait` has the cause.

use std::thread::sleep;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::Cmd;
use nsprof_tests::demo::{Incident, Settings, Shop};

/// Of a terminal.
const SCREEN_LINES: usize = 24;

/// Has the incident on for this many seconds, and returns the flags that select that time.
fn plant(shop: &mut Shop, incident: Incident, seconds: u64) -> String {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis();
    shop.switch(incident, true);
    let since = now();
    sleep(Duration::from_secs(seconds));
    let range = format!("--since {since} --until {}", now());
    shop.switch(incident, false);
    range
}

fn first_screen(shop: &Shop, range: &str) -> String {
    let report = Cmd::nsprof(&format!("report -e wait {range}")).arg(shop.store());
    let table = shop.scene().run(report).exited_with(0).stdout();
    Vec::from_iter(table.lines().take(SCREEN_LINES)).join("\n")
}

/// The first place, with all that stands under it, has these words.
#[track_caller]
fn assert_leads(screen: &str, words: &[&str]) {
    let mut rows = screen.lines().skip_while(|line| !line.ends_with("callers")).skip(1);
    let first = rows.next().unwrap_or_default().to_owned();
    let is_under = |line: &&str| line.starts_with(&" ".repeat(12)) || line.contains("%  ");
    let place = first + &String::from_iter(rows.take_while(is_under));
    assert!(words.iter().all(|it| place.contains(it)), "no {words:?} at the top of\n{screen}");
}

#[test]
fn the_first_screen_is_the_answer() {
    let mut shop =
        Shop::start(&Settings { row_lock: Duration::from_secs(4), ..Settings::default() });
    let slow_peer = plant(&mut shop, Incident::SlowPeer, 5);
    let monitor = plant(&mut shop, Incident::Monitor, 8);
    let throttle = plant(&mut shop, Incident::Throttle, 10);
    let blocked_loop = plant(&mut shop, Incident::BlockedLoop, 21);
    shop.switch(Incident::RowLock, true);
    let holder = format!("PID {}", shop.row_lock_holder().unwrap());
    let row_lock = plant(&mut shop, Incident::RowLock, 11);
    let deadlock = plant(&mut shop, Incident::Deadlock, 12);
    shop.stop_agent();

    assert_leads(&first_screen(&shop, &slow_peer), &["storefront", "peer ledger", "charge_card"]);
    let held = ["inventory", ": lock", "held by inventory", "meanwhile: peer ledger", "restock"];
    assert_leads(&first_screen(&shop, &monitor), &held);
    assert_leads(&first_screen(&shop, &throttle), &["shipping", ": quota", "quota of 0.12 cores"]);
    let stalled = ["recommend", "holding its event loop", "reload_model", "0.30s", " or more, at "];
    assert_leads(&first_screen(&shop, &blocked_loop), &stalled);
    let screen = first_screen(&shop, &row_lock);
    assert!(
        screen.contains("XactLockTableWait") && screen.contains(&holder),
        "no {holder} in\n{screen}"
    );
    let screen = first_screen(&shop, &deadlock);
    assert!(screen.contains("Deadlock in inventory"), "{screen}");
    assert_eq!(
        screen
            .lines()
            .filter(|it| it.contains(" waits for thread ") && it.contains("sendTo"))
            .count(),
        2,
        "{screen}"
    );
}

/// It starves the tests that run beside it too.
#[test]
#[ignore = "it takes the whole machine"]
fn a_starved_host_is_the_headline() {
    let mut shop = Shop::start(&Settings::default());
    let range = plant(&mut shop, Incident::Starve, 10);
    shop.stop_agent();
    let screen = first_screen(&shop, &range);
    assert!(screen.contains("waited for a CPU. The cores went to reindex"), "{screen}");
}
