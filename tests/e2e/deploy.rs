//! The package, and the agent with no more than the unit or the DaemonSet grants it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use nsprof_tests::paths::Artifact;
use nsprof_tests::{
    Cmd, Container, Machine, Process, Profile, Program, Scene, Signal, Spin, eventually, paths,
};
use serde_json::json;

/// One window holds the whole test, at a rate that measures a short burn.
const TEST_SETTINGS: &str = "-F 997 --interval 5m";

/// The binary in the package profiles, and asks for no loader.
#[test]
fn packaged_binary_profiles() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let nsprof = unpack(&scene).join("usr/bin/nsprof");
    let headers = scene.run(Cmd::new("readelf").arg("--segments").arg(&nsprof)).exited_with(0);
    assert!(!headers.stdout().contains("INTERP"), "{headers}");
    let record = Cmd::new(nsprof).words("record -F 997").on(spin.steps("burn 400"));
    let burn = scene.run(record).exited_with(0).burn();
    scene.profile().assert_named(&spin, &burn);
}

/// The package for arm64 says so, and holds the binary that the arm64 guests run.
#[test]
fn package_for_arm64() {
    let (scene, deb) = (Scene::new(), Artifact::PackageForArm64.path());
    let field = scene.run(Cmd::new("dpkg-deb").arg("--field").arg(&deb).arg("Architecture"));
    assert_eq!(field.exited_with(0).stdout(), "arm64\n");
    scene.run(Cmd::new("dpkg-deb").arg("--extract").arg(&deb).arg("root")).exited_with(0);
    for copy in
        [scene.path("root/usr/bin/nsprof"), Artifact::PackageForArm64.folder().join("arm64/nsprof")]
    {
        scene.run(Cmd::new("cmp").arg(copy).arg(Machine::Arm64.static_nsprof())).exited_with(0);
    }
}

/// The package's man pages and completions cover the public subcommands, and no hidden one.
#[test]
fn package_has_manual_and_completions() {
    let scene = Scene::new();
    let share = unpack(&scene).join("usr/share");
    let page = |name| share.join(format!("man/man1/nsprof-{name}.1.gz"));
    let record = scene.run(Cmd::new("zcat").arg(page("record"))).exited_with(0);
    assert!(record.stdout().contains(r"\-\-frequency"), "{record}");
    assert!(page("agent").exists() && !page("replay").exists());

    let complete = Cmd::new("bash").arg("-c").arg(
        r#". "$0"; COMP_WORDS=(nsprof ""); COMP_CWORD=1; _nsprof nsprof "" nsprof
        echo " ${COMPREPLY[*]} ""#,
    );
    let offered = scene.run(complete.arg(share.join("bash-completion/completions/nsprof")));
    assert!(offered.stdout().contains(" record "), "{offered}");
    assert!(!offered.stdout().contains(" replay "), "{offered}");
}

/// With the unit's command, config and capabilities, and not as root, the agent names root's
/// process, and makes no system call that the unit's filter refuses.
#[test]
fn unit_grants_enough() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let root = unpack(&scene);
    let unit = fs::read_to_string(root.join("usr/lib/systemd/system/nsprof.service")).unwrap();
    let setting = |key| values(&unit, key).next().expect(key);
    let capabilities = format!(" {}", setting("AmbientCapabilities=")).replace(" CAP_", ",+");
    let capabilities = format!("-all{}", capabilities.to_lowercase());
    let user = 2_000_000 + std::process::id();
    let as_service = Cmd::new("setpriv")
        .words(&format!("--reuid {user} --regid {user} --clear-groups --no-new-privs"))
        .words(&format!("--inh-caps {capabilities} --ambient-caps {capabilities}"));
    let agent = Cmd::new("strace")
        .words("--daemonize --follow-forks --output calls")
        .words(&setting("ExecStart=").replace(" /", " package/").replacen('/', "package/", 1))
        .words(&format!("--dir store {TEST_SETTINGS}"));
    assert_names_a_burn(&scene, &spin, scene.start(as_service.then(agent)), || {});

    let trace = fs::read_to_string(scene.path("calls")).unwrap();
    let calls = trace.lines().filter_map(|line| line.split_whitespace().nth(1)?.split_once('('));
    let made: BTreeSet<_> = calls.map(|(name, _)| name.to_owned()).collect();
    assert!(made.contains("perf_event_open"), "{made:?}");
    let refused = &made - &allowed_calls(&unit);
    assert!(refused.is_empty(), "the unit's SystemCallFilter refuses {refused:?}");
}

