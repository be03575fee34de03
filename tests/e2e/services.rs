//! Which service and which role: `app`, `role`, `service_name` and rules.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use nsprof_tests::java::{OLDEST_JDK, classes};
use nsprof_tests::{
    Agent, Cgroup, Cmd, Process, Profile, Scene, Signal, Spin, Terminal, conda, eventually, paths,
    pypi,
};

use crate::report::report;
use crate::wait_stories::postgresql;

const PYTHON: &str = "/usr/bin/python3";
const BUSY: &str = "import sys, time\nwhile time.process_time() < float(sys.argv[1]): pass\n";

fn venv(program: &str) -> PathBuf {
    pypi::python_with(PYTHON.as_ref(), "gunicorn==23.0.0 setproctitle==1.3.7")
        .with_file_name(program)
}

fn values(profile: &Profile, key: &str) -> BTreeSet<String> {
    let values = profile.samples.iter().map(|sample| sample.label(key).to_owned());
    values.filter(|value| !value.is_empty()).collect()
}

#[track_caller]
fn assert_values(profile: &Profile, key: &str, expected: &[&str]) {
    assert_eq!(Vec::from_iter(values(profile, key)), expected, "{key} in\n{profile}");
}

/// With setproctitle, under which its workers overwrite their command line and environment.
fn start_gunicorn(scene: &Scene, module: &str, variables: &str) -> Process {
    let source =
        "import sys\nprint('loaded', file=sys.stderr)\ndef app(request, start): return []\n";
    fs::write(scene.path(&format!("{module}.py")), source).unwrap();
    let flags = format!("-w 2 -b unix:{module}.socket -e KEY=hunter2 {module}:app");
    let mut server =
        scene.start(Cmd::new("nice").arg(venv("gunicorn")).words(&flags).env(variables));
    server.await_output("two workers", |output| output.stderr.matches("loaded").count() == 2);
    server
}

fn start_postgresql(scene: &Scene) -> Process {
    let folder = scene.path("database");
    if fs::create_dir(&folder).is_ok() {
        for folder in [&folder, &scene.path("")] {
            fs::set_permissions(folder, Permissions::from_mode(0o777)).unwrap();
        }
        scene.run(postgresql("initdb").words("--no-sync -D database/data")).exited_with(0);
    }
    let server = postgresql("postgres").words("-D database/data -k").arg(folder).arg("-h").arg("");
    let mut server = scene.start(server);
    server.await_output("readiness", |output| output.stderr.contains("ready to accept"));
    server
}

fn start_host(scene: &Scene) -> Vec<Process> {
    let mut services =
        Vec::from(["shop", "cart", "feed"].map(|it| start_gunicorn(scene, it, "A=1")));
    let jdk = conda::jdk(OLDEST_JDK).join("bin");
    for jar in ["ledger.jar", "search.jar"] {
        fs::copy(&classes().path, scene.path(jar)).unwrap();
        Cmd::new(jdk.join("jar")).arg("ufe").arg(scene.path(jar)).arg("WaitingService").run_tool();
        let java = Cmd::new(jdk.join("java")).words("-Xmx64m -Dkey=hunter2 -jar").arg(jar);
        services.push(scene.start_paused(java.arg("peer")));
    }
    for script in ["chat.js", "mail.js"] {
        fs::write(scene.path(script), "console.log('paused'); setInterval(() => {}, 5);").unwrap();
        services.push(scene.start_paused(Cmd::new("node").arg(script).arg("--token=hunter2")));
    }
    services.push(start_postgresql(scene));
    services
}

/// With the packaged config, which has no rule, each service has a row, whether it began before the agent or after.
#[test]
fn a_plain_host_has_a_row_for_each_service() {
    let scene = Scene::new();
    let config = paths::workspace_root().join("deploy/agent.toml");
    let older = start_host(&scene);
    let agent = scene.start_agent(&format!("-e cpu,wait --config {}", config.display()));
    agent.await_windows(4);
    let pids: Vec<_> = older.iter().map(|service| service.pid().to_string()).collect();
    for service in older {
        service.signal(Signal::TERM);
        service.finish();
    }
    let newer = start_host(&scene);
    let query = postgresql("psql").arg("-h").arg(scene.path("database")).words("postgres -c");
    scene
        .run(query.arg("select count(*), 'hunter2' from generate_series(1, 1000000)"))
        .exited_with(0);
    agent.await_windows(2);
    agent.stop();

    let stored = scene.stored();
    let names = [
        "shop:app",
        "cart:app",
        "feed:app",
        "ledger.jar",
        "search.jar",
        "chat.js",
        "mail.js",
        "postgres",
    ];
    let table = report(&scene, "store -e wall --by service_name").exited_with(0).stdout();
    for ((name, old), new) in names.iter().zip(&pids).zip(&newer) {
        assert!(table.contains(&format!("\nservice_name={name}\n")), "no {name} in {table}");
        assert_values(&stored.labelled("pid", old), "service_name", &[name]);
        assert!(values(&stored.labelled("pid", new.pid()), "service_name").contains(*name));
    }
    let workers = stored.labelled("role", "worker");
    assert_values(&workers, "service_name", &["cart:app", "feed:app", "shop:app"]);
    assert_eq!(values(&workers, "pid").len(), 12);
    let roles = values(&stored.labelled("service_name", "postgres"), "role");
    assert!(
        ["backend", "checkpointer", "walwriter"].iter().all(|it| roles.contains(*it)),
        "{roles:?}"
    );
    assert!(stored.samples.iter().all(|it| !format!("{:?}", it.labels).contains("hunter2")));
}

