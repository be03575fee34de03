//! Reads the options that come before a program's first operand, as `getopt_long` would.

/// Names of long options are separated by spaces, and one that ends in `*` stands for many.
pub struct Syntax {
    pub flags: &'static str,
    /// Letters whose value is the rest of their word, or else the next word.
    pub with_value: &'static str,
    /// Letters whose value, if any, is the rest of their word.
    pub with_suffix: &'static str,
    /// Takes the letters that are left of a word, and drops a first option that has a value of a
    /// fixed form, after which more options may follow.
    pub skip_inline: fn(&str) -> Option<&str>,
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
    /// Whether the next word may be a value.
    is_in_doubt: bool,
    /// After a letter that we do not know, the rest of its word may have been any options.
    is_lost: bool,
    has_ended: bool,
}

impl Syntax {
    pub const NONE: Self = Self {
        flags: "",
        with_value: "",
        with_suffix: "",
        skip_inline: |_| None,
        long_flags: "",
        long_with_value: "",
    };

    pub fn read<'a>(&'static self, words: &'a [&'a str]) -> Tokens<'a> {
        Tokens { syntax: self, rest: words, is_in_doubt: false, is_lost: false, has_ended: false }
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
        let Syntax { flags, with_value, with_suffix, skip_inline, .. } = self.syntax;
        let skip_flags = |letters: &'a str| letters.trim_start_matches(|it| flags.contains(it));
        let mut letters = skip_flags(letters);
        while let Some(rest) = skip_inline(letters) {
            letters = skip_flags(rest);
        }
        let (name, value) = letters.split_at(letters.chars().next().map_or(0, char::len_utf8));
        if name.is_empty() || with_suffix.contains(name) {
            return Some(Token::Option(name, value));
        }
        if !with_value.contains(name) {
            self.is_in_doubt = true;
            self.is_lost |= !value.is_empty();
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
            (Some(""), _) if !self.has_ended => {
                self.has_ended = true;
                Some(Token::Option("--", ""))
            }
            (Some(option), _) if !self.has_ended => self.long(option),
            (None, Some(letters)) if !self.has_ended && !letters.is_empty() => self.short(letters),
            _ if is_in_doubt || self.is_lost => Some(Token::Doubtful(word)),
            _ => Some(Token::Operand(word)),
        }
    }
}
