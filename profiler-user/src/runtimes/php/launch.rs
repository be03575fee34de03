//! Which word of `php`'s command line is its program.

use crate::launch::{App, Syntax, Token, is_among, script};

const PHP: Syntax = Syntax {
    flags: "CeHlnqsw",
    with_value: "cdfFStz",
    long_flags: "hide-args no-chdir no-header no-php-ini",
    long_with_value: "define docroot file php-ini process-file server zend-extension",
    ..Syntax::NONE
};

pub fn app(words: &[&str]) -> Option<App> {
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
