//! Debian's kernels under QEMU, for whatever would disturb a real machine.

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use crate::{Cmd, Machine, Output, Profile, Program, Window, first_of, oldest_and_newest, paths};

/// One of Debian's kernels.
#[derive(Clone, Copy)]
pub struct Kernel {
    suite: &'static str,
    /// As `uname -r` begins, or `newest`.
    pub release: &'static str,
    pub flavour: &'static str,
}

const fn cloud(suite: &'static str, release: &'static str) -> Kernel {
    Kernel { suite, release, flavour: "cloud-amd64" }
}

impl Kernel {
    /// Finding the newest takes seconds, and every guest of a run should get the same one.
    fn unpacked(self) -> String {
        static KNOWN: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
        let fetch = script("fetch-kernel.sh").arg(self.suite).arg(self.release).arg(self.flavour);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = known.entry(self.to_string());
        folder.or_insert_with(|| fetch.arg(paths::cache()).run_tool()).trim().to_owned()
    }

    pub fn machine(self) -> Machine {
        if self.flavour.contains("arm64") { Machine::Arm64 } else { Machine::X86_64 }
    }
}

/// Chosen for how they differ, above all in how they describe a file on an overlay.
pub const KERNELS: [Kernel; 4] = [
    // The oldest that is supported, with every fallback.
    cloud("bullseye", "5.10.0-32"),
    // Records and `/proc` both give the layer's numbers.
    cloud("bookworm", "6.1.0-50"),
    // Records give the layer's numbers and path, and `/proc` the overlay's.
    cloud("bookworm-backports", "6.12.43+deb12"),
    // Both give the overlay's. This one moves, to show what is coming.
    cloud("sid", "newest"),
];

/// Those of [`KERNELS`] that this run tries.
pub fn kernels() -> Vec<Kernel> {
    oldest_and_newest("Linux", KERNELS)
}

/// Pages of 16 KiB, and under `--all` the usual 4 KiB too, on the oldest kernel and a usual one.
pub fn arm64_kernels() -> Vec<Kernel> {
    let kernels = [
        Kernel { suite: "bookworm-backports", release: "6.12.43+deb12", flavour: "arm64-16k" },
        Kernel { suite: "bookworm", release: "6.1.0-50", flavour: "cloud-arm64" },
        Kernel { suite: "bullseye", release: "5.10.0-32", flavour: "cloud-arm64" },
    ];
    first_of("Linux on arm64", kernels)
}

impl fmt::Display for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}-{}", self.release, self.flavour)
    }
}

fn script(name: &str) -> Cmd {
    Cmd::new(paths::workspace_root().join("tests/guest").join(name))
}

/// What a guest left behind. It stays in `target/guests`, with the console's log.
pub struct Guest {
    pub kernel: Kernel,
    results: PathBuf,
}

impl Guest {
    /// Boots the kernel, and runs a script from `guest/` in it.
    pub fn boot(kernel: Kernel, cases: &str, options: &str, workloads: &[Program]) -> Self {
        let nsprof = Program { name: String::new(), path: kernel.machine().static_nsprof() };
        Self::boot_without_nsprof(kernel, cases, options, &[&[nsprof], workloads].concat())
    }

    pub fn boot_without_nsprof(
        kernel: Kernel,
        cases: &str,
        options: &str,
        workloads: &[Program],
    ) -> Self {
        let machine = kernel.machine();
        let results = paths::target_dir().join(format!("guests/{kernel}-{cases}"));
        let boot = script("boot.sh").arg(machine.name()).arg(machine.root());
        let boot = boot.arg(kernel.unpacked()).arg(&results).arg(format!("{cases}.sh"));
        let tools = "setpriv btrfs mkfs.btrfs python3.11";
        workloads.iter().fold(boot.arg(options).words(tools), Cmd::arg).run_tool();
        Self { kernel, results }
    }

    /// Of the command that the script ran under this name.
    #[track_caller]
    pub fn output(&self, name: &str) -> Output {
        saved_output(&self.results, name)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.results.join(name)
    }

    /// All that an agent left in the folder `store`.
    #[track_caller]
    pub fn stored(&self) -> Profile {
        Window::sum(Window::all_in(&self.results.join("store")))
    }

    /// Of the recording of this name, which must have succeeded.
    #[track_caller]
    pub fn profile(&self, name: &str) -> Profile {
        // The test runner shows this only if the test fails.
        eprintln!("{}", self.output(name).exited_with(0));
        Profile::read(&self.results.join(format!("{name}.pb.gz")))
    }
}

/// Of the command that a guest ran under this name.
#[track_caller]
pub fn saved_output(results: &Path, name: &str) -> Output {
    let read = |extension| {
        let path = results.join(format!("{name}.{extension}"));
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    let code: i32 = read("status").trim().parse().expect("an exit status");
    Output {
        name: results.join(name).display().to_string(),
        status: Some(ExitStatus::from_raw(code << 8)),
        stdout_bytes: read("stdout").into(),
        stderr: read("stderr"),
    }
}

/// The build of nsprof that needs no libraries.
pub fn static_nsprof() -> PathBuf {
    Machine::X86_64.static_nsprof()
}
