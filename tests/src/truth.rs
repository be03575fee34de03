//! Workloads that free, move and replace their code, while the thread's name says what truly runs.
//!
//! Code with `eraNNNNN` in its name or its file runs only in a thread of that name.

use std::path::Path;

use crate::java::{classes, java};
use crate::{Cmd, Frame, Profile, Sample, conda, node, paths, perl, php};

const TAG: &str = "era00000";

/// A title, and what installs and gives its workload.
pub type Job = (&'static str, fn() -> Hunt);

/// What `cargo xtask bench truth` hunts in.
pub const JOBS: &[Job] = &[
    ("JDK 17", || Hunt::java(&conda::jdk("17"), "")),
    ("JDK 25", || Hunt::java(&conda::jdk("25"), "")),
    ("Node 20", || Hunt::node(&node::official("20"), "")),
    ("Node 26", || Hunt::node(&node::official("26"), "")),
    ("Python 3.11", || Hunt::python(Path::new("/usr/bin/python3"))),
    ("Ruby 3.1", || Hunt::ruby(&conda::ruby("3.1"))),
    ("Ruby 4.0", || Hunt::ruby(&conda::ruby("4.0"))),
    ("PHP 8.5", || Hunt::php(&php::conda_prefix("8.5").join("bin/php"))),
    ("Perl 5.32", || Hunt::perl(&perl::from_conda("5.32"))),
    ("Perl 5.44", || Hunt::perl(&perl::from_conda("5.44"))),
];

/// A workload, before its seed, its length and its hazards.
#[derive(Clone)]
pub struct Hunt {
    program: Cmd,
    /// The mapping of its runtime's frames.
    module: &'static str,
    hazards: &'static str,
}

/// The samples of the threads that ran an era.
pub struct Verdict {
    pub all: Profile,
    /// These have another era's code.
    pub wrong: Profile,
    /// These have their own, and a name for each of the runtime's frames.
    pub named: Profile,
}

impl Hunt {
    /// The code cache is so small that it is always being flushed.
    pub fn java(home: &Path, flags: &str) -> Self {
        let flags = format!(
            "-XX:ReservedCodeCacheSize=4m -Xmx64m -XX:CompileCommand=quiet {flags} \
             -XX:CompileCommand=exclude,Era*::slow -XX:CompileCommand=dontinline,Era*::p*"
        );
        let agent = format!("-javaagent:{}", classes().path.display());
        let program = java(home, &flags).arg(agent).arg("Truth");
        Self { program, module: "[jvm]", hazards: "redefine unload" }
    }

    pub fn node(node: &Path, flags: &str) -> Self {
        let node = Cmd::new(node).words("--expose-gc --stress-compaction").words(flags);
        Self::script(node, "node/truth.js", "[v8]", "scripts contexts workers")
    }

    pub fn python(python: &Path) -> Self {
        Self::script(Cmd::new(python), "python/truth.py", "[python]", "free threads redefine")
    }

    pub fn ruby(ruby: &Path) -> Self {
        Self::script(Cmd::new(ruby), "ruby/truth.rb", "[ruby]", "free threads fibers copy compact")
    }

    pub fn php(php: &Path) -> Self {
        Self::script(Cmd::new(php).arg("-n"), "php/truth.php", "[php]", "free fibers classes")
    }

    pub fn perl(perl: &Path) -> Self {
        let hazards = "redefine undef globs stashes growth evals threads";
        Self::script(Cmd::new(perl), "perl/truth.pl", "[perl]", hazards)
    }

    fn script(runtime: Cmd, source: &str, module: &'static str, hazards: &'static str) -> Self {
        Self { program: runtime.arg(paths::workload_sources().join(source)), module, hazards }
    }

    /// With these hazards in place of all. One hazard can hide another.
    pub fn only(self, hazards: &'static str) -> Self {
        Self { hazards, ..self }
    }

    pub fn command(&self, seed: u32, seconds: u32) -> Cmd {
        self.program.clone().words(&format!("{seed} {seconds} {}", self.hazards))
    }

    pub fn judge(&self, profile: &Profile) -> Verdict {
        let all = profile.filter(|sample| era_in(sample.label("thread")).is_some());
        let has_era = |sample: &Sample, is_own: bool| {
            let own = era_in(sample.label("thread"));
            sample.stack.iter().flat_map(eras_of).any(|era| (Some(era) == own) == is_own)
        };
        let is_unnamed = |frame: &Frame| frame.module == self.module && frame.name.is_empty();
        Verdict {
            wrong: all.filter(|sample| has_era(sample, false)),
            named: all.filter(|it| has_era(it, true) && !it.stack.iter().any(is_unnamed)),
            all,
        }
    }
}

impl Verdict {
    pub fn named_share(&self) -> f64 {
        self.named.count() as f64 / self.all.count() as f64
    }
}

/// Its class, its own name and its file can each be another's.
fn eras_of(frame: &Frame) -> impl Iterator<Item = u32> {
    frame.name.split(['.', '#', ':']).chain([frame.file.as_str()]).filter_map(era_in)
}

fn era_in(text: &str) -> Option<u32> {
    text.as_bytes().windows(TAG.len()).find_map(|word| {
        let (start, digits) = word.split_at("era".len());
        start.eq_ignore_ascii_case(b"era").then(|| str::from_utf8(digits).ok()?.parse().ok())?
    })
}