/// A title overwrites the environment, and the service's name holds all the same.
#[test]
fn a_declared_name_outlasts_a_new_title() {
    let scene = Scene::new();
    let profiler = scene.start_recording("-e cpu,wait");
    let server = start_gunicorn(&scene, "shop", "OTEL_SERVICE_NAME=checkout");
    let environment = scene.reach(format!("/proc/{}/environ", server.pid()).as_ref());
    assert!(eventually(|| !fs::read_to_string(&environment).unwrap().contains("checkout")));
    let attributes = "OTEL_RESOURCE_ATTRIBUTES=zone=a,service.name=the%20cart";
    let _other = start_gunicorn(&scene, "cart", attributes);
    profiler.interrupt();
    for (app, name) in [("shop:app", "checkout"), ("cart:app", "the cart")] {
        let service = scene.profile().labelled("app", app);
        assert_values(&service, "service_name", &[name]);
        assert_values(&service, "role", &["master", "worker"]);
    }
}

/// Each interpreter's program is known though it is brief, and no other word of a command is kept.
#[test]
fn apps_of_brief_programs() {
    let scene = Scene::new();
    let pool = "import multiprocessing as m\nif __name__ == '__main__':\n  \
                with m.get_context('spawn').Pool(1) as pool: pool.apply(sum, [range(10**6)])\n";
    let script = format!("#!/usr/bin/env python3\n{BUSY}");
    let shell = "#!/bin/sh -e\ni=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done\n";
    for (name, text) in
        [("tool", &*script), ("job.py", BUSY), ("pool.py", pool), ("loop.sh", shell)]
    {
        fs::write(scene.path(name), text).unwrap();
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o755)).unwrap();
    }
    let commands = "PATH=/usr/bin:$PATH; nohup ./tool 0.05 hunter2; python3 -X hunter2 -um job 0.05; \
                    python3 -c 'hunter2 = 1' hunter2; python3 pool.py; ./loop.sh $(seq 9000) hunter2";
    let run = scene.record("-v", Cmd::shell(commands));
    let profile = scene.profile();
    assert_values(&profile, "app", &["job", "loop.sh", "pool.py", "tool"]);
    assert!(values(&profile.labelled("app", "pool.py"), "pid").len() >= 2, "{profile}");
    assert!(!run.stderr.contains("hunter2"), "{run}");
}

/// Whether they began before the profiler or after, scripts of one name go by their folders, and a
/// program by the link that started it, whatever its title says.
#[test]
fn services_without_a_unit_or_a_variable() {
    let scene = Scene::new();
    let script = "import time\nprint('paused', flush=True)\nwhile True: time.sleep(0.005)\n";
    for folder in ["shop", "cart", "mail/src"] {
        fs::create_dir_all(scene.path(folder)).unwrap();
        fs::write(scene.path(folder).join("main.py"), script).unwrap();
    }
    let node = Cmd::shell("command -v node").run_tool();
    symlink(node.trim(), scene.path("a-cache-with-a-long-name")).unwrap();
    let retitle = "process.title = 'hunter2'; console.log('paused'); setInterval(() => {}, 5)";
    let services = [
        ("shop/main.py", Cmd::new(PYTHON).arg(scene.path("shop/main.py"))),
        ("cart/main.py", Cmd::shell(&format!("cd cart; exec {PYTHON} main.py"))),
        ("mail/src/main.py", Cmd::shell(&format!("cd mail; exec {PYTHON} ./src/main.py"))),
        ("a-cache-with-a-long-name", Cmd::new("./a-cache-with-a-long-name").arg("-e").arg(retitle)),
    ];
    let start = || services.each_ref().map(|(_, cmd)| scene.start_paused(cmd.clone()));
    let older = start();
    let agent = scene.start_agent("-e cpu,wait");
    let newer = start();
    agent.await_windows(3);
    agent.stop();
    let stored = scene.stored();
    for ((name, _), (old, new)) in services.iter().zip(older.iter().zip(&newer)) {
        assert_values(&stored.labelled("pid", old.pid()), "service_name", &[name]);
        let new = stored.labelled("pid", new.pid()).labelled("state", "sleeping");
        assert!(values(&new, "service_name").contains(*name), "no {name} in {new}");
    }
    assert_values(&stored, "app", &["main.py"]);
}

