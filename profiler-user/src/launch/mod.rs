//! What a process's command line and environment say about it.
//!
//! Both hold secrets. Only the words that are asked for leave this module, and where it is not sure
//! which word that is, none does.

mod interpreters;
mod options;
mod python;
mod role;
mod service;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use interpreters::Interpreter;
pub use role::role;
pub use service::declared_service;

use crate::model::{limits, text};

/// What an interpreter was asked to run.
#[derive(Debug, PartialEq)]
pub enum App {
    Named(String),
    /// It does some of the work of the program that started it.
    AsParent,
    Unknown,
}

/// For a command line as it was at the exec. `executable` is a path.
pub fn app(executable: &[u8], command_line: &[u8]) -> App {
    let mut words = terminated(command_line).map(text::borrowed);
    let Some(interpreter) = Interpreter::of(executable, &mut words) else {
        return App::Unknown;
    };
    let words: Vec<Cow<str>> = words.collect();
    match interpreter.app(&words.iter().map(AsRef::as_ref).collect::<Vec<_>>()) {
        App::Named(name) if name.len() > limits::APP_BYTES => App::Unknown,
        app => app,
    }
}

/// For a command line as it is now. Under a new title, its words are scraps of the old ones.
pub fn app_of_running(executable: &[u8], command_line: &[u8]) -> App {
    let title = text::borrowed(text::until_nul(command_line));
    let own = Interpreter::of(executable, &mut [&title].into_iter());
    if own.is_some() && own == Interpreter::named(&title) {
        return app(executable, command_line);
    }
    let in_title = python::app_in_title(&title).filter(|app| app.len() <= limits::APP_BYTES);
    in_title.map_or(App::AsParent, |app| App::Named(app.to_owned()))
}

/// The last word may have been cut short, and then has no NUL.
fn terminated(words: &[u8]) -> impl Iterator<Item = &[u8]> {
    words.split_inclusive(|&byte| byte == 0).filter_map(|word| word.strip_suffix(&[0]))
}

fn base_name(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// A script goes by its base name, unless it came through a descriptor.
fn script(path: &str) -> App {
    let is_piped = ["/dev/stdin", "/dev/fd/", "/proc/"].iter().any(|it| path.starts_with(it));
    match base_name(path) {
        name if is_piped || ["", "-", ".", ".."].contains(&name) => App::Unknown,
        name => App::Named(name.to_owned()),
    }
}

/// As in `shop.web`, or `com.shop.Main`.
fn is_dotted_name(word: &str) -> bool {
    word.split('.').all(|part| {
        part.starts_with(|first: char| !first.is_numeric())
            && part.chars().all(|it| it.is_alphanumeric() || "_$-".contains(it))
    })
}

#[cfg(any(test, feature = "fuzzing"))]
pub fn read_any_launch(bytes: &[u8]) {
    let executable = text::until_nul(bytes);
    _ = (app(executable, bytes), app_of_running(executable, bytes));
    _ = (role(executable), declared_service(bytes));
}
