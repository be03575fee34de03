//! A long range is read from the summaries that an agent keeps, and is exact.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use nsprof_tests::{Agent, Browser, Cmd, Program, Scene, Split, Undated, Written, eventually};

use crate::page::assert_shows;
use crate::report::{WINDOW, report, row};

/// Six hours and ten minutes, which are enough to be worth summaries.
const WINDOWS: u32 = 2220;

fn summaries(scene: &Scene) -> Vec<PathBuf> {
    let files = fs::read_dir(scene.path("store")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.to_string_lossy().contains("/nsprof-summary-")).collect()
}

/// Of the first of [`WINDOWS`] that end about now.
fn first_start() -> Duration {
    Duration::from_secs(UNIX_EPOCH.elapsed().unwrap().as_secs()) - WINDOW * WINDOWS
}

/// It adds no window while a test looks.
#[track_caller]
fn summing_agent(scene: &Scene) -> Agent {
    let agent = scene.start_agent("--interval 1h --web 127.0.0.1:0");
    // The largest is made last.
    let is_largest = |path: &PathBuf| path.to_string_lossy().contains("-1-2160-");
    let is_done = || summaries(scene).iter().any(is_largest) && summaries(scene).len() > 36 + 6;
    assert!(eventually(is_done), "{:?}", summaries(scene));
    agent
}

/// A job that runs once a minute has its true time wherever the range begins, on the page and in `report`.
/// Some windows are merged, and some samples lost.
#[test]
pub fn a_rare_job_is_exact() {
    let (scene, first) = (Scene::new(), first_start());
    let store = |number: u32, windows: u32| {
        let mut file = Written::new(first + WINDOW * number, WINDOW * windows);
        let jobs = (number..number + windows).filter(|it| it % 6 == 0).count() as i64;
        file.add(
            &["main", "serve"],
            &[("service_name", "web"), ("thread", "a")],
            90 * i64::from(windows),
        );
        file.add(&["main", "batch"], &[("service_name", "job"), ("thread", "b")], 60 * jobs);
        file.add(&["[lost]"], &[], windows.into());
        file.store_merged(
            &scene.path("store"),
            u64::from(number) + 1..=u64::from(number + windows),
        );
    };
    (0..2).for_each(|file| store(30 * file, 30));
    (60..WINDOWS).for_each(|number| store(number, 1));
    let plain = report(&scene, "store --by service_name").exited_with(0).stdout();
    let agent = summing_agent(&scene);
    assert_eq!(report(&scene, "store --by service_name").exited_with(0).stdout(), plain);

    let (browser, page) = (Browser::start(), agent.page());
    let at = |window: u32| (first + WINDOW * window).as_millis();
    for (since, job) in [(60, "216.00s"), (64, "215.40s")] {
        let range = format!("{}-{}", at(since), at(WINDOWS));
        browser.open(&format!("{page}#last=1440&range={range}&where=service_name=job"));
        assert_shows(&browser, "#rows tr:first-child", &format!("batch {job}"));
    }
    let since = format!("store --since {} --where service_name=job", at(64));
    assert_eq!(row(&report(&scene, &since).stdout(), "batch"), "215.40s 100.0% 215.40s 100.0%");
    browser.open(&format!("{page}#last=1440"));
    assert_shows(&browser, "#current-side", "over 6h 10m (0.10 cores), 1.0% lost");
    assert_shows(&browser, "#notes", "A shorter timeline also has the labels pid");
    browser.screenshot("summaries");
    browser.open(&format!("{page}#last=1440&by=thread"));
    assert_eq!(browser.texts("#legend button")[..2], ["a", "b"]);

    let sizes =
        fs::read_dir(scene.path("store")).unwrap().map(|it| it.unwrap().metadata().unwrap());
    let all: u64 = sizes.map(|it| it.len().next_multiple_of(4096)).sum();
    assert_eq!(
        agent.metric("nsprof_store_bytes", "") as u64,
        all - 2 * 4096,
        "all but the files of the format and the token"
    );
    agent.stop();
    let pprof = r#"go tool pprof -top -unit=s -symbolize=none "$0"/*.pb.gz | grep ' batch$'"#;
    let unaware = Cmd::shell(pprof).arg(scene.path("store")).run_tool();
    assert!(unaware.trim().starts_with("222s "), "{unaware}");
}

/// A stripped program is named by a debug file that turns up later. Deleted and damaged
/// summaries come back.
#[test]
fn late_names_and_lost_summaries() {
    let (scene, app, first) = (Scene::new(), Program::inlined("app", ""), first_start());
    let split = Split::of(&scene, &app);
    // Two runs, so that the same code is at two addresses.
    let recordings = [(); 2].map(|()| {
        let profiler = scene.start_recording("--where comm=app");
        scene.run(Cmd::new(&split.stripped)).exited_with(0);
        profiler.interrupt();
        Undated::new(&fs::read(scene.path("profile.pb.gz")).unwrap())
    });
    for (number, recording) in (0..WINDOWS).zip(recordings.iter().cycle()) {
        recording.store(
            first + WINDOW * number,
            WINDOW,
            &scene.path("store"),
            u64::from(number) + 1,
        );
    }
    let table = |flags: &str| report(&scene, &format!("store {flags}")).exited_with(0).stdout();
    let [since, until] = [30, WINDOWS].map(|window| (first + WINDOW * window).as_millis());
    let [unnamed, named] =
        ["", "--symbols aside"].map(|flags| format!("--since {since} --until {until} {flags}"));
    let plain = [table(&unnamed), table(&named)];
    summing_agent(&scene).stop();
    assert_eq!(table(&unnamed), plain[0]);
    let (summed, total) =
        (table(&named), |table: &str| row(table, "app_hot").rsplit(' ').nth(1).map(String::from));
    assert_eq!(total(&summed), total(&plain[1]), "{summed}");
    assert!(plain[1].contains("count_up") && !summed.contains("count_up"), "{summed}");

    let made = summaries(&scene);
    for (position, file) in made.iter().enumerate() {
        let mut bytes = fs::read(file).unwrap();
        let middle = bytes.len() / 2;
        match position % 4 {
            0 => bytes.clear(),
            1 => bytes.truncate(middle),
            2 => bytes[middle] ^= 1,
            _ => continue,
        }
        fs::write(file, bytes).unwrap();
    }
    made.iter().skip(3).step_by(8).for_each(|file| fs::remove_file(file).unwrap());
    assert_eq!(table(&unnamed), plain[0]);
    let agent = scene.start_agent("--interval 1h");
    let is_mended = || report(&scene, "store").stderr.matches("nsprof-summary").count() == 0;
    assert!(eventually(|| is_mended() && summaries(&scene).len() == made.len()));
    agent.stop().said("it will be made again");
    let run = report(&scene, &format!("store {unnamed}")).exited_with(0);
    assert!(run.stdout() == plain[0] && !run.stderr.contains("nsprof-summary"), "{run}");
}

/// A running agent sums up each block as its last window closes, and again if the file is emptied.
#[test]
fn made_as_windows_close() {
    let scene = Scene::new();
    let agent = scene.start_agent("--interval 100ms");
    agent.await_metric("nsprof_windows_stored_total", "", 60.0);
    assert!(eventually(|| summaries(&scene).len() == 1));
    let file = summaries(&scene).remove(0);
    fs::write(&file, "").unwrap();
    assert!(eventually(|| file.metadata().is_ok_and(|it| it.len() > 0)), "it stays empty");
    assert_eq!(agent.metric("nsprof_store_upkeep_failures_total", ""), 0.0);
    agent.stop();
}
