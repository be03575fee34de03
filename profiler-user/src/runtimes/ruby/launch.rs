//! Which word of `ruby`'s command line is its program.

use crate::launch::{App, Syntax, Token, base_name, is_among, script};

const RUBY: Syntax = Syntax {
    flags: "acdlnpsSUvwy",
    with_value: "CEIrX",
    with_suffix: "Fix",
    skip_inline: skip_ruby_inline,
    long_flags: "debug* disable-* enable-* jit* mjit* rjit* verbose yjit* zjit*",
    long_with_value: "backtrace-limit crash-report disable dump enable encoding external-encoding \
                      internal-encoding parser",
};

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

pub fn app(words: &[&str]) -> Option<App> {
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
