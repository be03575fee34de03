//! `nsprof report`: selecting, grouping and comparing.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nsprof_tests::{Cmd, Output, Profile, Scene, Spin, Written, paths};

/// 2026-12-25T14:00:00Z.
pub const TWO_O_CLOCK: Duration = Duration::from_secs(1_798_207_200);
pub const WINDOW: Duration = Duration::from_secs(10);

/// Ten minutes in which `shop` takes half a core and `db` a quarter. In the last two, a third of
/// the machine's time more goes to `shop`'s `compress`, and `db` stops vacuuming.
pub fn store_incident(folder: &Path, node: &str, start: Duration) {
    for number in 0..60 {
        let of = |service| [("node", node), ("service_name", service)];
        let mut window = Written::new(start + WINDOW * number, WINDOW);
        window.add(&["main", "serve", "parse"], &of("shop"), 300);
        window.add(&["main", "serve", "write", "k:tcp_sendmsg"], &of("shop"), 150);
        window.add(&["main", "serve", "j:render"], &of("shop"), 50);
        window.add(&["main", "query", "?"], &of("db"), 150);
        match number {
            ..48 => window.add(&["main", "vacuum"], &of("db"), 100),
            _ => window.add(&["main", "serve", "compress"], &of("shop"), 400),
        };
        window.store(folder, u64::from(number) + 1);
    }
}

pub fn report(scene: &Scene, words: &str) -> Output {
    scene.run(Cmd::nsprof("report").words(words))
}

/// The words before `name` in the first row that ends with it.
#[track_caller]
pub fn row(table: &str, name: &str) -> String {
    let figures = table.lines().find_map(|line| line.strip_suffix(&format!("  {name}")));
    let figures = figures.unwrap_or_else(|| panic!("there is no row {name} in\n{table}"));
    figures.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A report's lines, but for the first, which has times, and the commands at its end.
pub fn figures(report: &str) -> Vec<&str> {
    report.lines().skip(1).take_while(|line| *line != "To narrow it:").collect()
}

pub fn incident() -> Scene {
    let scene = Scene::without_namespaces();
    store_incident(&scene.path("store"), "one", TWO_O_CLOCK);
    scene
}

/// What a real agent has stored is reported while it runs, with the burn under its function.
#[test]
fn a_running_agents_store() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let agent = scene.start_agent("");
    let burn = scene.run(spin.steps("burn 500")).burn();
    agent.await_windows(2);
    let table = report(&scene, "store --since 5m --where comm=spin").exited_with(0).stdout();
    assert!(table.lines().nth(3).is_some_and(|row| row.ends_with("spin_hot")), "{table}");
    report(&scene, "store --where comm=spin -o merged.pb.gz").exited_with(0);
    agent.stop();
    let merged = Profile::read(&scene.path("merged.pb.gz"));
    merged.assert_named(&spin, &burn);
    assert_eq!(merged.period * merged.counted("samples taken") as u32, merged.time());
}

/// A store of the first release is read whole.
#[test]
fn store_format_1() {
    let scene = Scene::without_namespaces();
    let fixture = paths::workspace_root().join("tests/fixtures/store-format-1");
    let merged = scene.run(Cmd::nsprof("report -o -").arg(&fixture)).exited_with(0);
    let windows = nsprof_tests::Window::all_in(&fixture);
    let stored: Duration = windows.iter().map(|window| window.profile.time()).sum();
    assert!(
        !stored.is_zero() && Profile::decode(&merged.stdout_bytes).time() == stored,
        "{merged}"
    );
}

/// Each form of a time selects the same windows, and the output shows the zone.
#[test]
fn by_time() {
    let scene = incident();
    let between = |zone: &str, since: &str, until: &str| {
        let report = Cmd::nsprof("report store --since").arg(since).arg("--until").arg(until);
        scene.run(report.env(&format!("TZ={zone}"))).exited_with(0).stdout()
    };
    let utc = between("UTC0", "2026-12-25T14:07:00Z", "2026-12-25T15:09:00+01:00");
    assert!(utc.contains("2026-12-25 14:07:00 UTC (+00:00) to 2026-12-25 14:09:00"), "{utc}");
    assert_eq!(row(&utc, "compress"), "24.00s 22.2% 24.00s 22.2%");
    assert_eq!(row(&utc, "serve"), "0.00s 0.0% 84.00s 77.8%");
    let local = between("EST5", "2026-12-25 09:07", "2026-12-25 09:09");
    assert!(local.contains("09:07:00 EST (-05:00)"), "{local}");
    assert_eq!(figures(&local), figures(&utc));

    report(&scene, "store --until 2026-01-01").exited_with(0).said("they run from 2026-12-25");
    report(&scene, "store --since soon").refused_with(2).said("ten minutes ago");
    report(&scene, "store --since 1m --until 5m").refused_with(2).said("must be before");
}

