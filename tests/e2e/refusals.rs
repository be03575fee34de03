//! What nsprof refuses before it samples, and how it says why.

use std::fs;

use nsprof_tests::{Cmd, Program, Scene};

/// When seccomp denies `perf_event_open` to a holder of CAP_SYS_ADMIN, the error names both.
#[test]
fn seccomp_denies_perf_event_open() {
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    let scene = Scene::new();
    let deny = Program::from_c("deny_syscall", &["deny_syscall.c"], "");
    let filtered = deny.steps(&format!("{} {}", libc::SYS_perf_event_open, libc::EPERM));
    let held = Cmd::shell(r"sed -n 's/CapEff:\s*//p' /proc/self/status");
    let held = scene.run(filtered.clone().then(held)).stdout();
    assert_ne!(u64::from_str_radix(held.trim(), 16).unwrap() & CAP_SYS_ADMIN, 0);

    let run = scene.run(filtered.then(Cmd::record("-- echo ran")));
    run.refused_with(1).said("perf_event_open").said("seccomp");
    assert_eq!(scene.files(), [""; 0]);
}

/// Each usage error exits 2, names what is wrong, and neither runs COMMAND nor leaves a file.
#[test]
fn bad_flags() {
    let scene = Scene::new();
    for (flags, culprit) in [
        ("--no-such-flag -- echo ran", "--no-such-flag"),
        ("-F fast -- echo ran", "fast"),
        ("-F 0 -- echo ran", "0"),
        ("-d soon -- echo ran", "soon"),
        ("-p self", "self"),
        ("--where comm -- echo ran", "comm"),
        ("-o profile.docx -- echo ran", "docx"),
        ("-o - -- echo ran", "command"),
        ("-p 1 -- echo ran", "command"),
    ] {
        scene.run(Cmd::nsprof("record").words(flags)).refused_with(2).said(culprit);
    }
    assert_eq!(scene.files(), [""; 0]);
}

/// A PID that does not exist is refused by number, even beside one that does.
#[test]
fn missing_pid() {
    let scene = Scene::new();
    for pids in ["31999", "1,31999"] {
        scene.run(Cmd::record("-p").arg(pids)).refused_with(1).said("31999");
    }
    assert_eq!(scene.files(), [""; 0]);
}

/// A control group that does not exist is refused by name.
#[test]
fn missing_cgroup() {
    Scene::new().run(Cmd::record("--cgroup /no/such/group")).refused_with(1).said("/no/such/group");
}

/// An output in a missing folder, on a read-only mount or in a folder's place is refused by path.
#[test]
fn unwritable_output() {
    let scene = Scene::new();
    let prepare = "mkdir frozen folder.pb.gz && mount -t tmpfs -o ro frozen frozen";
    scene.run(Cmd::shell(prepare)).exited_with(0);
    for path in ["missing/out.pb.gz", "frozen/out.pb.gz", "folder.pb.gz"] {
        let record = Cmd::record(&format!("-o fine.pb.gz -o {path} -- echo ran"));
        scene.run(record).refused_with(1).said(path);
    }
    assert_eq!(scene.files(), ["folder.pb.gz", "frozen"]);
}

/// A refused run leaves an earlier profile as it was.
#[test]
fn earlier_profile_survives() {
    let scene = Scene::new();
    fs::write(scene.path("profile.pb.gz"), "earlier").unwrap();
    scene.run(Cmd::record("-p 31999")).refused_with(1);
    assert_eq!(fs::read_to_string(scene.path("profile.pb.gz")).unwrap(), "earlier");
}

/// A binary profile is not poured onto a terminal.
#[test]
fn stdout_is_a_terminal() {
    let run = Scene::new().run(Cmd::record("-d 1 -o -").on_terminal()).exited_with(2);
    assert!(
        run.stdout().contains("terminal") && !run.stdout().contains("nsprof: sampling"),
        "{run}"
    );
}
