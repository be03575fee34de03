//! Which word of `perl`'s command line is its program.

use crate::launch::{App, Syntax, Token, script};

const PERL: Syntax = Syntax {
    flags: "acfgnpsStTuUwWX",
    with_value: "eEI",
    with_suffix: "CDFimMVx",
    skip_inline,
    ..Syntax::NONE
};

/// `-0777`, `-l12` and `-d` leave the rest of their word to other options, and `-d:NAME` none.
fn skip_inline(letters: &str) -> Option<&str> {
    let (first, rest) = letters.split_at_checked(1)?;
    match first {
        "0" if rest.starts_with(['x', 'X']) => Some(""),
        "0" | "l" => Some(rest.trim_start_matches(|it: char| it.is_digit(8))),
        "d" if rest.trim_start_matches('t').starts_with([':', '=']) => Some(""),
        "d" => Some(rest),
        _ => None,
    }
}

pub fn app(words: &[&str]) -> Option<App> {
    PERL.read(words).find_map(|token| match token {
        Token::Option("e" | "E", _) | Token::Doubtful(_) => Some(App::Unknown),
        // A `#!` line gives all its options as one word, and `-i` or `-F` ends at a space.
        Token::Option(_, value) if value.contains(" -e") || value.contains(" -E") => {
            Some(App::Unknown)
        }
        Token::Option(..) => None,
        Token::Operand(path) => Some(script(path)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_script_follows_the_options() {
        for (line, expected) in [
            ("shop.pl SECRET", Some("shop.pl")),
            ("-wT -I lib -Ilib -Mstrict -MPOSIX=floor -- shop.pl -e", Some("shop.pl")),
            ("-0777 -l012n -i.bak -F: -CSD -d:Trace -x shop.pl", Some("shop.pl")),
            ("-lane SECRET notes.txt", None),
            ("-0777pe SECRET notes.txt", None),
            ("-de 1 notes.txt", None),
            ("-E SECRET notes.txt", None),
            ("-Z SECRET", None),
            ("- SECRET", None),
        ] {
            let app = app(&line.split(' ').collect::<Vec<_>>());
            assert_eq!(app.as_ref().and_then(App::name), expected, "{line}");
        }
    }
}
