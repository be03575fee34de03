//! Untrusted bytes as text.

use super::limits;

/// Valid UTF-8 of bounded length.
pub fn from_bytes(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.get(..limits::NAME_BYTES).unwrap_or(bytes)).into_owned()
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)
}

/// Escapes what would move a terminal's cursor, recolour it or reorder its text.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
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
