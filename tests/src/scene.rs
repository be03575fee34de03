//! The small world that one test plays in.

use std::fs::{self, File, Permissions};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, thread};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;

use crate::{Cmd, Output, Process, Profile};

/// PID 1 of a scene. It reaps orphans, and ends when the test's end of its stdin closes.
const INIT: &str = "echo paused; exec env --ignore-signal=CHLD cat";

/// An empty working folder, and PID and mount namespaces with their own `/proc`.
///
/// A profiler in it sees only what the test starts there, and nothing outlives the test.
pub struct Scene {
    /// The `unshare` that holds the namespaces.
    keeper: Option<Process>,
    folder: TempDir,
}

impl Scene {
    #[expect(clippy::new_without_default, reason = "it starts processes")]
    pub fn new() -> Self {
        let mut scene = Self::without_namespaces();
        let unshare = Cmd::new("unshare").words("--pid --fork --mount-proc --kill-child");
        let mut keeper = scene.start(unshare.then(Cmd::shell(INIT)));
        keeper.await_pauses(1);
        scene.keeper = Some(keeper);
        scene
    }

    /// In the test's own namespaces, where a profiler must be given a target.
    pub fn without_namespaces() -> Self {
        assert!(
            rustix::process::geteuid().is_root(),
            "this test loads BPF programs and makes namespaces, so it needs root: \
             `cargo xtask test` goes through sudo"
        );
        let folder = TempDir::with_prefix("nsprof-test-").expect("a temporary folder");
        // Some programs in a scene run as other users.
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).expect("the folder is ours");
        Self { keeper: None, folder }
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The names in the working folder, sorted.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).expect("the folder is ours").flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// How the test reaches an absolute path in the scene's mounts.
    pub fn reach(&self, path: &Path) -> PathBuf {
        match &self.keeper {
            Some(keeper) => format!("/proc/{}/root{}", keeper.outer_pid(), path.display()).into(),
            None => path.to_owned(),
        }
    }

    pub fn start(&self, cmd: Cmd) -> Process {
        let name = cmd.to_string();
        let Some(keeper) = self.keeper.as_ref().map(Process::outer_pid) else {
            return Process::spawn(self.prepare(&cmd), name);
        };
        let nsenter = Cmd::new("nsenter").words(&format!("--mount --target {keeper}"));
        let in_folder = Cmd::new("env").arg("--chdir").arg(self.folder.path());
        let command = self.prepare(&nsenter.then(in_folder).then(cmd));
        let namespace = File::open(format!("/proc/{keeper}/ns/pid_for_children"));
        let namespace = namespace.expect("the scene's PID namespace");
        // `nsenter --pid` would fork, and stand between us and the program's signals and status.
        let spawner = thread::spawn(move || {
            move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::ProcessID))
                .expect("root may enter the scene");
            Process::spawn(command, name)
        });
        spawner.join().expect("the program starts")
    }

    #[track_caller]
    pub fn run(&self, cmd: Cmd) -> Output {
        self.start(cmd).finish()
    }

    /// Starts a workload, and waits for its first `pause`.
    #[track_caller]
    pub fn start_paused(&self, workload: Cmd) -> Process {
        let mut process = self.start(workload);
        process.await_pauses(1);
        process
    }

    /// Starts `nsprof record FLAGS`, and waits until it samples.
    #[track_caller]
    pub fn start_recording(&self, flags: &str) -> Process {
        let mut profiler = self.start(Cmd::record(flags));
        profiler.await_sampling();
        profiler
    }

    /// Runs `nsprof record FLAGS -- COMMAND`, and expects success.
    #[track_caller]
    pub fn record(&self, flags: &str, command: Cmd) -> Output {
        let run = self.run(Cmd::record(flags).on(command)).exited_with(0);
        // The test runner shows this only if the test fails.
        eprint!("{}", run.stderr);
        run
    }

    /// What `record` wrote to its default path.
    #[track_caller]
    pub fn profile(&self) -> Profile {
        Profile::read(&self.path("profile.pb.gz"))
    }

    /// The environment is bare, because nsprof heeds `SUDO_UID`, `NODE_NAME` and others.
    fn prepare(&self, cmd: &Cmd) -> Command {
        let mut command = cmd.to_command();
        command.env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.current_dir(&self.folder).process_group(0);
        command
    }
}
