//! What the agent serves.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nsprof_tests::{
    BpfStatistics, Browser, Cmd, Profile, Program, Response, Scene, Spin, eventually,
};

const PROFILE: &str = "/debug/pprof/profile";

/// The metrics tell of samples, unnamed frames by reason and the agent's own cost.
#[test]
fn metrics_and_health() {
    let scene = Scene::new();
    let agent = scene.start_agent("");
    scene.run(Spin::named("bare").flags("-s").build().steps("burn 500")).burn();
    agent.await_metric("nsprof_samples_total", "", 450.0);
    agent.await_metric("nsprof_frames_unnamed_total", "stripped", 450.0);
    for name in ["cpu_seconds_total", "resident_bytes", "workers", "cache_entries", "store_bytes"] {
        agent.await_metric(&format!("nsprof_{name}"), "", 0.001);
    }
    let page = agent.get("/metrics").text();
    assert!(page.contains(r#"nsprof_samples_lost_total{reason="ring_full"}"#), "{page}");
    assert!(page.ends_with("# EOF\n"), "{page}");
    assert_eq!(
        ["/healthz", "/readyz", PROFILE].map(|path| agent.get(path).status),
        [200, 200, 404]
    );
    let counted = agent.metric("nsprof_samples_total", "");
    agent.stop();
    assert!(scene.stored().counted("samples taken") as f64 >= counted);
}

/// The BPF programs' time is there once the kernel counts it, and is a small part of the time sampled.
#[test]
fn bpf_time_is_a_metric() {
    let (scene, _statistics) = (Scene::new(), BpfStatistics::switch_on());
    let agent = scene.start_agent("");
    scene.run(Spin::named("spin").build().steps("burn 500")).burn();
    let seconds = agent.metric("nsprof_bpf_seconds_total", "");
    assert!((0.0001..0.25).contains(&seconds), "{seconds}");
    agent.stop();
}

/// When the thread that samples is stuck, both probes fail once a window is 30 s overdue, and not
/// before. They recover with it.
#[test]
fn a_stuck_agent_is_unhealthy() {
    let (scene, hold) = (Scene::new(), Program::from_c("hold_thread", &["hold_thread.c"], ""));
    let started = Instant::now();
    let agent = scene.start_agent("");
    let probes = || ["/healthz", "/readyz"].map(|path| agent.get(path).status);
    let holding = scene.start_paused(hold.steps(&agent.process.pid().to_string()));
    sleep(Duration::from_secs(25));
    assert!(eventually(|| probes()[0] == 503), "it stays healthy");
    assert!(started.elapsed() >= Duration::from_secs(30), "only {:?}", started.elapsed());
    assert_eq!(probes(), [503, 503]);
    holding.finish().exited_with(0);
    assert!(eventually(|| probes() == [200, 200]), "{}", agent.get("/readyz").text());
    agent.stop();
}

/// `go tool pprof` fetches a profile from `--web`, and finds the running workload in it.
#[test]
fn go_tool_pprof() {
    let scene = Scene::new();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let _running = scene.start(Spin::named("spin").build().steps("burn 100000"));
    let url =
        format!("http://{}{PROFILE}?seconds=1&token={}", agent.address("profiles"), agent.token());
    let pprof = Cmd::new("go").words("tool pprof -top").arg(url);
    let top = pprof.env(&format!("PPROF_TMPDIR={}", scene.path("").display())).run_tool();
    let hottest = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap_or_default();
    assert!(hottest.ends_with("spin_hot"), "{top}");
    agent.stop();
}

/// A live profile begins at its request, whatever the interval, and takes nothing from the store.
#[test]
fn live_profile_has_only_its_own_seconds() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("--interval 1h --web 127.0.0.1:0");
    let earlier = scene.run(spin.steps("burn 300")).burn();
    let running = scene.start(spin.steps("burn 1000"));
    let response = agent.ask(&format!("{PROFILE}?seconds=1"));
    let (live, during) = (Profile::decode(&response.body), running.finish().burn());
    agent.stop();
    assert!(live.duration >= Duration::from_millis(900), "{:?}", live.duration);
    live.assert_absent(&earlier);
    assert!(!live.of(&during).samples.is_empty(), "{live}");
    assert!(!response.head.contains("access-control"), "{}", response.head);
    scene.stored().assert_named_in_total(&spin, &[earlier, during]);
}

/// `--web` refuses a foreign Host, a bad length and too many requests, and serves no metrics.
#[test]
fn web_refusals() {
    let scene = Scene::new();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let address = agent.address("profiles");
    let status = |host, seconds| {
        let path = format!("{PROFILE}?token={}&seconds={seconds}", agent.token());
        Response::get(address, host, &path).status
    };
    for host in ["rebound.invalid", "localhost.invalid:80", "127.0.0.1.invalid"] {
        assert_eq!(status(host, "1"), 403, "{host}");
    }
    for seconds in ["0", "-1", "301", "soon", ""] {
        assert_eq!(status("[::1]:80", seconds), 400, "{seconds}");
    }
    assert_eq!(agent.ask("/metrics").status, 404);
    let mut statuses = std::thread::scope(|scope| {
        [(); 3]
            .map(|()| scope.spawn(|| status("localhost", "2")))
            .map(|client| client.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 200, 429]);
    scene
        .run(Cmd::agent(&format!("--dir other --web {address}")))
        .refused_with(1)
        .said("cannot listen on --web");
    agent.stop();
}

/// Only whoever can read the store gets anything from `--web`, and no log or command line has the token.
#[test]
fn the_web_needs_its_token() {
    let scene = Scene::new();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let (address, token, file) =
        (agent.address("profiles"), agent.token(), agent.store.join("nsprof-token"));
    assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
    let get = |header: &str, path: &str| {
        Response::get_with(address, &format!("Host: localhost\r\n{header}"), path)
    };
    let page = get("Accept: */*", &format!("/?token={token}"));
    let cookie = page.head.lines().find_map(|it| it.strip_prefix("set-cookie: ")).unwrap();
    assert!(cookie.contains("httponly"), "{cookie}");
    let cookie = format!("Cookie: other=1; {}", cookie.split(';').next().unwrap());
    agent.await_windows(1);
    for path in ["/", "/api/newest", "/api/stacks", "/api/timeline", "/api/pprof", PROFILE] {
        for wrong in ["", &token[1..], &format!("{token}0")] {
            let answers = [
                get("Accept: */*", &format!("{path}?token={wrong}")),
                get(&format!("Authorization: Bearer {wrong}"), path),
                get(&cookie.replace(&token, wrong), path),
            ];
            assert_eq!(answers.map(|it| it.status), [401; 3], "{path}");
        }
    }
    assert_eq!(get(&cookie, "/api/stacks").status, 200);
    assert_eq!(get("Accept: */*", &format!("/api/stacks?token={token}&event=cpu")).status, 200);
    fs::remove_file(&file).unwrap();
    agent.await_windows(2);
    assert_eq!(agent.token(), token);
    assert!(!agent.stop().stderr.contains(&token));

    let mut attended = scene.start(Cmd::agent("--web 127.0.0.1:0").on_terminal());
    attended.await_output("the URL", |it| it.stdout().contains(&format!("/?token={token}")));
}

/// What is served or written says neither where the kernel is nor where a process's files are, and its
/// addresses still lead to the right places in the files. The store, which is root's, has the truth.
#[test]
fn profiles_hide_load_addresses() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let get = |path: &str| Profile::decode(&agent.ask(path).body);
    let recorder = scene.start_recording("-o recorded.pb.gz -o recorded.pgo -o recorded.html");
    let running = scene.start(spin.steps("burn 600 burn-kernel 600"));
    let live = get(&format!("{PROFILE}?seconds=2"));
    let [burn, _] = running.finish().burns();
    agent.await_windows(1);
    let download = get("/api/pprof");
    agent.stop();
    recorder.interrupt();
    scene.run(Cmd::nsprof("report store -o read.pb.gz -o read.pgo -o read.html")).exited_with(0);
    let pages = ["recorded.html", "read.html"].map(|file| {
        let browser = Browser::start();
        browser.open_file(&scene.path(file));
        Profile::decode(&browser.download("#download", "profile.pb.gz"))
    });
    let files = ["recorded.pb.gz", "read.pb.gz"].map(|file| Profile::read(&scene.path(file)));

    let addresses = |profile: &Profile| -> HashSet<u64> {
        profile.frames().filter(|frame| !frame.module.is_empty()).map(|it| it.address).collect()
    };
    let real = addresses(&scene.stored());
    for file in ["recorded.pgo", "read.pgo"] {
        let pprof = Cmd::new("go").words("tool pprof -raw -symbolize=none").arg(scene.path(file));
        let listing = pprof.run_tool();
        assert!(listing.contains("spin_hot"), "{listing}");
        assert!(!real.iter().any(|it| listing.contains(&format!(" {it:#x} "))), "{listing}");
    }
    for served in [live, download].into_iter().chain(pages).chain(files) {
        assert!(
            served.frames().any(|frame| frame.is_in_kernel && !frame.name.is_empty()),
            "{served}"
        );
        assert_eq!(addresses(&served).intersection(&real).next(), None);
        served.of(&burn).assert_no_wrong_name(&spin);
        assert!(!served.under(&["main", "spin_outer"]).samples.is_empty(), "{served}");
    }
}

/// A fault in the code that reads requests could do nothing that any user cannot.
#[test]
fn the_http_thread_has_no_capability() {
    let scene = Scene::new();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    agent.await_windows(1);
    let script = r#"grep -h '^Cap[PEA]' $(grep -l '^Name:.nsprof-http' /proc/$0/task/*/status)"#;
    let sets = scene.run(Cmd::shell(script).arg(agent.process.pid().to_string())).stdout();
    assert_eq!(sets.matches("\t0000000000000000\n").count(), 3, "{sets}");
    agent.stop();
}

/// Clients that say nothing, stop halfway or stay after their answer keep no probe from its answer,
/// and cost no request that is under way its own.
#[test]
fn idle_clients_block_nobody() {
    let scene = Scene::new();
    let agent = scene.start_agent("--web 127.0.0.1:0");
    let web = agent.address("profiles");
    let crowd = |address: &str| {
        let requests = ["", "GET /healthz HT", "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"];
        let connect = |request: &&str| {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            stream
        };
        requests.iter().cycle().take(120).map(connect).collect::<Vec<_>>()
    };
    std::thread::scope(|scope| {
        let slow = scope.spawn(|| agent.ask(&format!("{PROFILE}?seconds=2")));
        sleep(Duration::from_millis(300));
        let _idle = [crowd(agent.address("metrics")), crowd(web)];
        assert_eq!(["/healthz", "/metrics"].map(|path| agent.get(path).status), [200, 200]);
        assert_eq!(agent.ask("/").status, 200);
        assert_eq!(slow.join().unwrap().status, 200);
    });
    agent.stop();
}
