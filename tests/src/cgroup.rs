//! Control groups that last as long as a test.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use crate::wait::eventually;
use crate::{Cmd, Process, Scene};

/// Made below the test's own group, and removed when dropped, after its processes.
pub struct Cgroup {
    /// The folder, as the scene sees it.
    pub folder: PathBuf,
    /// As `/proc/PID/cgroup` prints it.
    pub name: String,
    folder_from_outside: PathBuf,
}

impl Cgroup {
    pub fn v2(scene: &Scene) -> Self {
        Self::below_own(scene, &v2_mount(), "")
    }

    /// In an accounting hierarchy, or in a private mount of systemd's where there is only v2.
    pub fn v1(scene: &Scene) -> Self {
        if let Some(mount) = find_mount("cgroup", "cpuacct") {
            return Self::below_own(scene, &mount, "cpuacct");
        }
        let mount = "test -d v1 || { mkdir v1 && mount -t cgroup -o none,name=systemd cgroup v1; }";
        scene.run(Cmd::shell(mount)).exited_with(0);
        Self::below_own(scene, &scene.path("v1"), "name=systemd")
    }

    /// With this many bytes of memory, and no swap.
    pub fn memory(scene: &Scene, bytes: u64) -> Self {
        let (group, [limit, swap]) = match find_mount("cgroup", "memory") {
            Some(mount) => (
                Self::below_own(scene, &mount, "memory"),
                ["memory.limit_in_bytes", "memory.swappiness"],
            ),
            // In v2, only the root has both processes and children with limits.
            None => (Self::below(scene, &v2_mount(), ""), ["memory.max", "memory.swap.max"]),
        };
        let [limit, swap] = [limit, swap].map(|file| group.folder_from_outside.join(file));
        fs::write(limit, bytes.to_string()).expect("this test needs the memory controller");
        if swap.exists() {
            fs::write(swap, "0").expect("the group is ours");
        }
        group
    }

    /// With a quota of this many thousandths of a CPU.
    pub fn cpu(scene: &Scene, millicores: u64) -> Self {
        let (group, quota) = match find_mount("cgroup", "cpu") {
            Some(mount) => (Self::below_own(scene, &mount, "cpu"), "cpu.cfs_quota_us"),
            None => (Self::below(scene, &v2_mount(), ""), "cpu.max"),
        };
        // The period is 100 ms unless it is set.
        fs::write(group.folder_from_outside.join(quota), (100 * millicores).to_string())
            .expect("this test needs the cpu controller");
        group
    }

    pub fn child(&self, name: &str) -> Self {
        let child = Self {
            folder: self.folder.join(name),
            name: format!("{}/{name}", self.name),
            folder_from_outside: self.folder_from_outside.join(name),
        };
        child.created()
    }

    /// `cmd`, moved into this group before it starts.
    pub fn holding(&self, cmd: Cmd) -> Cmd {
        Cmd::shell(r#"echo 0 > "$0"/cgroup.procs && exec "$@""#).arg(&self.folder).then(cmd)
    }

    /// Moves a running process into this group.
    pub fn adopt(&self, process: &Process) {
        move_into(&self.folder_from_outside, process);
    }

    /// Moves a running process into the group above, so that this one can be removed.
    pub fn release(&self, process: &Process) {
        move_into(self.folder_from_outside.parent().expect("a group above"), process);
    }

    fn below_own(scene: &Scene, mount: &Path, controller: &str) -> Self {
        let groups = fs::read_to_string("/proc/self/cgroup").expect("our control groups");
        let own = groups.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|name| name == controller).then_some(path)
        });
        Self::below(scene, mount, own.expect("we are in every hierarchy").trim_end_matches('/'))
    }

    fn below(scene: &Scene, mount: &Path, parent: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let serial = MADE.fetch_add(1, Ordering::Relaxed);
        let name = format!("{parent}/nsprof-test-{}-{serial}", std::process::id());
        let folder = mount.join(name.trim_start_matches('/'));
        Self { folder_from_outside: scene.reach(&folder), folder, name }.created()
    }

    fn created(self) -> Self {
        fs::create_dir(&self.folder_from_outside)
            .unwrap_or_else(|error| panic!("cannot make {}: {error}", self.folder.display()));
        self
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let folder = &self.folder_from_outside;
        if !eventually(|| fs::remove_dir(folder).is_ok() || !folder.exists()) {
            eprintln!("cannot remove {}: it is still in use", self.folder.display());
        }
    }
}

fn move_into(group: &Path, process: &Process) {
    fs::write(group.join("cgroup.procs"), process.outer_pid().to_string())
        .unwrap_or_else(|error| panic!("cannot move a process into {}: {error}", group.display()));
}

fn v2_mount() -> PathBuf {
    find_mount("cgroup2", "rw").expect("this test needs cgroup v2 to be mounted")
}

fn find_mount(filesystem: &str, option: &str) -> Option<PathBuf> {
    fs::read_to_string("/proc/self/mounts").ok()?.lines().find_map(|line| {
        let [_, path, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        (kind == filesystem && options.split(',').any(|name| name == option)).then(|| path.into())
    })
}
