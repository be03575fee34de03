//! Which word of each interpreter's command line is its program.

use super::options::{Syntax, Token, is_among};
use super::{App, base_name, is_dotted_name, python, script};
use crate::model::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Interpreter {
    Python,
    Java,
    Node,
    Ruby,
    Php,
    Shell,
}

const NODE: Syntax = Syntax {
    flags: "ci",
    with_value: "Cr",
    long_flags: "abort-on-* cpu-prof enable-* experimental-* expose* frozen-intrinsics harmony* \
                 heap-prof insecure-http-parser inspect inspect-brk inspect-wait interpreted-* jitless \
                 no-* openssl-legacy-provider pending-deprecation perf-* permission preserve-* prof \
                 throw-deprecation trace-* use-bundled-ca use-openssl-ca use-system-ca watch",
    long_with_value: "conditions cpu-prof-dir cpu-prof-interval cpu-prof-name diagnostic-dir \
                      disable-warning dns-result-order env-file env-file-if-exists \
                      experimental-config-file experimental-default-type experimental-loader \
                      experimental-policy experimental-sea-config experimental-specifier-resolution \
                      icu-data-dir import input-type inspect-port loader max-http-header-size \
                      openssl-config redirect-warnings require snapshot-blob title \
                      trace-event-categories trace-event-file-pattern trace-require-module \
                      unhandled-rejections watch-path",
    ..Syntax::NONE
};
const NODE_SCRIPTS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];
const RUBY: Syntax = Syntax {
    flags: "acdlnpsSUvwy",
    with_value: "CEIrX",
    with_suffix: "0FiKTWx",
    long_flags: "debug* disable-* enable-* jit* mjit* rjit* verbose yjit* zjit*",
    long_with_value: "backtrace-limit disable enable encoding external-encoding internal-encoding",
};
const PHP: Syntax = Syntax {
    flags: "CeHlnqsw",
    with_value: "cdfFStz",
    long_flags: "hide-args no-chdir no-header no-php-ini",
    long_with_value: "define docroot file php-ini process-file server zend-extension",
    ..Syntax::NONE
};
const JAVA_WITH_VALUE: &str = "-cp -classpath -p --add-exports --add-modules --add-opens --add-reads \
                               --class-path --enable-native-access --limit-modules --module-path \
                               --patch-module --source --upgrade-module-path";
const JAVA_LONG_FLAGS: &str = "--disable-@files --dry-run --enable-preview --show-*";

impl Interpreter {
    /// Takes the words that name the interpreter itself.
    pub fn of(executable: &[u8], words: &mut impl Iterator<Item: AsRef<str>>) -> Option<Self> {
        let executable = text::borrowed(executable);
        let executable = executable.trim_end_matches(" (deleted)");
        let first = words.next()?;
        match (base_name(executable), base_name(first.as_ref())) {
            ("busybox", "busybox") => Self::named(words.next()?.as_ref()),
            ("busybox", applet) => Self::named(applet),
            _ => Self::named(executable),
        }
    }

    /// A version may follow the name, as in `python3.13t`.
    pub fn named(path: &str) -> Option<Self> {
        let name = base_name(path).trim_start_matches("platform-");
        let (stem, version) = name.split_at(name.find(char::is_numeric).unwrap_or(name.len()));
        Some(match stem {
            _ if version.contains(' ') => return None,
            "python" | "pypy" => Self::Python,
            "java" => Self::Java,
            "node" | "nodejs" => Self::Node,
            "ruby" => Self::Ruby,
            "php" => Self::Php,
            "sh" | "ash" | "bash" | "dash" | "ksh" | "mksh" | "zsh" => Self::Shell,
            _ => return None,
        })
    }

    pub fn app(self, words: &[&str]) -> App {
        let app = match self {
            Self::Python => python::app(words),
            Self::Java => java(words),
            Self::Node => node(words),
            Self::Ruby => ruby(words),
            Self::Php => php(words),
            Self::Shell => shell(words),
        };
        app.unwrap_or(App::Unknown)
    }
}

fn java(mut words: &[&str]) -> Option<App> {
    let (mut is_jar, mut is_in_doubt) = (false, false);
    let main_of = |module: &str| {
        Some(App::Named(Some(base_name(module)).filter(|it| is_dotted_name(it))?.into()))
    };
    loop {
        match *words.split_off_first()? {
            "-jar" => is_jar = true,
            "-m" | "--module" => return main_of(words.first()?),
            word if word.starts_with("--module=") => return main_of(word.split_once('=')?.1),
            word if is_among(word, JAVA_WITH_VALUE) => _ = words.split_off_first(),
            // A file of arguments may have the main class, and then what follows is the program's.
            word if word.starts_with('@') => is_in_doubt = true,
            word if word.starts_with("--") => {
                is_in_doubt |= !word.contains('=') && !is_among(word, JAVA_LONG_FLAGS);
            }
            word if word.starts_with('-') => {}
            word if is_jar => {
                return (!is_in_doubt || word.ends_with(".jar")).then(|| script(word));
            }
            word if is_in_doubt && !is_class_in_package(word) => return None,
            word if word.ends_with(".java") => return Some(script(word)),
            word => return main_of(&word.replace('/', ".")),
        }
    }
}

fn is_class_in_package(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(package, class)| {
        class.starts_with(char::is_uppercase) && !package.contains(char::is_uppercase)
    })
}

fn node(words: &[&str]) -> Option<App> {
    NODE.read(words).find_map(|token| match token {
        Token::Option("e" | "eval" | "p" | "print" | "run" | "test", _) => Some(App::Unknown),
        Token::Option(..) => None,
        Token::Doubtful(word) if !NODE_SCRIPTS.iter().any(|it| word.ends_with(it)) => {
            Some(App::Unknown)
        }
        Token::Operand(path) | Token::Doubtful(path) => Some(script(path)),
    })
}

fn ruby(words: &[&str]) -> Option<App> {
    let mut tokens = RUBY.read(words);
    let path = loop {
        match tokens.next()? {
            Token::Option("e", _) | Token::Doubtful(_) => return None,
            Token::Option(..) => {}
            Token::Operand(path) => break path,
        }
    };
    // Bundler loads a Ruby program into its own process. Any other command is a line for a shell.
    Some(match tokens.rest {
        ["exec", command, ..] if base_name(path) == "bundle" && is_plain(command) => {
            script(command)
        }
        _ => script(path),
    })
}

fn is_plain(command: &str) -> bool {
    !command.starts_with('-') && !command.contains([' ', '='])
}

fn php(words: &[&str]) -> Option<App> {
    PHP.read(words).find_map(|token| match token {
        Token::Option("f" | "file" | "F" | "process-file", path) | Token::Operand(path) => {
            Some(script(path))
        }
        // After `--` the script is the standard input.
        Token::Option(name, _) if is_among(name, "-- r B R E run process-*") => Some(App::Unknown),
        Token::Option(..) => None,
        Token::Doubtful(_) => Some(App::Unknown),
    })
}

/// Each `o` among a word's letters takes one more word.
fn shell(mut words: &[&str]) -> Option<App> {
    loop {
        match *words.split_off_first()? {
            "-" | "--" => return Some(script(words.first()?)),
            "--rcfile" | "--init-file" | "--emulate" => _ = words.split_off_first(),
            word if word.starts_with("--") => {}
            word if !word.starts_with(['-', '+']) => return Some(script(word)),
            letters if letters.contains(['c', 's']) => return None,
            letters => words = words.get(letters.matches(['o', 'O']).count()..)?,
        }
    }
}
