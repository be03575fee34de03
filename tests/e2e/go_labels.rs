//! Goroutines' pprof labels, in stripped programs.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use nsprof_tests::servers::{Parca, Server, free_address};
use nsprof_tests::{Cmd, Profile, Program, Scene, conda, oldest_and_newest, paths};

const VERSIONS: [&str; 9] =
    ["1.18", "1.19", "1.20", "1.21", "1.22", "1.23", "1.24", "1.25", "1.26"];
const SPAN: &str = "00f067aa0ba902b7";

fn tenants(version: &str) -> Program {
    let prefix = conda::environment(&format!("go-{version}"), &format!("go-nocgo={version}"));
    let script = r#"cd "$0" && CGO_ENABLED=0 exec "$@""#;
    let go = Cmd::shell(script).arg(paths::workload_sources().join("tenants"));
    let build = go.arg(prefix.join("bin/go")).words("build -buildvcs=false").arg("-ldflags=-s -w");
    Program::built_by("tenants", build)
}

fn newest() -> Program {
    tenants(VERSIONS[VERSIONS.len() - 1])
}

/// In milliseconds, by Go's own profile and its own tool.
fn by_go(scene: &Scene, tenant: &str) -> f64 {
    let top = Cmd::new("go").words("tool pprof -top -unit=ms -nodefraction=0 -symbolize=none");
    let top = top.arg(format!("-tagfocus=tenant={tenant}")).arg(scene.path("own.pprof")).run_tool();
    let shown = top.split_once("accounting for ").and_then(|(_, rest)| rest.split_once("ms"));
    shown.and_then(|(time, _)| time.parse().ok()).unwrap_or_else(|| panic!("no total in {top}"))
}

fn go_keys(profile: &Profile) -> BTreeSet<usize> {
    let count = |labels: Vec<&String>| labels.iter().filter(|key| key.starts_with("go.")).count();
    profile.samples.iter().map(|sample| count(sample.labels.keys().collect())).collect()
}

/// Each tenant's share is within 3 points of Go's own profile, and no other time has a label.
#[test]
fn shares_are_those_of_gos_own_profile() {
    for version in oldest_and_newest("Go", VERSIONS) {
        let scene = Scene::new();
        scene.record("", tenants(version).steps("shares"));
        let profile = scene.profile();
        let time = |tenant| profile.labelled("go.tenant", tenant).time().as_secs_f64();
        let ours = time("north") / (time("north") + time("south"));
        let theirs = by_go(&scene, "north") / by_go(&scene, "north|south");
        eprintln!("Go {version}: {ours:.3} against {theirs:.3}");
        assert!((ours - theirs).abs() <= 0.03, "Go {version}: {ours} against {theirs}\n{profile}");
        assert_eq!(go_keys(&profile.under(&["main.unlabelled"])), [0].into(), "Go {version}");
        let working = profile
            .under(&["main.work"])
            .filter(|it| it.stack.iter().all(|frame| frame.name != "main.unlabelled"));
        assert_eq!(go_keys(&working), [1, 2, 8, 9, 14, 16].into(), "Go {version}");
        assert_eq!(go_keys(&profile.labelled("go.key 3", "of 14")), [14].into(), "Go {version}");
        assert_eq!(profile.counted("samples with a Go label dropped"), 0, "Go {version}");
    }
}

/// A label that is too long, one of too many, or has too many values is dropped and counted. Its
/// time stays, under the goroutine's other labels.
#[test]
fn past_a_limit_only_the_label_is_lost() {
    for version in oldest_and_newest("Go", VERSIONS) {
        let scene = Scene::new();
        scene.record("", tenants(version).steps("hostile")).said("lack a goroutine's label");
        let profile = scene.profile();
        assert_eq!(go_keys(&profile.labelled("go.tenant", "long")), [1].into());
        assert!(go_keys(&profile).last() <= Some(&16));
        let busy = profile.labelled("go.tenant", "busy");
        let requests: BTreeSet<_> = busy.samples.iter().map(|it| it.label("go.request")).collect();
        assert_eq!(requests.len(), 1024 + 1, "with the empty one");
        let nameless = busy.labelled("go.request", "").count();
        assert!(profile.counted("samples with a Go label dropped") > nameless, "{profile}");
    }
}

/// However many spans a window has, each of their samples reaches a server with its link.
#[test]
fn every_span_keeps_its_link() {
    let (scene, mut server, program) = (Scene::new(), Server::collector(), newest());
    let agent = scene.start_agent(&format!("--interval 1h --otlp {}", server.url()));
    scene.run(program.steps("traced")).exited_with(0);
    agent.stop();
    let working = scene.stored().under(&["main.work"]);
    let spans: BTreeSet<_> = working.samples.iter().map(|it| it.label("go.span_id")).collect();
    assert!(spans.len() > 1100, "{}", spans.len());
    assert_eq!(go_keys(&working), [2].into());
    let linked = server.received().time_where(|sample| {
        sample.labels.contains_key("span_id") && sample.stack.iter().any(|it| it == "main.work")
    });
    assert_eq!(linked, working.time());
}

/// A goroutine that blocked in a system call before the agent began has its labels in each window.
#[test]
fn a_parked_goroutine_keeps_its_labels() {
    let scene = Scene::new();
    let _blocked = scene.start_paused(newest().steps("blocked"));
    let agent = scene.start_agent("-e wait --where go.tenant=stuck");
    agent.await_windows(4);
    agent.stop();
    let stored = scene.stored();
    assert!(stored.wait() > stored.duration.mul_f64(0.8), "{stored}");
    assert_eq!(stored.under(&["syscall.read"]).wait(), stored.wait(), "{stored}");
}

/// A span's id goes with its samples and makes no series. Other labels go when they are asked for.
#[test]
fn spans_and_labels_reach_servers() {
    let (scene, parca) = (Scene::new(), Parca::start());
    let mut servers = [Server::receiver(free_address(), ""), Server::collector()];
    let [push, otlp] = servers.each_ref().map(Server::url);
    let config = format!(
        "[[send]]\nprotocol = 'pyroscope'\nurl = '{push}'\nlabels = ['go.tenant']\nwhere = 'go.tenant=?*'"
    );
    fs::write(scene.path("agent.toml"), config).unwrap();
    let program = newest();
    let flags = format!("--config agent.toml --otlp {otlp} --otlp-grpc {}", parca.0.url());
    let agent = scene.start_agent(&flags);
    scene.run(program.steps("shares")).exited_with(0);
    agent.stop();
    let stored = scene.stored();
    let expected = stored.labelled("go.span_id", SPAN).time();
    assert!(expected > Duration::from_millis(200), "{stored}");
    let [push, otlp] = servers.each_mut().map(Server::received);
    for received in [&push, &otlp] {
        let in_span = received.time_where(|it| it.labels.get("span_id") == Some(&SPAN.into()));
        assert_eq!(in_span, expected);
    }
    assert_eq!(push.time_where(|it| it.labels["go_tenant"] == "south"), expected);
    assert_eq!(parca.query_named("nsprof", "{}").time(), stored.time());
}