/// A declared name goes before a unit's. nsprof's own processes are `nsprof` wherever they run, and
/// whatever their file is called.
#[test]
fn declared_names_and_nsprofs_own() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let parent = Cgroup::v2(&scene);
    let unit = parent.child("web.service");
    let copy = scene.path("profiler");
    fs::copy(paths::nsprof(), &copy).unwrap();
    let flags = "agent -F 997 -e cpu,wait --interval 300ms --dir store --listen :0 --web :0";
    let agent = Agent::start(&scene, unit.holding(Cmd::new(&copy).words(flags)));
    let declared = spin.steps("burn 200").env("OTEL_RESOURCE_ATTRIBUTES=service.name=cart");
    scene.run(unit.holding(declared)).burn();
    agent.await_windows(1);
    (0..20).for_each(|_| assert_eq!(agent.ask("/api/stacks").status, 200));
    agent.stop();
    let stored = scene.stored();
    assert_values(&stored.labelled("exe", spin.path.display()), "service_name", &["cart"]);
    let own = stored.labelled("exe", copy.display());
    assert!(values(&own, "pid").len() > 10, "{own}");
    assert_values(&own, "service_name", &["nsprof"]);
    assert!(!values(&stored, "comm").contains("exe") && !values(&stored, "thread").contains("exe"));
}

/// Two scripts share a service, and each view tells them apart.
#[test]
fn views_tell_two_scripts_apart() {
    let scene = Scene::new();
    let scripts = ["one.py", "two.py"].map(|name| {
        fs::write(scene.path(name), format!("print('paused', flush=True)\n{BUSY}")).unwrap();
        scene.start_paused(Cmd::new(PYTHON).arg(name).arg("60").env("OTEL_SERVICE_NAME=jobs"))
    });
    let [one, two] = scripts.each_ref().map(Process::pid);
    scene.run(Cmd::record(&format!("-d 0.5 -p {one},{two}"))).exited_with(0);
    assert_values(&scene.profile(), "service_name", &["jobs"]);
    for (flags, expected) in [
        ("", "jobs (two.py) ".to_owned()),
        ("--by service_name", "%    two.py\n".to_owned()),
        ("--by pid", format!("%  {two} python3 (two.py)\n")),
        ("--by tid", format!("\ntid={one} python3\n")),
    ] {
        let table = report(&scene, &format!("profile.pb.gz {flags}")).exited_with(0).stdout();
        assert!(table.contains(&expected), "no {expected:?} in {table}");
    }
    let terminal = Terminal::start(&scene, Cmd::nsprof(&format!("top -p {one},{two}")));
    terminal.await_text("cores over the last");
    terminal.press("2");
    terminal.await_screen("both", |it| it.contains("one.py") && it.contains("two.py"));
}

/// Rules set and change labels, `where` sees the result, and `--label` keeps a key that it had.
#[test]
fn rules_set_labels() {
    let scene = Scene::new();
    let config = "where = 'team=?*'\nlabel = ['role=edge']\n\
                  [[rule]]\nwhere = 'comm=web-*'\nlabel = { service_name = 'web', team = '{role}' }\n\
                  [[rule]]\nwhere = ['exe=*/spin']\nlabel = ['service_name={comm}!', 'team=core']\n";
    fs::write(scene.path("agent.toml"), config).unwrap();
    let spin = Spin::named("spin").build();
    let agent = scene.start_agent("--config agent.toml");
    let [plain, web] = scene.run(spin.steps("burn 300 name web-1 burn 300")).burns();
    agent.stop();
    let stored = scene.stored();
    stored.labelled("service_name", "spin!").labelled("team", "core").assert_named(&spin, &plain);
    stored.labelled("service_name", "web").labelled("team", "edge").assert_named(&spin, &web);
    assert_values(&stored, "service_name", &["spin!", "web"]);
}

#[test]
fn a_mistake_in_a_rule_names_its_line() {
    let scene = Scene::new();
    for (rule, complaint) in [
        (
            "were = 'app=*'\nlabel.a = 'b'",
            "line 2: in [[rule]]: unknown key `were`; the nearest known key is `where`",
        ),
        ("label.a = 'b'\nlisten = ':1'", "Settings go above the first table"),
        (
            "where = ['app=*',\n'app']\nlabel.a = 'b'",
            "line 3: in [[rule]]: bad `where`: expected KEY=GLOB",
        ),
        ("label.a = 'b'\nwhere = 'exe=['", "line 3: in [[rule]]: bad `where`: bad glob"),
        (
            "label.a = '{ap}'",
            "line 2: in [[rule]]: no label `ap` is set before this rule; the nearest is `app`",
        ),
        ("where = 'service=x'\nlabel.a = 'b'", "the nearest is `service_name`"),
        ("label.a = '{app'", "line 2: in [[rule]]: a brace has no partner"),
        ("label = { pid = 1 }", "a rule cannot set `pid`"),
        ("label = { 'a b' = 1 }", "a key is a letter"),
        ("where = 'app=*'", "line 1: in [[rule]]: it sets nothing"),
    ] {
        fs::write(scene.path("agent.toml"), format!("[[rule]]\n{rule}\n")).unwrap();
        scene.run(Cmd::agent("--config agent.toml")).refused_with(2).said(complaint);
    }
    fs::write(scene.path("agent.toml"), "[rule]\nlabel.a = 'b'").unwrap();
    scene.run(Cmd::agent("--config agent.toml")).refused_with(2).said("in double brackets");
}
