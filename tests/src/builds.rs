//! More programs from `workloads/`, and the forms in which distributions ship them.

use std::fs;
use std::path::{Path, PathBuf};

use crate::{Burn, C_FLAGS, Cmd, Profile, Program, Scene, paths};

impl Program {
    /// `stunts.c`, burning under this name.
    pub fn stunts(name: &str) -> Self {
        let flags = format!("-pthread -DPREFIX={name}");
        Self::from_c(name, &["stunts.c", "burn.c", "bpf_filter.c"], &flags)
    }

    /// A library for the `load` step of `stunts.c`.
    pub fn library(name: &str) -> Self {
        Self::from_c(name, &["burn.c"], &format!("-shared -fPIC -DPREFIX={name}"))
    }

    /// `inlined.c`, which burns for 300 ms in an inlined function.
    pub fn inlined(name: &str, flags: &str) -> Self {
        Self::from_c(name, &["inlined.c", "burn.c"], &format!("-DPREFIX={name} {flags}"))
    }

    /// `inlined.c`, linked with musl.
    pub fn musl(name: &str, flags: &str) -> Self {
        let flags = format!("{C_FLAGS} -Wl,--build-id -DPREFIX={name} {flags}");
        let sources = ["inlined.c", "burn.c"].map(|file| paths::workload_sources().join(file));
        Self::built_by(name, sources.iter().fold(Cmd::new("musl-gcc").words(&flags), Cmd::arg))
    }

    /// Where its debug file belongs below a debug folder.
    pub fn build_id_path(&self) -> String {
        let id = self.build_id();
        format!(".build-id/{}/{}.debug", &id[..2], &id[2..])
    }
}

/// A program as a distribution ships it.
pub struct Split {
    pub stripped: PathBuf,
    /// In a folder where no profiler looks.
    pub debug: PathBuf,
}

impl Split {
    /// The stripped file has a debug link to `NAME.debug`.
    pub fn of(scene: &Scene, program: &Program) -> Self {
        let script = r#"mkdir -p aside && objcopy --only-keep-debug "$0" "aside/$1.debug" &&
            objcopy --strip-all --add-gnu-debuglink="aside/$1.debug" "$0" "$1""#;
        scene.run(Cmd::shell(script).arg(program).arg(&program.name)).exited_with(0);
        let debug = scene.path(&format!("aside/{}.debug", program.name));
        Self { stripped: scene.path(&program.name), debug }
    }

    pub fn install_debug_file(&self, path: &Path) {
        fs::create_dir_all(path.parent().expect("a folder")).expect("a folder for it");
        fs::copy(&self.debug, path).expect("a copy of the debug file");
    }
}

/// The number of the line in a workload's source that holds `text`.
pub fn line_of(source: &str, text: &str) -> i64 {
    let lines = fs::read_to_string(paths::workload_sources().join(source)).expect("the source");
    let index = lines.lines().position(|line| line.contains(text));
    index.unwrap_or_else(|| panic!("{source} has no {text:?}")) as i64 + 1
}

impl Profile {
    /// A burn of `inlined.c` is named, with its inlined call, files and lines.
    #[track_caller]
    pub fn assert_described(&self, program: &Program, burn: &Burn) {
        self.assert_named(program, burn);
        let inlined = self.of(burn).under(&["work", "count_up"]);
        inlined.assert_at_least(0.9, burn);
        for sample in &inlined.samples {
            let frame = |name| sample.stack.iter().find(|frame| frame.name == name).expect(name);
            let (caller, callee) = (frame("work"), frame("count_up"));
            assert!(callee.is_inlined && callee.file.ends_with("/inlined.c"), "{callee:?}");
            assert_eq!(caller.line, line_of("inlined.c", "count_up();"));
            assert_eq!(frame("main").line, line_of("inlined.c", "OUTER("));
        }
    }

    /// The burn is all there, and no frame in `module` has a name. They are counted under `reason`.
    #[track_caller]
    pub fn assert_unnamed(&self, module: &Path, reason: &str, burn: &Burn) {
        let theirs = self.of(burn);
        let within = theirs
            .filter(|sample| sample.stack.iter().any(|frame| Path::new(&frame.module) == module));
        within.assert_amounts_to(burn);
        for frame in theirs.frames().filter(|frame| Path::new(&frame.module) == module) {
            assert!(frame.name.is_empty() || frame.name.ends_with("@plt"), "{frame:?} in\n{self}");
        }
        let samples = within.count();
        let counted = self.counted(&format!("frames unnamed ({reason})"));
        assert!(counted >= samples * 9 / 10, "too few are counted as {reason} in\n{self}");
    }
}
