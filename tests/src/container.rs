//! Real containers: runc, on an overlay root.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::{Burn, Cmd, Output, Scene, eventually};

/// The host's user that is root in a user namespace.
const FIRST_MAPPED_ID: u32 = 100_000;
/// The overlay is mounted where only runc sees it, so that the profiler has no path to it.
const MOUNT_AND_RUN: &str = r#"cd "$0" &&
    mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay rootfs &&
    exec runc --root state run --no-new-keyring --pid-file pid "$1""#;

/// It has its own PID, mount, IPC, UTS and network namespaces, `/proc`, `/dev` and `/tmp`.
pub struct Container {
    id: String,
    bundle: PathBuf,
    /// The OCI runtime configuration, for what no method sets.
    pub config: Value,
}

impl Container {
    /// With an empty image.
    pub fn new(scene: &Scene) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let serial = MADE.fetch_add(1, Ordering::Relaxed);
        let id = format!("nsprof-runc-{}-{serial}", std::process::id());
        let bundle = scene.path(&id);
        for folder in ["image/proc", "image/dev", "image/tmp", "upper", "work", "rootfs"] {
            fs::create_dir_all(bundle.join(folder)).expect("the scene's folder is ours");
        }
        let namespaces =
            ["pid", "mount", "ipc", "uts", "network"].map(|kind| json!({"type": kind}));
        let config = json!({
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {"cwd": "/", "user": {"uid": 0, "gid": 0}, "env": ["PATH=/usr/bin:/bin"]},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
            ],
            "linux": {"namespaces": namespaces},
        });
        Self { id, bundle, config }
    }

    /// Where the test puts what the container will see at `path`. Its folder is made.
    pub fn in_image(&self, path: &str) -> PathBuf {
        let place = self.bundle.join("image").join(path.trim_start_matches('/'));
        fs::create_dir_all(place.parent().expect("a folder")).expect("the image is ours");
        place
    }

    /// With a copy of `source` in the image.
    pub fn with_file(self, source: impl AsRef<Path>, path: &str) -> Self {
        let copy = self.in_image(path);
        fs::copy(source, &copy).expect("a file for the image");
        fs::set_permissions(copy, fs::Permissions::from_mode(0o755)).expect("the copy is ours");
        self
    }

    /// With a file or folder of the host's, read-only.
    pub fn with_mount(mut self, source: impl AsRef<Path>, path: &str) -> Self {
        let (source, place) = (source.as_ref(), self.in_image(path));
        let made = if source.is_dir() { fs::create_dir_all(place) } else { fs::write(place, "") };
        made.expect("a mount point");
        let mount = json!({"destination": path, "source": source, "options": ["rbind", "ro"]});
        push(&mut self.config["mounts"], mount);
        self
    }

    /// With the host's programs and libraries.
    pub fn with_host_system(self) -> Self {
        let folders = ["/usr", "/bin", "/lib", "/lib64", "/etc"].into_iter();
        let present = folders.filter(|folder| Path::new(folder).exists());
        present.fold(self, |container, folder| container.with_mount(folder, folder))
    }

    /// In a user namespace, whose root is nobody special on the host.
    pub fn with_user_namespace(mut self) -> Self {
        let ids = json!([{"containerID": 0, "hostID": FIRST_MAPPED_ID, "size": 65536}]);
        let linux = &mut self.config["linux"];
        push(&mut linux["namespaces"], json!({"type": "user"}));
        linux["uidMappings"] = ids.clone();
        linux["gidMappings"] = ids;
        self
    }

    /// The command that runs `inner` as the container's PID 1, with the caller's stdin and stdout.
    pub fn running(&self, inner: Cmd) -> Cmd {
        let inner = inner.to_command();
        let words = [inner.get_program()].into_iter().chain(inner.get_args());
        let mut config = self.config.clone();
        config["process"]["args"] = words.map(|word| word.to_string_lossy()).collect();
        fs::write(self.bundle.join("config.json"), config.to_string()).expect("the bundle is ours");
        let run = Cmd::shell(MOUNT_AND_RUN).arg(&self.bundle).arg(&self.id);
        Cmd::new("unshare").arg("--mount").then(run)
    }

    /// Of its PID 1, as the scene sees it.
    pub fn pid(&self) -> i64 {
        // runc writes it only after it has let the program run.
        eventually(|| self.bundle.join("pid").exists());
        let pid = fs::read_to_string(self.bundle.join("pid")).expect("runc has started it");
        pid.trim().parse().expect("a PID")
    }

    /// The one burn of its PID 1, which cannot itself know its PID in the scene.
    #[track_caller]
    pub fn burn(&self, output: &Output) -> Burn {
        let burn = output.burn();
        Burn { pid: self.pid(), ..burn }
    }
}

fn push(array: &mut Value, item: Value) {
    array.as_array_mut().expect("an array in the configuration").push(item);
}
