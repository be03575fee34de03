//! The agent's config file, variables and flags.

use std::fs;
use std::time::Duration;

use nsprof_tests::{Agent, Cmd, Scene, Spin};

/// Variables override the file and flags override both, key by key; a file saved on Windows is read.
#[test]
fn layers() {
    let scene = Scene::new();
    let config = "\u{feff}dir = 'store'\r\nfrequency = 101\r\ninterval = '1h'\r\n\
                  where = ['comm=other']\r\n[label]\r\nsource = 'file'\r\n";
    fs::write(scene.path("agent.toml"), config).unwrap();
    let variables = "NSPROF_CONFIG=agent.toml NSPROF_FREQUENCY=251 NSPROF_WHERE=comm=spin,pid!=0";
    let agent = Agent::start(&scene, Cmd::nsprof("agent -F 997").env(variables));
    let spin = Spin::named("spin").build();
    let burn = scene.run(spin.steps("burn 400")).burn();
    agent.stop().said("every 1h");
    let profile = scene.stored();
    assert_eq!(profile.period, Duration::from_secs(1) / 997);
    profile.labelled("source", "file").assert_named(&spin, &burn);
}

/// A mistake in the file is a usage error that names its line and the fix, and shows no secret.
#[test]
fn mistakes_in_the_file() {
    let scene = Scene::new();
    let send = "[[send]]\nprotocol = 'otlp'\nurl = 'http://localhost:1'\n";
    for (config, complaint) in [
        (
            "\nintervall = '1s'".into(),
            "line 2: unknown key `intervall`; the nearest known key is `interval`",
        ),
        ("max_disk = '1GiB'".into(), "nearest known key is `max-disk`"),
        (
            format!("{send}token-file = 'x'"),
            "line 4: in [[send]]: unknown key `token-file`; the nearest known key is `token_file`",
        ),
        (format!("{send}headers = 'hunter2'"), "line 4: in [[send]]: expected a map"),
        (format!("{send}username = hunter2"), "line 4"),
        ("[send]\nurl = 'x'".into(), "in double brackets"),
        ("# a comment\nretain = 7".into(), "line 2: bad `retain`"),
        ("dir = ['a', 'b']".into(), "expected a string"),
        ("event = ['cpu', 'heap']".into(), "line 1: bad `event`: the events are cpu, wait, memory"),
        (format!("{send}event = 'heap'"), "`heap` in `event`: the events are cpu, wait, memory"),
        ("event = 'cpu,wait'\nlabel.idle = 'no'".into(), "sets the label `idle` itself"),
        ("frequency = 0".into(), "line 1: bad `frequency`"),
        ("otlp = 'http://me:hunter2@localhost:1'".into(), "credentials in a URL are refused"),
    ] {
        fs::write(scene.path("agent.toml"), config).unwrap();
        let run = scene.run(Cmd::agent("--config agent.toml")).refused_with(2).said(complaint);
        assert!(!run.stderr.contains("hunter2"), "{run}");
    }
    assert_eq!(scene.files(), ["agent.toml"]);
}

/// Bad flags and variables are usage errors that say what is wrong.
#[test]
fn mistakes_elsewhere() {
    let scene = Scene::new();
    for (flags, complaint) in [
        ("--config missing.toml", "cannot read the config file missing.toml"),
        ("--label region", "expected KEY=VALUE"),
        ("--label pid=1", "sets `pid` itself"),
        ("--label a=1 --label a=2", "given twice"),
        ("-e wait --label state=ohio", "with the wait event, nsprof sets the label `state` itself"),
        ("--interval 1ms", "at least 100ms"),
        ("--max-disk 5", "such as 500MB"),
        ("--web 7070", "expected ADDR:PORT"),
    ] {
        scene.run(Cmd::agent(flags)).refused_with(2).said(complaint);
    }
    scene.run(Cmd::agent("").env("NSPROF_RETAIN=soon")).refused_with(2).said("bad NSPROF_RETAIN");
    let wall = Cmd::agent("").env("NSPROF_EVENT=cpu,wall");
    scene.run(wall).refused_with(2).said("bad NSPROF_EVENT: the events are");
    let misspelt = Cmd::agent("--label a=1 --label a=2").env("NSPROF_INTERVALL=1s");
    scene.run(misspelt).refused_with(2).said("did you mean NSPROF_INTERVAL?");
}

/// `--version` says which version of the OTLP profiles protocol is spoken.
#[test]
fn version_names_the_protocol() {
    let version = Scene::new().run(Cmd::nsprof("--version")).exited_with(0).stdout();
    let protocol = version.split_once("OTLP profiles ").map_or("", |(_, protocol)| protocol);
    assert!(protocol.contains(|c: char| c.is_ascii_digit()), "{version}");
}
