//! The shells' command lines.

use super::options::is_among;
use super::{App, script};

#[derive(Clone, Copy, PartialEq)]
pub enum Shell {
    /// bash, dash and ash: each `o` or `O` among a word's letters takes one more word.
    Bourne,
    /// ksh and mksh. ksh runs an operand that is no file as a command.
    Korn,
    Z,
}

/// bash takes its long options with one dash too.
const BASH_FLAGS: &str = "debug debugger dump-po-strings dump-strings help login noediting noprofile \
                          norc posix pretty-print protected restricted verbose version wordexp";
const BASH_WITH_VALUE: &str = "init-file rcfile";

impl Shell {
    pub fn app(self, mut words: &[&str]) -> Option<App> {
        let path = loop {
            let word = *words.split_off_first()?;
            let long = word.strip_prefix("--").or(word.strip_prefix("+-"));
            let bash_long = long.or(word.strip_prefix('-')).filter(|_| self == Self::Bourne);
            match (long, bash_long) {
                _ if word == "-" || word == "--" => break *words.first()?,
                _ if !word.starts_with(['-', '+']) => break word,
                (_, Some(name)) if is_among(name, BASH_FLAGS) => {}
                (_, Some(name)) if is_among(name, BASH_WITH_VALUE) => _ = words.split_off_first(),
                (Some("emulate"), _) => _ = words.split_off_first(),
                (Some(name), _) if leaves_no_script(name) => return None,
                (Some(_), _) => {}
                (None, _) => self.skip_values(word, &mut words)?,
            }
        };
        (self != Self::Korn || !path.contains(char::is_whitespace)).then(|| script(path))
    }

    /// Gives nothing if the commands come from elsewhere than a script.
    fn skip_values(self, letters: &str, words: &mut &[&str]) -> Option<()> {
        let with_value = match self {
            Self::Bourne => "oO",
            Self::Korn => "oRT",
            Self::Z => "o",
        };
        for (position, letter) in letters.char_indices() {
            if matches!(letter, 'c' | 's') {
                return None;
            }
            if with_value.contains(letter) {
                let attached =
                    letters.get(position + 1..).filter(|it| self != Self::Bourne && !it.is_empty());
                let value = attached.or_else(|| words.split_off_first().copied())?;
                if leaves_no_script(value) {
                    return None;
                }
                if attached.is_some() {
                    break;
                }
            }
        }
        Some(())
    }
}

/// `-s` has a long name, which zsh takes in any case and with any underscores.
fn leaves_no_script(option: &str) -> bool {
    option.replace(['_', '-'], "").to_lowercase().ends_with("stdin")
}
