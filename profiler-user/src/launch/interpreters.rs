//! Which word of each interpreter's command line is its program.

use super::options::{Syntax, Token, is_among};
use super::shell::Shell;
use super::{App, base_name, is_dotted_name, python, script};
use crate::model::text;

#[derive(Clone, Copy, PartialEq)]
pub enum Interpreter {
    Python,
    Java,
    Node,
    Ruby,
    Php,
    Shell(Shell),
}

/// A name that stands for many is of options that never take the next word.
const NODE: Syntax = Syntax {
    flags: "ci",
    with_value: "Cr",
    long_flags: "abort-on-* allow-addons allow-child-process allow-wasi allow-worker check cpu-prof \
                 enable-* experimental-detect-module experimental-fetch \
                 experimental-import-meta-resolve experimental-json-modules experimental-modules \
                 experimental-permission experimental-require-module experimental-sqlite \
                 experimental-strip-types experimental-transform-types experimental-vm-modules \
                 experimental-wasm-modules experimental-websocket experimental-worker expose* \
                 force-* frozen-intrinsics harmony* heap-prof insecure-http-parser inspect \
                 inspect-brk inspect-wait interpreted-* jitless no-* openssl-legacy-provider \
                 pending-deprecation perf-* permission preserve-* prof report-compact report-on-* \
                 report-uncaught-exception throw-deprecation tls-max-* tls-min-* trace-deopt \
                 trace-deprecation trace-events-enabled trace-exit trace-gc trace-opt trace-sigint \
                 trace-sync-io trace-tls trace-uncaught trace-warnings use-bundled-ca \
                 use-openssl-ca use-system-ca watch watch-preserve-output zero-fill-buffers",
    long_with_value: "allow-fs-read allow-fs-write build-snapshot-config conditions cpu-prof-dir \
                      cpu-prof-interval cpu-prof-name debug-port diagnostic-dir disable-proto \
                      disable-warning dns-result-order env-file env-file-if-exists \
                      experimental-config-file \
                      experimental-default-type experimental-loader experimental-policy \
                      experimental-sea-config heap-prof-dir \
                      heap-prof-interval heap-prof-name heapsnapshot-near-heap-limit \
                      heapsnapshot-signal icu-data-dir import input-type inspect-port \
                      inspect-publish-uid loader max-http-header-size \
                      network-family-autoselection-attempt-timeout openssl-config policy-integrity \
                      redirect-warnings report-dir report-directory report-filename report-signal \
                      require secure-heap secure-heap-min security-revert security-reverts \
                      snapshot-blob test-concurrency test-name-pattern test-reporter \
                      test-reporter-destination test-shard test-timeout title tls-cipher-list \
                      tls-keylog trace-event-categories trace-event-file-pattern \
                      trace-require-module unhandled-rejections use-largepages v8-pool-size \
                      watch-path",
    ..Syntax::NONE
};
const NODE_SCRIPTS: [&str; 6] = [".js", ".mjs", ".cjs", ".ts", ".mts", ".cts"];
const RUBY: Syntax = Syntax {
    flags: "acdlnpsSUvwy",
    with_value: "CEIrX",
    with_suffix: "Fix",
    skip_inline: skip_ruby_inline,
    long_flags: "debug* disable-* enable-* jit* mjit* rjit* verbose yjit* zjit*",
    long_with_value: "backtrace-limit crash-report disable dump enable encoding external-encoding \
                      internal-encoding parser",
};
const PHP: Syntax = Syntax {
    flags: "CeHlnqsw",
    with_value: "cdfFStz",
    long_flags: "hide-args no-chdir no-header no-php-ini",
    long_with_value: "define docroot file php-ini process-file server zend-extension",
    ..Syntax::NONE
};
const JAVA_WITH_VALUE: &str = "-cp -classpath -d -p --add-exports --add-modules --add-opens \
                               --add-reads --class-path --describe-module --enable-native-access \
                               --limit-modules --module-path --patch-module --upgrade-module-path";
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
            "sh" | "ash" | "bash" | "dash" => Self::Shell(Shell::Bourne),
            "ksh" | "mksh" => Self::Shell(Shell::Korn),
            "zsh" => Self::Shell(Shell::Z),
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
            Self::Shell(shell) => shell.app(words),
        };
        app.unwrap_or(App::Unknown)
    }
}

fn java(mut words: &[&str]) -> Option<App> {
    let (mut is_jar, mut is_source, mut is_in_doubt) = (false, false, false);
    let main = loop {
        match *words.split_off_first()? {
            "-jar" => is_jar = true,
            "-m" | "--module" => break base_name(words.first()?).to_owned(),
            word if word.starts_with("--module=") => {
                break base_name(word.split_once('=')?.1).to_owned();
            }
            word if is_among(word, JAVA_WITH_VALUE) => _ = words.split_off_first(),
            "--source" => is_source = words.split_off_first().is_some(),
            // A `#!` line gives it with its value as one word.
            word if word.starts_with("--source ") || word.starts_with("--source=") => {
                is_source = true;
            }
            // A file of arguments may have the main class, and then what follows is the program's.
            word if word.starts_with('@') => is_in_doubt = true,
            word if word.starts_with("--") => {
                is_in_doubt |= !word.contains('=') && !is_among(word, JAVA_LONG_FLAGS);
            }
            word if word.starts_with('-') => {}
            word if is_jar => {
                return (!is_in_doubt || word.ends_with(".jar")).then(|| script(word));
            }
            word if is_source || word.ends_with(".java") => {
                return (!is_in_doubt).then(|| script(word));
            }
            word => break word.replace('/', "."),
        }
    };
    let is_sure = !is_in_doubt || is_class_in_package(&main);
    (is_sure && is_dotted_name(&main)).then_some(App::Named(main))
}

/// As in `com.shop.Main`.
fn is_class_in_package(word: &str) -> bool {
    word.rsplit_once('.').is_some_and(|(package, class)| {
        class.starts_with(char::is_uppercase)
            && package.contains('.')
            && !package.contains(char::is_uppercase)
    })
}

/// V8 has hundreds of options, and none takes the next word. So a word after an unknown option is
/// the script if it looks like one, and no later word does.
fn node(words: &[&str]) -> Option<App> {
    let is_script = |word: &&str| NODE_SCRIPTS.iter().any(|it| word.ends_with(it));
    let mut tokens = NODE.read(words);
    loop {
        match tokens.next()? {
            Token::Option("e" | "eval" | "p" | "print" | "run" | "test", _) => return None,
            Token::Option(..) => {}
            Token::Operand(path) => return Some(script(path)),
            Token::Doubtful(word) => {
                let is_other =
                    |it: &&str| is_script(it) || is_among(it, "-e -p -pe --eval* --print*");
                return (is_script(&word) && !tokens.rest.iter().any(is_other))
                    .then(|| script(word));
            }
        }
    }
}

/// `-0777`, `-W0`, `-T1` and `-Ku` leave the rest of their word to other options, and `-W:NAME` none.
fn skip_ruby_inline(letters: &str) -> Option<&str> {
    let mut rest = letters.chars();
    match rest.next()? {
        'W' if rest.as_str().starts_with(':') => Some(""),
        '0' | 'T' | 'W' => Some(rest.as_str().trim_start_matches(|it: char| it.is_digit(8))),
        'K' => Some(rest.next().map_or("", |_| rest.as_str())),
        _ => None,
    }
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
        ["exec", command, ..]
            if is_among(base_name(path), "bundle bundle2.* bundle3.* bundler")
                && is_plain(command) =>
        {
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
