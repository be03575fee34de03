//! Reads the options that come before a program's first operand, as `getopt_long` would.

/// Names of long options are separated by spaces, and one that ends in `*` stands for many.
pub struct Syntax {
    pub flags: &'static str,
    /// Letters whose value is the rest of their word, or else the next word.
    pub with_value: &'static str,
    /// Letters whose value, if any, is the rest of their word.
    pub with_suffix: &'static str,
    pub long_flags: &'static str,
    pub long_with_value: &'static str,
}

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    /// Without dashes, and with its value or else nothing. Letters that are flags are left out.
    Option(&'a str, &'a str),
    Operand(&'a str),
    /// It follows an option that we do not know, and may be that one's value.
    Doubtful(&'a str),
}

pub struct Tokens<'a> {
    syntax: &'static Syntax,
    pub rest: &'a [&'a str],
    is_in_doubt: bool,
}

impl Syntax {
    pub const NONE: Self =
        Self { flags: "", with_value: "", with_suffix: "", long_flags: "", long_with_value: "" };

    pub fn read<'a>(&'static self, words: &'a [&'a str]) -> Tokens<'a> {
        Tokens { syntax: self, rest: words, is_in_doubt: false }
    }
}

pub fn is_among(name: &str, names: &str) -> bool {
    let fits =
        |known: &str| known.strip_suffix('*').map_or(known == name, |it| name.starts_with(it));
    names.split_whitespace().any(fits)
}

impl<'a> Tokens<'a> {
    fn word(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().copied()
    }

    fn long(&mut self, option: &'a str) -> Option<Token<'a>> {
        Some(match option.split_once('=') {
            Some((name, value)) => Token::Option(name, value),
            None if is_among(option, self.syntax.long_with_value) => {
                Token::Option(option, self.word()?)
            }
            None => {
                self.is_in_doubt = !is_among(option, self.syntax.long_flags);
                Token::Option(option, "")
            }
        })
    }

    fn short(&mut self, letters: &'a str) -> Option<Token<'a>> {
        let Syntax { flags, with_value, with_suffix, .. } = self.syntax;
        let letters = letters.trim_start_matches(|letter| flags.contains(letter));
        let (name, value) = letters.split_at(letters.chars().next().map_or(0, char::len_utf8));
        if name.is_empty() || with_suffix.contains(name) {
            return Some(Token::Option(name, value));
        }
        if !with_value.contains(name) {
            self.is_in_doubt = true;
            return Some(Token::Option(name, value));
        }
        Some(Token::Option(name, if value.is_empty() { self.word()? } else { value }))
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let (word, is_in_doubt) = (self.word()?, std::mem::take(&mut self.is_in_doubt));
        match (word.strip_prefix("--"), word.strip_prefix('-')) {
            (Some(""), _) => Some(Token::Option("--", "")),
            (Some(option), _) => self.long(option),
            (None, Some(letters)) if !letters.is_empty() => self.short(letters),
            _ if is_in_doubt => Some(Token::Doubtful(word)),
            _ => Some(Token::Operand(word)),
        }
    }
}
