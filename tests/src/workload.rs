//! Building the programs in `workloads/`.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;

use crate::{Cmd, Machine, paths};

/// For C and C++ alike. Without sibling calls, every function in the source has a frame.
pub const C_FLAGS: &str =
    "-O2 -g -Wall -Wextra -D_GNU_SOURCE -fno-omit-frame-pointer -fno-optimize-sibling-calls";

/// How to build `spin.c`, the scriptable workload.
pub struct Spin {
    name: String,
    flags: String,
}

impl Spin {
    /// Its file is `NAME`, and it burns in `NAME_outer`, `NAME_middle` and `NAME_hot`.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), flags: format!("-pthread -DPREFIX={name}") }
    }

    /// With more flags for the compiler and linker.
    pub fn flags(self, flags: &str) -> Self {
        Self { flags: format!("{} {flags}", self.flags), ..self }
    }

    pub fn build(self) -> Program {
        Program::from_c(&self.name, &["spin.c", "burn.c", "filesystem.c", "text.c"], &self.flags)
    }
}

#[derive(Clone)]
pub struct Program {
    pub name: String,
    pub path: PathBuf,
}

impl Program {
    /// Builds C and C++ files from `workloads/`.
    pub fn from_c(name: &str, sources: &[&str], flags: &str) -> Self {
        let compiler =
            Cmd::new(Machine::tool("gcc")).words(C_FLAGS).arg("-Wl,--build-id").words(flags);
        let sources = sources.iter().map(|source| paths::workload_sources().join(source));
        Self::built_by(name, sources.fold(compiler, Cmd::arg))
    }

    /// Runs `COMPILER -o PATH`, unless the same command has already built the same sources.
    pub fn built_by(name: &str, compiler: Cmd) -> Self {
        let folder = paths::built_workloads().join(fingerprint(&compiler));
        let path = folder.join(name);
        if !path.exists() {
            let unfinished = folder.join(format!("unfinished-{}", std::process::id()));
            Cmd::new("mkdir").arg("-p").arg(&folder).run_tool();
            compiler.arg("-o").arg(&unfinished).run_tool();
            // Another test may have built it meanwhile, and be running that file.
            match renameat_with(CWD, &unfinished, CWD, &path, RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => fs::remove_file(unfinished).expect("the file is ours"),
                outcome => outcome.expect("the compiler wrote its output"),
            }
        }
        // As the kernel will report it.
        Self { name: name.to_owned(), path: path.canonicalize().expect("the program exists") }
    }

    /// Its command line; `workloads/spin.c` lists the steps that it knows.
    pub fn steps(&self, steps: &str) -> Cmd {
        Cmd::new(&self.path).words(steps)
    }

    /// The frames of a burn, outermost first.
    pub fn burn_frames(&self) -> [String; 3] {
        ["outer", "middle", "hot"].map(|function| format!("{}_{function}", self.name))
    }
}

impl AsRef<std::ffi::OsStr> for Program {
    fn as_ref(&self) -> &std::ffi::OsStr {
        self.path.as_os_str()
    }
}

fn fingerprint(compiler: &Cmd) -> String {
    let mut hasher = DefaultHasher::new();
    compiler.to_string().hash(&mut hasher);
    hash_tree(&paths::workload_sources(), &mut hasher);
    format!("{:016x}", hasher.finish())
}

fn hash_tree(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = fs::read_dir(path) else {
        return fs::read(path).expect("a workload's source").hash(hasher);
    };
    let mut children: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    children.sort();
    children.iter().for_each(|child| hash_tree(child, hasher));
}
