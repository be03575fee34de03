//! How little nsprof needs, what more buys, and what it keeps and leaves behind.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nsprof_tests::{Cmd, Diagnosis, Program, Scene, Signal, Spin, paths};
use rustix::thread::CapabilitySet;

const NEEDED: &str = "bpf perfmon";
const USEFUL: [&str; 4] = ["sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog"];

/// Holds copies of nsprof and the workload, because another user may not reach the checkout.
fn scene_for_user() -> (Scene, Program) {
    let level = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    assert!(
        (0..=2).contains(&level.trim().parse::<i32>().unwrap()),
        "this test runs without CAP_SYS_ADMIN, so it needs `sysctl kernel.perf_event_paranoid=2`"
    );
    let (scene, spin) = (Scene::new(), Spin::named("spin").build());
    fs::copy(paths::nsprof(), scene.path("nsprof")).unwrap();
    fs::copy(&spin.path, scene.path("spin")).unwrap();
    (scene, spin)
}

/// nsprof, as a user that nothing else runs as, with only these ambient capabilities.
fn as_user(capabilities: &str, words: &str) -> Cmd {
    let added: String = capabilities.split_whitespace().map(|name| format!(",+{name}")).collect();
    let user = 2_000_000 + std::process::id();
    Cmd::new("setpriv")
        .words(&format!("--reuid {user} --regid {user} --clear-groups"))
        .words(&format!("--inh-caps -all{added} --ambient-caps -all{added} ./nsprof {words}"))
}

/// BPF and PERFMON are enough for a user to profile a command, and neither is enough alone.
#[test]
fn least_set() {
    let (scene, spin) = scene_for_user();
    let record = "record -F 997 -- ./spin burn 400";
    let burn = scene.run(as_user(NEEDED, record)).exited_with(0).burn();
    scene.profile().assert_named(&spin, &burn);
    Diagnosis::read(scene.run(as_user(NEEDED, "doctor --json"))).assert_works();
    for (held, missing) in [("bpf", "PERFMON"), ("perfmon", "BPF"), ("", "PERFMON and CAP_BPF")] {
        scene.run(as_user(held, record)).refused_with(1).said(&format!("lacks CAP_{missing}\n"));
    }
}

/// Capabilities that `setcap` put on the file reach the workers, which alone can name a file that
/// only root may read, and never the user's command.
#[test]
fn file_capabilities() {
    let (scene, spin) = scene_for_user();
    let granted =
        format!("cap_{}=ep", format!("{NEEDED} {}", USEFUL.join(" ")).replace(' ', ",cap_"));
    scene.run(Cmd::new("/sbin/setcap").arg(granted).arg("nsprof")).exited_with(0);
    fs::set_permissions(scene.path("spin"), fs::Permissions::from_mode(0o700)).unwrap();
    let mut profiler = scene.start(as_user("", "record -F 997"));
    profiler.await_sampling();
    let burn = scene.run(Cmd::new("./spin").words("burn 400")).burn();
    profiler.interrupt();
    scene.profile().assert_named(&spin, &burn);

    let command = scene.run(as_user("", "record -- cat /proc/self/status")).exited_with(0);
    assert_eq!(permitted(&command.stdout()), CapabilitySet::empty());
}

/// Root's process, started by `script`, is named with every useful capability. Without this one,
/// its time is still there, unnamed, and a warning names the capability.
fn assert_buys(capability: &str, script: &str, once_running: impl Fn(&Scene)) {
    for is_held in [true, false] {
        let (scene, spin) = scene_for_user();
        let private = Cmd::new("unshare").arg("--mount");
        let running =
            scene.start_paused(private.then(Cmd::shell(&format!("{script} pause burn 400"))));
        once_running(&scene);
        let held: Vec<_> =
            USEFUL.into_iter().filter(|name| is_held || *name != capability).collect();
        let mut profiler =
            scene.start(as_user(&format!("{NEEDED} {}", held.join(" ")), "record -F 997"));
        profiler.await_sampling();
        let burn = running.finish().burn();
        let (run, profile) = (profiler.interrupt(), scene.profile().of(&burn));
        if is_held {
            profile.assert_named(&spin, &burn);
            assert!(!run.stderr.contains("lacks"), "{run}");
        } else {
            profile.assert_amounts_to(&burn);
            assert!(profile.under(&["spin_hot"]).samples.is_empty(), "{profile}");
            run.said(&format!("lacks CAP_{capability}"));
        }
    }
}

/// SYS_PTRACE names a file that exists only in another user's mount namespace.
#[test]
fn sys_ptrace_buys_containers() {
    let script = "mkdir own && mount -t tmpfs own own && cp spin own && exec own/spin";
    assert_buys("sys_ptrace", script, |_| ());
}

