//! Real programs that are slow while the CPU is idle. The first screen must point to the cause.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nsprof_tests::java::java;
use nsprof_tests::{Cmd, Process, Program, Scene, Terminal, conda, eventually, paths};
use tempfile::TempDir;

use crate::report::report;

const POSTGRESQL: &str = "/usr/lib/postgresql/15/bin";
const SCREEN_LINES: usize = 24;

/// Of `report -e wait`, after `record FLAGS` of every event.
fn first_screen(scene: &Scene, flags: &str) -> String {
    scene.run(Cmd::nsprof("record -e cpu,wait,memory -d 3").words(flags)).exited_with(0);
    let table = report(scene, "profile.pb.gz -e wait").exited_with(0).stdout();
    // The test runner shows this only if the test fails.
    eprintln!("{table}");
    table.lines().take(SCREEN_LINES).collect::<Vec<_>>().join("\n")
}

/// The place with this rank, from 0, with all that stands under it, has all of these words. Waits for
/// a CPU have no rank, since the tests that run meanwhile decide how long those are.
#[track_caller]
fn assert_place(screen: &str, rank: usize, words: &[&str]) {
    let rows = screen.lines().skip_while(|line| !line.ends_with("callers")).skip(1);
    let is_under = |line: &&str| line.starts_with(&" ".repeat(12)) || line.contains("%  ");
    let rows = Vec::from_iter(rows.filter(|line| !line.ends_with(": cpu") || is_under(line)));
    let place = rows.chunk_by(|_, next| is_under(next)).nth(rank).unwrap_or_default().concat();
    assert!(
        words.iter().all(|word| place.contains(word)),
        "no {words:?} in {place:?} of\n{screen}"
    );
}

pub fn postgresql(program: &str) -> Cmd {
    let as_nobody = Cmd::new("setpriv").words("--reuid=nobody --regid=nogroup --clear-groups");
    as_nobody.arg(Path::new(POSTGRESQL).join(program))
}

/// The first screen for a whole server, while this many clients update one row.
fn under_pgbench(clients: u32) -> String {
    // `/tmp` may be in memory, where nothing waits for a disk.
    let disk = TempDir::with_prefix_in("nsprof-test-", "/var/tmp").unwrap();
    fs::set_permissions(&disk, Permissions::from_mode(0o777)).unwrap();
    let (scene, folder) = (Scene::new(), disk.path().display());
    let client = |program| postgresql(program).words(&format!("-h {folder}"));
    scene.run(postgresql("initdb").words(&format!("--no-sync -D {folder}/data"))).exited_with(0);
    let server = postgresql("postgres").words(&format!("-D {folder}/data -k {folder} -h"));
    let server = scene.start(server.arg(""));
    let table = "create table stock as select 0 as count";
    let create = || scene.run(client("psql").words("postgres -c").arg(table));
    assert!(eventually(|| create().stdout().contains("SELECT 1")));
    let update = "update stock set count = count + 1";
    fs::write(scene.path("script"), update).unwrap();
    let load = format!("-n -f script -T 60 -P 1 -c {clients} postgres");
    let mut load = scene.start(client("pgbench").words(&load));
    load.await_output("progress", |output| output.stderr.contains("progress"));
    first_screen(&scene, &format!("-p {}", server.pid()))
}

/// Clients that all update one row wait for each other's transactions.
#[test]
fn postgresql_with_a_contended_row() {
    let screen = under_pgbench(8);
    assert_place(&screen, 0, &["postgres: lock", "LockAcquire", "held by postgres"]);
}

/// One client waits for the disk, and for less time than any of the server's timers does.
#[test]
fn postgresql_bound_by_fsync() {
    let screen = under_pgbench(1);
    assert_place(&screen, 0, &["postgres: disk in fdatasync", "XLogFlush"]);
}

fn python(story: &str) -> Cmd {
    let script = paths::workload_sources().join("python/waiting_service.py");
    Cmd::new("/usr/bin/python3").arg(script).arg(story)
}

/// Starts a service, and gives the first screen for it alone.
fn screen_of(scene: &Scene, service: Cmd) -> String {
    let service = scene.start_paused(service);
    first_screen(scene, &format!("-p {}", service.pid()))
}

fn with_peer() -> (Scene, Process) {
    let scene = Scene::new();
    let peer = scene.start_paused(python("peer"));
    (scene, peer)
}