/// In a read-only container that holds only the static binary, with the DaemonSet's arguments and
/// capabilities, the agent answers the probes and names a process outside the container.
#[test]
fn daemonset_grants_enough() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let manifest = paths::workspace_root().join("deploy/daemonset.yaml");
    let manifest = fs::read_to_string(manifest).unwrap();
    let setting = |key| values(&manifest, key).next().expect(key);
    let list = |key| setting(key).trim_matches(['[', ']']).split(", ");
    // SYS_ADMIN is only for stricter hosts than this one, and the manual says that it can go.
    let needed = list("add: ").filter(|name| *name != "SYS_ADMIN");
    let capabilities: Vec<_> = needed.map(|name| format!("CAP_{name}")).collect();

    let pod = pod(&scene, &capabilities);
    let agent = list("args: ").fold(Cmd::new("/usr/bin/nsprof"), Cmd::arg).words(TEST_SETTINGS);
    assert_names_a_burn(&scene, &spin, scene.start(pod.running(agent)), || {
        let probes: Vec<_> =
            values(&manifest, "path: ").filter(|path| path.ends_with('z')).collect();
        assert_eq!(probes, ["/healthz", "/readyz"]);
        for probe in probes {
            let url = format!("http://127.0.0.1:{}{probe}", setting("containerPort: "));
            let get = format!("--net --target {} busybox wget -qO- {url}", pod.pid());
            let answers = || scene.run(Cmd::shell(&format!("nsenter {get} && echo up"))).stdout();
            assert!(eventually(|| answers().ends_with("up\n")), "no success from {url}");
        }
    });
    assert!(!stored_profile(&scene).labelled("node", "node-1").samples.is_empty());
}

/// SIGTERM to the agent and its workers at once, as Podman sends it, costs no worker and no name.
#[test]
fn stop_that_signals_every_process() {
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    let mut agent = scene.start(Cmd::nsprof(&format!("agent --dir store {TEST_SETTINGS}")));
    agent.await_sampling();
    let burn = scene.run(spin.steps("burn 400")).exited_with(0).burn();
    let workers = format!("pgrep --exact --parent {} nsprof-worker", agent.pid());
    let stop = format!("workers=$({workers}) && kill -TERM $workers {}", agent.pid());
    scene.run(Cmd::shell(&stop)).exited_with(0);
    let run = agent.finish().exited_with(0);
    assert!(!run.stderr.contains("died"), "{run}");
    stored_profile(&scene).assert_named(&spin, &burn);
}

/// The scene's PID namespace stands for the node's, and its `store` for the hostPath volume.
fn pod(scene: &Scene, capabilities: &[String]) -> Container {
    let [store, names] = ["store", "containers"].map(|name| scene.path(name));
    for folder in [&store, &names] {
        fs::create_dir(folder).unwrap();
    }
    let mut pod = Container::new(scene)
        .with_file(Artifact::Package.folder().join("nsprof"), "/usr/bin/nsprof")
        .with_mount(names, "/var/log/containers");
    let config = &mut pod.config;
    config["root"]["readonly"] = json!(true);
    config["linux"]["namespaces"] =
        ["mount", "ipc", "uts", "network", "cgroup"].map(|kind| json!({"type": kind})).into();
    config["process"]["env"] = json!(["NODE_NAME=node-1"]);
    config["process"]["noNewPrivileges"] = json!(true);
    config["process"]["capabilities"] =
        json!({"bounding": capabilities, "permitted": capabilities, "effective": capabilities});
    let mounts = config["mounts"].as_array_mut().unwrap();
    mounts.retain(|mount| mount["destination"] != "/tmp");
    mounts.extend([
        json!({"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"]}),
        json!({"destination": "/var/lib/nsprof", "source": store, "options": ["bind"]}),
    ]);
    pod
}

fn unpack(scene: &Scene) -> PathBuf {
    let (deb, root) = (Artifact::Package.path(), scene.path("package"));
    scene.run(Cmd::new("dpkg-deb").arg("--extract").arg(deb).arg(&root)).exited_with(0);
    root
}

/// What follows `key` on each line that begins with it.
fn values<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.trim_start().strip_prefix(key))
}

#[track_caller]
fn assert_names_a_burn(scene: &Scene, spin: &Program, mut agent: Process, meanwhile: impl Fn()) {
    agent.await_sampling();
    meanwhile();
    let burn = scene.run(spin.steps("empty-root burn 400")).exited_with(0).burn();
    agent.signal(Signal::TERM);
    let run = agent.finish().exited_with(0);
    assert!(!run.stderr.contains("lacks"), "{run}");
    stored_profile(scene).assert_named(spin, &burn);
}

/// The samples of every window, since the clock may have ended one during the test.
fn stored_profile(scene: &Scene) -> Profile {
    let files = scene.run(Cmd::new("find").arg(scene.path("store")).words("-name *.pb.gz"));
    let paths = files.stdout();
    let windows = paths.lines().map(|path| Profile::read(Path::new(path)));
    let whole = windows.reduce(|mut whole, window| {
        whole.samples.extend(window.samples);
        whole
    });
    whole.expect("a profile in the store")
}

fn allowed_calls(unit: &str) -> BTreeSet<String> {
    let expand = |names: &str| names.split(' ').flat_map(calls_in).collect::<BTreeSet<_>>();
    values(unit, "SystemCallFilter=").fold(BTreeSet::new(), |allowed, filter| {
        match filter.strip_prefix('~') {
            Some(refused) => &allowed - &expand(refused),
            None => &allowed | &expand(filter),
        }
    })
}

/// `name` is a system call, or one of systemd's groups of them.
fn calls_in(name: &str) -> Vec<String> {
    if !name.starts_with('@') {
        return vec![name.to_owned()];
    }
    let group = Cmd::new("systemd-analyze").arg("syscall-filter").arg(name).run_tool();
    let members = group.lines().skip(1).map(str::trim);
    members.filter(|line| !line.is_empty() && !line.starts_with('#')).flat_map(calls_in).collect()
}