/// A store's report begins with its services, and each command at its end narrows it.
#[test]
fn a_bare_report_leads_on() {
    let scene = incident();
    let table = report(&scene, "store").exited_with(0).stdout();
    let lines: Vec<_> =
        table.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")).collect();
    assert_eq!(lines[2..5], ["total service", "348.00s 71.6% shop", "138.00s 28.4% db"]);
    let commands = lines[lines.len() - 2..].iter().map(|line| {
        let words = line.strip_prefix("nsprof report ").and_then(|it| it.split(" # ").next());
        report(&scene, words.expect("a command")).exited_with(0).stdout()
    });
    let [only, each] = <[_; 2]>::try_from(Vec::from_iter(commands)).unwrap();
    assert!(only.starts_with("348.00s") && !only.contains("To narrow"), "{only}");
    assert!(each.contains("\nservice_name=db\n"), "{each}");
}

/// Hosts add up, their time side by side counts once, and labels select and group.
#[test]
fn many_hosts_by_label() {
    let scene = Scene::without_namespaces();
    for node in ["one", "other"] {
        store_incident(&scene.path(&format!("fleet/{node}")), node, TWO_O_CLOCK);
    }
    let all = report(&scene, "fleet --by service_name").exited_with(0).stdout();
    assert!(all.contains("972.00s of CPU in 120 profiles over 10m (1.62 cores)"), "{all}");
    assert_eq!([row(&all, "shop"), row(&all, "db")], ["696.00s 71.6%", "276.00s 28.4%"]);
    let (_, db) = all.split_once("service_name=db\n").expect("a table for each group");
    assert_eq!(row(db, "[unknown] in libstripped.so"), "180.00s 65.2% 180.00s 65.2%");

    let narrow =
        report(&scene, "fleet/one fleet/other --where node=o[n]* --where service_name!=db");
    assert_eq!(
        row(&narrow.exited_with(0).stdout(), "[k] tcp_sendmsg"),
        "90.00s 25.9% 90.00s 25.9%"
    );
    report(&scene, "fleet --where pod=x").exited_with(0).said("--where matched none");
}

/// Two minutes against eight: only what changed its rate is shown, in every format.
#[test]
fn what_grew_and_shrank() {
    let scene = incident();
    let ranges = "store --since 2026-12-25T14:08:00Z --base-until 2026-12-25T14:08:00Z";
    let table = report(&scene, ranges).exited_with(0).stdout();
    let (grew, shrank) = table.split_once("  shrank\n").expect("two tables");
    assert_eq!(row(grew, "compress"), "+48.00s 0.00s 48.00s +48.00s new");
    assert_eq!(row(shrank, "vacuum"), "-12.00s 12.00s 0.00s -12.00s gone");
    assert_eq!(row(&table, "db"), "-12.00s -40% shrank 30.00s 18.00s");
    assert!(table.contains("scaled by 0.250") && !table.contains("parse"), "{table}");

    report(&scene, &format!("{ranges} -o diff.folded -o diff.pb.gz -o diff.svg")).exited_with(0);
    let folded = fs::read_to_string(scene.path("diff.folded")).unwrap();
    assert!(folded.contains("main;serve;parse 36000000000 36000000000\n"), "{folded}");
    assert!(folded.contains("main;vacuum 12000000000 0\n"), "{folded}");
    let top = Cmd::new("go").words("tool pprof -top -symbolize=none").arg(scene.path("diff.pb.gz"));
    assert!(row(&top.run_tool(), "vacuum").starts_with("-12s"));
    report(&scene, &format!("{ranges} -o diff.pgo")).refused_with(2).said("comparison");

    report(&scene, "store --until 2026-12-25T14:08:00Z -o before.pb.gz").exited_with(0);
    let from_file = report(&scene, "store --since 2026-12-25T14:08:00Z --base before.pb.gz");
    assert_eq!(figures(&from_file.exited_with(0).stdout()), figures(&table));
}

/// Time that was lost shows in the heading, and a filter that hides it says so.
#[test]
fn lost_time_is_never_hidden() {
    let scene = Scene::without_namespaces();
    let mut profile = Written::new(TWO_O_CLOCK, WINDOW);
    profile.add(&["main"], &[("comm", "app")], 70).add(
        &["[truncated]", "f"],
        &[("comm", "app")],
        10,
    );
    profile.add(&["[lost]"], &[], 20).save(&scene.path("lossy.pb.gz"));
    let table = report(&scene, "lossy.pb.gz").exited_with(0).stdout();
    assert!(table.contains("20.0% lost, 10.0% truncated"), "{table}");
    report(&scene, "lossy.pb.gz --where comm=app").exited_with(0).said("0.20s of CPU was lost");
}
