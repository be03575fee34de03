//! `nsprof record -- COMMAND`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use nsprof_tests::{Cmd, Scene, Spin};

/// COMMAND keeps its stdin, stdout and stderr, and nsprof adds nothing to stdout.
#[test]
fn keeps_its_standard_streams() {
    let scene = Scene::new();
    let echo = Cmd::shell(r#"read word; echo "out $word"; echo "err $word" >&2"#);
    let mut running = scene.start(Cmd::record("").on(echo));
    running.type_in("hello\n");
    assert_eq!(running.finish().exited_with(0).said("err hello\n").stdout(), "out hello\n");
}

/// COMMAND inherits no descriptor, blocked signal or ignored signal from the profiler.
#[test]
fn inherits_nothing_of_the_profiler() {
    let scene = Scene::new();
    for probe in [
        Cmd::new("ls").arg("/proc/self/fd"),
        Cmd::new("grep").words("-E ^Sig(Blk|Ign) /proc/self/status"),
    ] {
        // A shell has its background jobs ignore SIGINT, and nsprof needs that one for its command.
        let seen =
            |cmd: Cmd| scene.run(cmd.env("--default-signal=INT,TERM")).exited_with(0).stdout();
        assert_eq!(seen(Cmd::record("").on(probe.clone())), seen(probe));
    }
}

/// nsprof exits with COMMAND's status, and writes the profile although that is a failure.
#[test]
fn exit_status_is_passed_on() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let failing = Cmd::shell(r#""$0" burn 300; exit 42"#).arg(&spin);
    let burn = scene.run(Cmd::record("").on(failing)).exited_with(42).burn();
    scene.profile().assert_named(&spin, &burn);
}

/// A COMMAND that signal N kills gives 128+N.
#[test]
fn death_by_signal() {
    let scene = Scene::new();
    for signal in [libc::SIGKILL, libc::SIGUSR1] {
        let doomed = Cmd::shell(&format!("kill -{signal} $$"));
        scene.run(Cmd::record("").on(doomed)).exited_with(128 + signal);
    }
}

/// A COMMAND that is not found gives 127, as in a shell.
#[test]
fn not_found() {
    Scene::new().run(Cmd::record("-- no-such-program")).exited_with(127).said("no-such-program");
}

/// At `-d`, COMMAND gets SIGTERM and nsprof exits 0, whatever COMMAND's own status.
#[test]
fn duration_terminates_it() {
    let scene = Scene::new();
    let endless = Cmd::shell("trap 'echo terminated; exit 9' TERM; while :; do :; done");
    assert_eq!(scene.record("-d 1", endless).stdout(), "terminated\n");
    let profile = scene.profile();
    assert!(profile.duration.as_millis() >= 950, "{:?}", profile.duration);
    assert!(!profile.labelled("comm", "sh").samples.is_empty(), "{profile}");
}

/// Children and grandchildren are profiled, and a bystander that runs meanwhile is not.
#[test]
fn descendants_and_nobody_else() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let family = spin.steps("pause burn 300 [ burn 300 [ burn 300 ] wait ] wait");
    let running = scene.start_paused(Cmd::record("").on(family));
    let bystander = scene.run(spin.steps("burn 200")).burn();
    for burn in running.finish().exited_with(0).burns::<3>() {
        scene.profile().assert_named(&spin, &burn);
    }
    scene.profile().assert_absent(&bystander);
}

/// A descendant is still profiled after its parent has exited.
#[test]
fn orphans_stay_in_the_profile() {
    let scene = Scene::new();
    let spin = Spin::named("spin").build();
    let mut running = scene.start(Cmd::record("").on(spin.steps("[ [ burn 400 ] ] wait pause")));
    let [orphan] = running.await_burns();
    running.finish().exited_with(0);
    scene.profile().assert_named(&spin, &orphan);
}

/// Under sudo, COMMAND has the invoking user's ids, groups and HOME, and the files are theirs.
#[test]
fn runs_as_the_user_who_invoked_sudo() {
    let scene = Scene::new();
    fs::write(scene.path("passwd"), "ada:x:4321:4322::/home/ada:/bin/sh\n").unwrap();
    fs::write(scene.path("group"), "ada:x:4322:\nbuilders:x:4323:ada\nothers:x:4324:\n").unwrap();
    let add_user = "mount --bind passwd /etc/passwd && mount --bind group /etc/group";
    scene.run(Cmd::shell(add_user)).exited_with(0);

    let whoami = Cmd::shell("grep -E '^(Uid|Gid|Groups|CapEff):' /proc/self/status; echo $HOME");
    let record = Cmd::record("-o one.pb.gz -o two.pprof").on(whoami);
    let run = scene.run(record.env("SUDO_UID=4321 SUDO_GID=4322 SUDO_USER=ada HOME=/root"));
    assert_eq!(
        run.exited_with(0).stdout().split_whitespace().collect::<Vec<_>>().join(" "),
        "Uid: 4321 4321 4321 4321 Gid: 4322 4322 4322 4322 Groups: 4322 4323 \
         CapEff: 0000000000000000 /home/ada"
    );
    for file in ["one.pb.gz", "two.pprof"] {
        let metadata = fs::metadata(scene.path(file)).unwrap();
        assert_eq!((metadata.uid(), metadata.gid()), (4321, 4322), "the owner of {file}");
    }
}
