//! Debian's kernels under QEMU, for whatever would disturb a real machine.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

use crate::{Cmd, Output, Profile, Program, paths};

/// What a guest left behind. It stays in `target/guests`, with the console's log.
pub struct Guest {
    results: PathBuf,
}

impl Guest {
    /// Boots the newest kernel of a series such as `6.1`, and runs a script from `guest/` in it.
    pub fn boot(series: &str, cases: &str, options: &str, workloads: &[Program]) -> Self {
        let nsprof = static_nsprof();
        assert!(nsprof.exists(), "{} is missing: use `cargo xtask test`", nsprof.display());
        let script = |name| Cmd::new(paths::workspace_root().join("tests/guest").join(name));
        let kernel = script("fetch-kernel.sh").arg(series).arg(paths::cache()).run_tool();
        let results = paths::target_dir().join(format!("guests/{series}-{cases}"));
        let boot = script("boot.sh").arg(kernel.trim()).arg(&results).arg(format!("{cases}.sh"));
        let boot =
            boot.arg(options).arg(nsprof).words("setpriv btrfs mkfs.btrfs /usr/bin/python3.11");
        workloads.iter().fold(boot, Cmd::arg).run_tool();
        Self { results }
    }

    /// Of the command that the script ran under this name.
    #[track_caller]
    pub fn output(&self, name: &str) -> Output {
        let read = |extension| {
            let path = self.results.join(format!("{name}.{extension}"));
            fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        };
        let code: i32 = read("status").trim().parse().expect("an exit status");
        Output {
            name: self.results.join(name).display().to_string(),
            status: Some(ExitStatus::from_raw(code << 8)),
            stdout_bytes: read("stdout").into(),
            stderr: read("stderr"),
        }
    }

    /// Of the recording of this name, which must have succeeded.
    #[track_caller]
    pub fn profile(&self, name: &str) -> Profile {
        // The test runner shows this only if the test fails.
        eprintln!("{}", self.output(name).exited_with(0));
        Profile::read(&self.results.join(format!("{name}.pb.gz")))
    }
}

/// The build of nsprof that needs no libraries.
pub fn static_nsprof() -> PathBuf {
    paths::nsprof().with_file_name("nsprof-static")
}