/// The lock comes first, and then what its holder waits for.
#[test]
fn python_at_a_lock() {
    let (scene, _peer) = with_peer();
    let screen = screen_of(&scene, python("lock"));
    assert_place(&screen, 0, &["lock in futex", "reserve_stock", "meanwhile: peer", "fetch_price"]);
    assert_place(&screen, 1, &["(socket)", "fetch_price < reserve_stock"]);
}

/// Two workers that wait for a peer come before sixteen that wait for work.
#[test]
fn python_with_a_slow_peer() {
    let (scene, _peer) = with_peer();
    assert_place(&screen_of(&scene, python("ask")), 0, &["(socket)", "fetch_price"]);
}

/// Both sides of a deadlock are seen, though it began before the recording.
#[test]
fn python_in_a_deadlock() {
    let screen = screen_of(&Scene::new(), python("deadlock"));
    (0..2).for_each(|rank| assert_place(&screen, rank, &["lock in futex", "none has ended"]));
    assert!(screen.contains("buy <") && screen.contains("refund <"), "{screen}");
}

/// A monitor and a peer each come before the JVM's many timers.
#[test]
fn java_at_a_lock_and_with_a_slow_peer() {
    let scene = Scene::new();
    let service = |words: &str| java(&conda::jdk("21"), "").arg("WaitingService").words(words);
    let mut peer = scene.start_paused(service("peer"));
    let port = peer.await_output("a port", |_| true).stdout().replace("paused", "");
    let screen = screen_of(&scene, service(&format!("lock {port}")));
    assert_place(&screen, 0, &["lock in futex", "WaitingService.reserveStock", "meanwhile: peer"]);
    assert_place(&screen, 1, &["WaitingService.fetchPrice < WaitingService.reserveStock"]);
    let screen = screen_of(&scene, service(&format!("ask {port}")));
    assert_place(&screen, 0, &["read", "WaitingService.fetchPrice"]);
}

/// A goroutine is seen while it holds a thread in a system call. One that is parked is not.
#[test]
fn go_at_a_lock_and_with_a_slow_peer() {
    let (scene, _peer) = with_peer();
    let folder = paths::workload_sources().join("waiting_service");
    let service = Program::built_by(
        "service",
        Cmd::new("go").words("build -C").arg(folder).arg("-buildvcs=false"),
    );
    let screen = screen_of(&scene, service.steps("lock"));
    assert_place(&screen, 0, &["lock in flock", "main.reserveStock"]);
    let screen = screen_of(&scene, service.steps("ask"));
    assert!(screen.contains("Goroutines that wait"), "{screen}");
    let free = report(&scene, "profile.pb.gz -e wait --where wait_kind=work").stdout();
    assert!(free.contains("runtime.netpoll"), "{free}");
}

/// A leak is the first row of memory, though CPU samples have the very same stack.
#[test]
fn python_with_a_leak() {
    let scene = Scene::new();
    screen_of(&scene, python("leak"));
    let table = report(&scene, "profile.pb.gz -e memory").exited_with(0).stdout();
    let first = table.lines().skip_while(|line| !line.ends_with("callers")).nth(1).unwrap_or("");
    assert!(first.contains("%  waiting_service.py: remember_session <"), "{table}");
    assert!(table.contains("█") && !table.contains("running"), "{table}");
}

/// `top` opens on the lock, unfolds the free threads, and goes on to the other events.
#[test]
fn in_top() {
    let (scene, _peer) = with_peer();
    let services = ["lock", "leak"].map(|story| scene.start_paused(python(story)));
    let targets = format!("-p {} -p {}", services[0].pid(), services[1].pid());
    let terminal =
        Terminal::start(&scene, Cmd::nsprof("top -e wait,cpu,memory -d 3").words(&targets));
    let is_first = |screen: &str, text| screen.lines().nth(5).is_some_and(|it| it.contains(text));
    terminal.await_screen("the lock", |it| is_first(it, "reserve_stock") && it.contains("▸ free"));
    terminal.press("Enter");
    terminal.await_text("callers of reserve_stock");
    terminal.press("i i");
    terminal
        .await_screen("the pool", |it| it.contains("free threads") && is_first(it, "Queue.get"));
    terminal.press("e");
    terminal.await_text("of wall time");
    terminal.press("e");
    let memory = ["not a live heap", "resident size", "remember_session"];
    terminal.await_screen("the leak", |screen| memory.iter().all(|text| screen.contains(text)));
    terminal.press("e");
    terminal.await_text("cores over the last");
}
