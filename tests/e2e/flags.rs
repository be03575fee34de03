//! Flags and variables that are typed in an ordinary way, but not in the usual one.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use nsprof_tests::{Cmd, Program, Scene, Split};

/// A wrong PID is still a failure, but the machine does not get the blame.
#[test]
fn doctor_with_a_wrong_pid() {
    let text = Scene::new().run(Cmd::nsprof("doctor -p 31999")).exited_with(1).stdout();
    assert!(text.contains("Profiling works here, but that process was not found"), "{text}");
}

/// The doctor takes the flags that `record` was given, and says which it has no use for.
#[test]
fn doctor_with_a_server() {
    let (scene, (server, url)) = (Scene::new(), listen());
    let doctor = Cmd::nsprof("doctor --symbols").arg(url).env("NSPROF_SYMBOL_CACHE_SIZE=");
    scene.run(doctor).exited_with(0).said("doctor asks no debuginfod server");
    server.set_nonblocking(true).unwrap();
    server.accept().expect_err("the server was not asked");
    let help = scene.run(Cmd::nsprof("doctor --help").env("COLUMNS=200")).stdout();
    assert!(help.contains("asks no server"), "{help}");
}

/// A key in a debuginfod URL stays in the query, and out of the log. An empty variable is unset.
#[test]
fn debuginfod_with_a_key() {
    let (scene, app, (server, url)) = (Scene::new(), Program::inlined("app", ""), listen());
    let stripped = Split::of(&scene, &app).stripped;
    let (requests, asked) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            lines.take_while(|line| !line.is_empty()).for_each(|line| _ = requests.send(line));
            client.write_all(b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\n").ok();
        }
    });
    let cache =
        format!("XDG_CACHE_HOME={} NSPROF_SYMBOL_CACHE_SIZE=", scene.path("cache").display());
    let record = Cmd::record("--symbols").arg(format!("{url}/debug/?key=SECRET")).env(&cache);
    let run = scene.run(record.on(Cmd::new(stripped))).exited_with(0).said("/debug/: ").said("403");
    assert!(!run.stderr.contains("SECRET"), "{run}");
    let expected = format!("GET /debug/buildid/{}/debuginfo?key=SECRET HTTP/1.1", app.build_id());
    let asked: Vec<_> = asked.try_iter().collect();
    assert!(asked.contains(&expected), "{asked:?}");
}

/// The help gives the numbers of rows that `report` prints.
#[test]
fn report_help_gives_the_rows() {
    let help = Scene::new().run(Cmd::nsprof("report --help")).stdout();
    let help = help.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(help.contains("30 on a terminal, or 10 there with several tables"), "{help}");
}

fn listen() -> (TcpListener, String) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    (server, url)
}