/// DAC_READ_SEARCH names a file that only its owner may read.
#[test]
fn dac_read_search_buys_private_files() {
    assert_buys("dac_read_search", "exec ./spin", |scene| {
        fs::set_permissions(scene.path("spin"), fs::Permissions::from_mode(0o700)).unwrap();
    });
}

/// CHECKPOINT_RESTORE names a deleted file that is not the process's executable.
#[test]
fn checkpoint_restore_buys_deleted_libraries() {
    assert_buys("checkpoint_restore", "exec /lib64/ld-linux-x86-64.so.2 ./spin", |scene| {
        fs::remove_file(scene.path("spin")).unwrap();
    });
}

/// Once a user's allowance of locked memory is used up the limit is blamed, and IPC_LOCK lifts it.
#[test]
fn locked_memory() {
    let (scene, _) = scene_for_user();
    let limited = |capabilities: &str, words: &str| {
        Cmd::new("prlimit").arg("--memlock=0").then(as_user(capabilities, words))
    };
    let mut earlier = Vec::new();
    let refusal = loop {
        let mut profiler = scene.start(limited(NEEDED, "record"));
        let output = profiler.await_output("a start or a refusal", |output| {
            output.began_sampling() || output.stderr.contains("error")
        });
        if !output.began_sampling() {
            break profiler.finish();
        }
        earlier.push(profiler);
        assert!(earlier.len() < 20, "kernel.perf_event_mlock_kb is too large for this test");
    };
    Diagnosis::read(scene.run(limited(NEEDED, "doctor --json")))
        .assert_only_cause("locked_memory", refusal);
    Diagnosis::read(scene.run(limited("bpf perfmon ipc_lock", "doctor --json"))).assert_works();
}

fn permitted(status: &str) -> CapabilitySet {
    let bits = status.lines().find_map(|line| line.strip_prefix("CapPrm:")).expect(status);
    CapabilitySet::from_bits_retain(u64::from_str_radix(bits.trim(), 16).unwrap())
}

/// After the start root's nsprof keeps few capabilities and its workers fewer, for good, while
/// its command keeps them all.
#[test]
fn capabilities_are_given_up() {
    let (scene, _) = scene_for_user();
    // A worker takes its name after it has given up what it does not need.
    let script = r#"cp /proc/self/status command
        until ./spin burn 50 && worker=$(grep -ls '^Name:.nsprof-worker' /proc/*/status | head -n 1) &&
            cp "$worker" worker; do :; done
        cp /proc/$PPID/status main"#;
    scene.record("", Cmd::shell(script));
    let [command, worker, main] =
        ["command", "worker", "main"].map(|name| fs::read_to_string(scene.path(name)).unwrap());
    let set = |names: &str| -> CapabilitySet {
        names.split_whitespace().map(|name| CapabilitySet::from_name(name).unwrap()).collect()
    };
    let reading = set("SYS_PTRACE DAC_READ_SEARCH CHECKPOINT_RESTORE SYSLOG");
    assert_eq!(permitted(&worker), reading);
    assert_eq!(permitted(&main), reading | set("PERFMON IPC_LOCK DAC_OVERRIDE CHOWN FOWNER KILL"));
    assert!([worker, main].iter().all(|status| status.contains("NoNewPrivs:\t1")));
    assert_eq!(permitted(&command), permitted(&fs::read_to_string("/proc/self/status").unwrap()));
    assert!(command.contains("NoNewPrivs:\t0"), "{command}");
}

/// After `kill -9` no program, map, perf event or worker remains, though the command lives on.
#[test]
fn nothing_remains_after_kill() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut profiler = scene.start(Cmd::record("").on(spin.steps("burn 300 pause")));
    profiler.await_pauses(1);
    let held =
        format!(r"sed -nE 's/^(prog|map)_id:\s*/\1 show id /p' /proc/{}/fdinfo/*", profiler.pid());
    let queries = scene.run(Cmd::shell(&held)).stdout();
    assert!(queries.contains("prog") && queries.contains("map"), "{queries}");
    let remains = format!(
        "echo '{}' | while read -r query; do bpftool $query; done
        ls -l /proc/[0-9]*/fd/ | grep perf_event; grep -l perf_event /proc/[0-9]*/maps
        ls -l /proc/[0-9]*/exe | grep '/nsprof$'",
        queries.trim()
    );
    let remains = || scene.run(Cmd::shell(&remains)).stdout();
    let before = remains();
    assert!(before.contains("nsprof_sample") && before.contains("[perf_event]"), "{before}");

    profiler.signal(Signal::KILL);
    profiler.await_exit();
    // The kernel frees them after a grace period.
    assert!(nsprof_tests::eventually(|| remains().is_empty()), "{}", remains());
    scene.run(Cmd::shell("grep -qx spin /proc/[0-9]*/comm")).exited_with(0);
}
