//! nsprof under Debian's systemd, Docker and Podman, for `cargo xtask test-deploy`. One guest acts
//! out `cases.sh`, and what it leaves stays in `target/guests/deployed`.

use std::env;
use std::path::PathBuf;
use std::sync::LazyLock;

use nsprof_tests::guest::saved_output;
use nsprof_tests::{Cmd, Diagnosis, Output, Profile, Program, Spin, Window, paths};
use rustix::thread::CapabilitySet;

/// What workers keep.
const READING: &str = "SYS_PTRACE DAC_READ_SEARCH CHECKPOINT_RESTORE SYSLOG";

static SPIN: LazyLock<Program> = LazyLock::new(|| Spin::named("spin").flags("-static").build());

static RESULTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let machine = env::var_os("DEBIAN_MACHINE").expect("use `cargo xtask test-deploy`");
    let results = paths::target_dir().join("guests/deployed");
    let boot = Cmd::new(paths::workspace_root().join("tests/deployed/boot.sh"));
    boot.arg(machine).arg(&results).arg(paths::Artifact::Package.folder()).arg(&*SPIN).run_tool();
    results
});

#[track_caller]
fn output(name: &str) -> Output {
    saved_output(&RESULTS, name)
}

/// What a command printed, which must have succeeded.
#[track_caller]
fn printed(name: &str) -> String {
    output(name).exited_with(0).stdout().trim().to_owned()
}

fn stored(case: &str) -> Profile {
    let windows = Window::all_in(&RESULTS.join(format!("{case}-store")));
    let whole = windows.into_iter().map(|window| window.profile).reduce(|mut whole, window| {
        whole.samples.extend(window.samples);
        whole
    });
    whole.expect("a stored window")
}

/// An emulated CPU misses ticks whenever its host is busy, so this judges the samples that there
/// are, and not the time that they add up to.
#[track_caller]
fn assert_named(process: &Profile) {
    let [outer, middle, hot] = SPIN.burn_frames();
    let named = process.under(&["main", &outer, &middle, &hot]).count();
    assert!(named >= 5 && named * 10 >= process.count() * 8, "too few names in\n{process}");
    process.assert_no_wrong_name(&SPIN);
}

#[track_caller]
fn assert_labelled(profile: &Profile, key: &str, value: &str) {
    assert!(!profile.samples.is_empty(), "no samples to have {key}");
    for sample in &profile.samples {
        assert_eq!(sample.label(key), value, "{key} in {:?}", sample.labels);
    }
}

/// The case's agent named two containers that are older than it, one that came and went, and the
/// kernel. The ids and PIDs are those that the engines printed.
#[track_caller]
fn assert_profiled_containers(case: &str, node: &str) {
    let log = output(&format!("{case}-log")).exited_with(0);
    let text = log.stdout() + &log.stderr;
    assert!(text.contains("nsprof: sampling"), "{log}");
    assert!(!text.contains("warning") && !text.contains("error"), "{log}");

    let profile = stored(case);
    for (engine, prefix) in [("docker", "docker"), ("podman", "libpod")] {
        let id = printed(&format!("older-{engine}"));
        let older = profile.labelled("pid", printed(&format!("older-{engine}-pid")));
        assert_named(&older);
        assert_labelled(&older, "container_id", &id);
        assert_labelled(&older, "unit", &format!("{prefix}-{id}.scope"));
        assert_labelled(&older, "ns_pid", "1");
        assert_labelled(&older, "exe", "/spin");
        assert_labelled(&older, "node", node);
    }

    output(&format!("{case}-newer")).exited_with(0);
    let id = std::fs::read_to_string(RESULTS.join(format!("{case}-newer.id"))).unwrap();
    let newer = profile.labelled("container_id", id.trim()).labelled("comm", "spin");
    assert_named(&newer);
    assert_labelled(&newer.under(&SPIN.burn_frames()), "service_name", "checkout");
    assert!(!profile.under(&["do_syscall_64"]).samples.is_empty(), "no kernel in\n{profile}");
}

/// The workers have kept only `reading`, and the agent only `more` besides. Returns the agent's
/// line of `privileges`.
#[track_caller]
fn assert_kept(case: &str, reading: &str, more: &str) -> String {
    let permitted = |names: &str| {
        let each = names.split(' ').map(|name| CapabilitySet::from_name(name).unwrap());
        format!("CapPrm: {:016x} NoNewPrivs: 1", each.collect::<CapabilitySet>().bits())
    };
    let processes = printed(&format!("{case}-privileges"));
    let agent = processes.lines().next().unwrap();
    assert!(agent.contains(&permitted(&format!("{reading} {more}"))), "{processes}");
    let workers: Vec<_> = processes.lines().filter(|line| line.contains("worker")).collect();
    assert!(!workers.is_empty(), "{processes}");
    assert!(workers.iter().all(|line| line.contains(&permitted(reading))), "{processes}");
    agent.to_owned()
}

