//! What a process's command line and environment say about it.
//!
//! Both hold secrets. Only the words that are asked for leave this module, and where it is not sure
//! which word that is, none does.

mod interpreters;
mod name;
mod options;
mod role;
mod service;
mod shell;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use interpreters::Launcher;
pub use name::{OWN_NAME, running_as, script_name, started_as};
pub use options::{Syntax, Token, is_among};
pub use role::{is_in_transaction, role};
pub use service::declared_service;

use crate::model::{Program, limits, text};

/// What an interpreter was asked to run.
#[derive(Debug, PartialEq)]
pub enum App {
    /// A module, a class or a server's application.
    Named(String),
    /// By its path, as it was given.
    Script(String),
    /// It does some of the work of the program that started it.
    AsParent,
    Unknown,
}

impl App {
    /// The value of the label.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Named(name) => Some(name),
            Self::Script(path) => Some(base_name(path)),
            Self::AsParent | Self::Unknown => None,
        }
    }

    pub fn program(&self) -> Option<Program> {
        let app = self.name()?.to_owned();
        let name = if let Self::Script(path) = self { script_name(path) } else { app.clone() };
        Some(Program { app, name })
    }

    /// The path of a script that only its working folder tells from others.
    pub fn relative_script(&self) -> Option<&str> {
        let Self::Script(path) = self else { return None };
        name::needs_working_folder(path).then_some(path)
    }
}

/// For a command line as it was at the exec. `executable` is a path.
pub fn app(runtimes: &[Launcher], executable: &[u8], command_line: &[u8]) -> App {
    let mut words = terminated(command_line).map(text::borrowed);
    let Some(interpreter) = Launcher::of(runtimes, executable, &mut words) else {
        return App::Unknown;
    };
    let words: Vec<Cow<str>> = words.collect();
    match (interpreter.app)(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>())
        .unwrap_or(App::Unknown)
    {
        app if app.name().is_some_and(|name| name.len() > limits::APP_BYTES) => App::Unknown,
        app => app,
    }
}

/// For a command line as it is now. Under a new title, its words are scraps of the old ones.
pub fn app_of_running(runtimes: &[Launcher], executable: &[u8], command_line: &[u8]) -> App {
    let title = text::borrowed(text::until_nul(command_line));
    let own = Launcher::of(runtimes, executable, &mut [&title].into_iter());
    if own.zip(Launcher::named(runtimes, &title)).is_some_and(|(own, it)| own.may_be_started_as(it))
    {
        return app(runtimes, executable, command_line);
    }
    let in_title = runtimes.iter().find_map(|it| (it.app_in_title)(&title));
    let in_title = in_title.filter(|app| app.len() <= limits::APP_BYTES);
    in_title.map_or(App::AsParent, |app| App::Named(app.to_owned()))
}

/// The last word may have been cut short, and then has no NUL.
fn terminated(words: &[u8]) -> impl Iterator<Item = &[u8]> {
    words.split_inclusive(|&byte| byte == 0).filter_map(|word| word.strip_suffix(&[0]))
}

pub fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// One that came through a descriptor has no name. Text that reads like a program is no path, even
/// where an interpreter's options say that it is.
pub fn script(path: &str) -> App {
    let is_text = path.contains(['\n', ';', '\'', '"', '`', '$', '{', '|', '<', '>']);
    let is_nameless = is_descriptor(path) || ["", "-", ".", ".."].contains(&base_name(path));
    if is_text || is_nameless { App::Unknown } else { App::Script(path.to_owned()) }
}

fn is_descriptor(path: &str) -> bool {
    ["/dev/stdin", "/dev/fd/", "/proc/"].iter().any(|it| path.starts_with(it))
}

/// As in `shop.web`, or `com.shop.Main`.
pub fn is_dotted_name(word: &str) -> bool {
    word.split('.').all(|part| {
        part.starts_with(|first: char| !first.is_numeric())
            && part.chars().all(|it| it.is_alphanumeric() || "_$-".contains(it))
    })
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_launch(bytes: &[u8]) {
    let (runtimes, executable) = (crate::runtimes::LAUNCHERS, text::until_nul(bytes));
    _ = (app(runtimes, executable, bytes), app_of_running(runtimes, executable, bytes));
    _ = (role(executable), declared_service(bytes), running_as(bytes, executable));
    _ = app(runtimes, executable, bytes).program();
}
