//! Untrusted bytes as text.

use std::borrow::Cow;

use super::limits;

/// Valid UTF-8 of bounded length.
pub fn from_bytes(bytes: &[u8]) -> String {
    borrowed(bytes).into_owned()
}

/// As [`from_bytes`], without a copy where none is needed.
pub fn borrowed(bytes: &[u8]) -> Cow<'_, str> {
    let bytes = bytes.get(..limits::NAME_BYTES).unwrap_or(bytes);
    String::from_utf8_lossy(bytes)
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Escapes what would move a terminal's cursor, recolour it or reorder its text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    // A string's own escaping leaves accents on their letters, but would escape these too.
    const PLAIN: [char; 3] = ['"', '\'', '\\'];
    for piece in text.split_inclusive(PLAIN) {
        let (escaped, plain) = piece.split_at(piece.trim_end_matches(PLAIN).len());
        shown.extend(escaped.escape_debug());
        shown.push_str(plain);
    }
    shown
}

/// The one that a misspelt word most likely stands for. It is empty if none is known.
pub fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> &'a str {
    let likeness = |known: &str| strsim::jaro_winkler(&word.to_lowercase(), known);
    known.max_by(|one, other| likeness(one).total_cmp(&likeness(other))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Control and direction characters are shown, not obeyed; ordinary text is left alone.
    #[test]
    fn printable_escapes_only_what_a_terminal_would_obey() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}é'\"<b>"), "a\\u{1b}[2J\\n\\u{202e}é'\"<b>");
    }
}
