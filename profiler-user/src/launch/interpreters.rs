//! Which interpreter a command line starts.

use super::shell::Shell;
use super::{App, base_name};
use crate::model::text;

/// An interpreter's command line.
#[derive(Clone, Copy)]
pub struct Launcher {
    /// The names of its executables, without their versions.
    pub names: &'static [&'static str],
    /// Finds the program among the words after the first. It gives `None` where it is not sure.
    pub app: fn(&[&str]) -> Option<App>,
    /// The same for a process that has given itself a title.
    pub app_in_title: fn(&str) -> Option<&str>,
}

const SHELLS: &[Launcher] = &[
    Launcher::new(&["sh", "ash", "bash", "dash"], |words| Shell::Bourne.app(words)),
    Launcher::new(&["ksh", "mksh"], |words| Shell::Korn.app(words)),
    Launcher::new(&["zsh"], |words| Shell::Z.app(words)),
];

impl Launcher {
    pub const fn new(names: &'static [&'static str], app: fn(&[&str]) -> Option<App>) -> Self {
        Self { names, app, app_in_title: |_| None }
    }

    /// Takes the words that name the interpreter itself.
    pub(super) fn of(
        runtimes: &[Self],
        executable: &[u8],
        words: &mut impl Iterator<Item: AsRef<str>>,
    ) -> Option<Self> {
        let executable = text::borrowed(executable);
        let executable = executable.trim_end_matches(" (deleted)");
        let first = words.next()?;
        match (base_name(executable), base_name(first.as_ref())) {
            ("busybox", "busybox") => Self::named(runtimes, words.next()?.as_ref()),
            ("busybox", applet) => Self::named(runtimes, applet),
            _ => Self::named(runtimes, executable),
        }
    }

    /// A version may follow the name, as in `python3.13t`.
    pub(super) fn named(runtimes: &[Self], path: &str) -> Option<Self> {
        let name = base_name(path);
        let (stem, version) = name.split_at(name.find(char::is_numeric).unwrap_or(name.len()));
        let found = runtimes.iter().chain(SHELLS).find(|it| it.names.contains(&stem));
        found.copied().filter(|_| !version.contains(' '))
    }

    /// Any shell may be started as `sh`.
    pub(super) fn may_be_started_as(self, other: Self) -> bool {
        let is_shell = |it: Self| SHELLS.iter().any(|shell| shell.names == it.names);
        self.names == other.names || (is_shell(self) && is_shell(other))
    }
}