#[track_caller]
fn assert_doctor_is_content(name: &str) {
    let diagnosis = Diagnosis::read(output(name));
    diagnosis.assert_works();
    assert!(diagnosis.with_status("warn").is_empty(), "{:#}", diagnosis.json);
}

#[track_caller]
fn assert_container_works(case: &str, node: &str, reading: &str, more: &str) {
    output(&format!("{case}-start")).exited_with(0);
    assert_profiled_containers(case, node);
    assert!(assert_kept(case, reading, more).contains("Seccomp: 2"));
    assert_doctor_is_content(&format!("{case}-doctor"));
    assert_eq!(printed(&format!("{case}-exit")), "0 0", "the exit status, and the restarts");
}

/// The package's unit profiles containers from inside its sandbox, at Debian's own settings.
#[test]
fn unit() {
    assert_eq!(printed("paranoid"), "3");
    output("unit-install").exited_with(0);
    assert_profiled_containers("unit", "debian-guest");
    let agent = assert_kept("unit", READING, "PERFMON SYS_ADMIN");
    assert!(agent.contains("Seccomp: 2") && !agent.contains("Uid: 0 "), "{agent}");
    let mounts = printed("unit-mounts");
    assert!(mounts.contains(" / ext4 ro,"), "{mounts}");
    assert_eq!(printed("unit-cgroup"), "max", "the agent can read its limit on memory");
}

/// An upgrade restarts the agent, and removal ends it and its workers and leaves its profiles.
#[test]
fn package_upgrade_and_removal() {
    output("unit-upgrade").exited_with(0);
    let (state, log) = (printed("unit-state"), printed("unit-log"));
    assert!(state.contains("ActiveState=active") && state.contains("NRestarts=0"), "{state}");
    assert_eq!(log.matches("nsprof: sampling").count(), 2, "{log}");
    assert_eq!(log.matches("Deactivated successfully").count(), 2, "{log}");
    output("unit-remove").exited_with(0);
    output("unit-removed").exited_with(1);
    assert!(!stored("unit").samples.is_empty());
}

/// The manual's commands work for a Docker that knows no capability from Linux 5.8 on.
#[test]
fn docker() {
    let reading = READING.replace("CHECKPOINT_RESTORE", "SYS_ADMIN");
    assert_container_works("docker", "debian-guest", &reading, "IPC_LOCK");
}

/// The manual's commands work with `podman` for `docker`.
#[test]
fn podman() {
    assert_container_works("podman", "debian-guest", READING, "PERFMON IPC_LOCK SYS_ADMIN");
}

/// With the DaemonSet's arguments and capabilities, the agent passes the default seccomp profile,
/// gives SYS_ADMIN up, answers its probes and names a pod.
#[test]
fn daemonset() {
    assert_container_works("daemonset", "node-1", READING, "PERFMON IPC_LOCK");
    output("healthz").exited_with(0);
    output("readyz").exited_with(0);
    let pod = stored("daemonset").labelled("container_id", printed("older-podman"));
    for (key, value) in [("namespace", "shop"), ("pod", "cart-0"), ("container", "server")] {
        assert_labelled(&pod, key, value);
    }
}

/// Without SYS_ADMIN, the default seccomp profile alone is in the way, and the doctor says so.
#[test]
fn default_seccomp_profile_wants_sys_admin() {
    let refused = Diagnosis::read(output("refused"));
    let check = refused.check("perf_event_open");
    assert_eq!(check["cause"], "seccomp", "{:#}", refused.json);
    for place in ["docker", "kubernetes"] {
        assert!(check["remedy"][place].as_str().unwrap().contains("SYS_ADMIN"), "{check:#}");
    }
    assert_doctor_is_content("unconfined");
}

/// After the manual's `setcap`, a user of the group profiles, and nobody else gains anything.
#[test]
fn without_sudo() {
    output("setcap-recipe").exited_with(0);
    output("setcap-stranger").exited_with(126);
    assert_doctor_is_content("setcap-doctor");
    let command = printed("setcap-command");
    assert!(command.contains("CapPrm:\t0000000000000000"), "{command}");
    let burn = output("setcap-record").exited_with(0).burn();
    assert_named(&Profile::read(&RESULTS.join("record.pb.gz")).of(&burn));
    assert_profiled_containers("setcap", "debian-guest");
    assert!(!assert_kept("setcap", READING, "PERFMON IPC_LOCK SYS_ADMIN").contains("Uid: 0 "));
}
