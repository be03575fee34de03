//! Builds of Perl. Debian and conda-forge have all but 5.34 and 5.38, and only with threads.

use std::fmt;
use std::path::PathBuf;

use crate::{Cmd, Container, Scene, conda, debian};

pub const INSTALLED: &str = "/usr/bin/perl";

#[derive(Clone, Copy, PartialEq)]
pub enum Build {
    /// A suite and its release. These are stripped, and have the interpreter in the executable.
    Debian(&'static str, &'static str),
    /// These have it in `libperl`.
    Conda(&'static str),
}

impl Build {
    pub const BOOKWORM: Self = Self::Debian("bookworm", "5.36");
    /// The oldest is first, and the newest last.
    pub const OTHERS: [Self; 5] = [
        Self::Debian("bullseye", "5.32"),
        Self::Conda("5.32"),
        Self::Debian("trixie", "5.40"),
        Self::Debian("forky", "5.42"),
        Self::Conda("5.44"),
    ];

    /// A container that has it, and its command there.
    pub fn contained(self, scene: &Scene) -> (Container, Cmd) {
        let root = self.root();
        match self {
            Self::Debian(..) => (debian::container(scene, &root), Cmd::new(INSTALLED)),
            Self::Conda(_) => {
                let container = Container::new(scene).with_host_system();
                (
                    container.with_mount(&root, root.to_str().unwrap()),
                    Cmd::new(root.join("bin/perl")),
                )
            }
        }
    }

    /// The folder with its headers, if they compile here.
    pub fn headers(self) -> Option<PathBuf> {
        let folder = match self {
            Self::Debian(_, release) => format!("usr/lib/x86_64-linux-gnu/perl/{release}/CORE"),
            Self::Conda("5.32") => return None,
            Self::Conda(release) => format!("lib/perl5/{release}/core_perl/CORE"),
        };
        Some(self.root().join(folder))
    }

    pub fn root(self) -> PathBuf {
        match self {
            Self::Debian(suite, _) => debian::root(suite, "perl"),
            Self::Conda(it) => conda::environment(&format!("perl-{it}"), &format!("perl={it}")),
        }
    }
}

impl fmt::Display for Build {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Debian(suite, release) => write!(formatter, "{release} of {suite}"),
            Self::Conda(release) => write!(formatter, "{release} of conda-forge"),
        }
    }
}

/// The interpreter of a Perl such as `5.44`, from conda-forge.
pub fn from_conda(release: &'static str) -> PathBuf {
    Build::Conda(release).root().join("bin/perl")
}
