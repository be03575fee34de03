//! The static binary on a host whose name service modules it must not load.

use std::fs;

use nsprof_tests::guest::static_nsprof;
use nsprof_tests::{Cmd, Program, Scene};

/// Users from `/etc` and from a directory keep their groups and homes, and hosts are still found.
#[test]
fn the_static_binary_loads_no_module() {
    let scene = Scene::new();
    let module = Program::from_c("libnss_directory.so.2", &["nss_directory.c"], "-shared -fPIC");
    fs::copy(&module.path, scene.path(&module.name)).unwrap();
    let services = "passwd: files directory\ngroup: files directory\nhosts: directory files\n";
    fs::write(scene.path("nsswitch.conf"), services).unwrap();
    fs::write(scene.path("passwd"), "ada:x:4321:4322::/home/ada:/bin/sh\n").unwrap();
    fs::write(scene.path("group"), "builders:x:4323:ada\n").unwrap();
    let install = "for file in nsswitch.conf passwd group; do mount --bind $file /etc/$file; done";
    scene.run(Cmd::shell(install)).exited_with(0);
    let nsprof = |words| Cmd::new(static_nsprof()).words(words).env("LD_LIBRARY_PATH=.");

    for (sudo, expected) in [
        ("SUDO_UID=4321 SUDO_GID=4322", "Groups: 4322 4323 /home/ada"),
        ("SUDO_UID=5321 SUDO_GID=5322", "Groups: 5322 5323 /home/grace"),
    ] {
        let whoami = Cmd::shell("echo $(grep ^Groups: /proc/self/status) $HOME");
        let run = scene.run(nsprof("record").on(whoami).env(sudo));
        assert_eq!(run.exited_with(0).stdout().trim(), expected);
    }
    let resolved_first = nsprof("agent --listen localhost:1 --interval 1ms");
    scene.run(resolved_first).exited_with(2).said("must be at least 100ms");
}
