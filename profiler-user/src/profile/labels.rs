//! A sample's labels, and `--where` conditions on them.

use std::borrow::Cow;
use std::str::FromStr;

use glob::Pattern;

pub const SERVICE_NAME: &str = "service_name";
pub const APP: &str = "app";
pub const ROLE: &str = "role";
/// Comes before the key of a goroutine's label, which may have any character.
pub const GO_PREFIX: &str = "go.";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(i64),
    Text(String),
}

#[derive(Clone, Debug, Default)]
pub struct Labels(Vec<(String, Value)>);

impl Labels {
    pub fn number(&mut self, key: &str, number: i64) {
        self.0.push((key.to_owned(), Value::Number(number)));
    }

    /// An empty label is a missing one.
    pub fn text(&mut self, key: &str, text: impl Into<String>) {
        let text = text.into();
        if !text.is_empty() {
            self.0.push((key.to_owned(), Value::Text(text)));
        }
    }

    /// For a key that `--label` may have taken.
    pub fn unless_given(&mut self, key: &str, text: &str) {
        if self.get(key).is_empty() {
            self.text(key, text);
        }
    }

    pub fn replace(&mut self, key: &str, text: String) {
        self.0.retain(|(own, _)| own != key);
        self.text(key, text);
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, Value)> {
        self.0.iter()
    }

    pub fn get(&self, key: &str) -> Cow<'_, str> {
        match self.0.iter().find(|(own, _)| own == key) {
            Some((_, Value::Number(number))) => number.to_string().into(),
            Some((_, Value::Text(text))) => text.into(),
            None => "".into(),
        }
    }
}

/// `KEY=GLOB` or `KEY!=GLOB`.
#[derive(Clone, Debug, PartialEq)]
pub struct Matcher {
    pub key: String,
    negated: bool,
    glob: Pattern,
}

impl Matcher {
    pub fn holds(&self, labels: &Labels) -> bool {
        self.accepts(&labels.get(&self.key))
    }

    /// The glob that matches only this text.
    pub fn literal(text: &str) -> String {
        let escaped = |it: char| match it.is_whitespace() || "*?[]=~\"'".contains(it) {
            true => format!("[{it}]"),
            false => it.into(),
        };
        text.chars().map(escaped).collect()
    }

    pub fn accepts(&self, value: &str) -> bool {
        self.glob.matches(value) != self.negated
    }
}

impl FromStr for Matcher {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, glob) = text.split_once('=').ok_or("expected KEY=GLOB or KEY!=GLOB")?;
        let (key, negated) = key.strip_suffix('!').map_or((key, false), |key| (key, true));
        // Other query languages have `==`, spaces and quotes. In brackets each is itself.
        let (key, glob) = (key.trim(), glob.strip_prefix('=').unwrap_or(glob).trim());
        if glob.starts_with('~') {
            return Err("`=~` is not supported: a value is a glob, as in KEY=shop-*".into());
        }
        let unquoted = |quote| glob.strip_prefix(quote)?.strip_suffix(quote);
        let glob = ['"', '\''].into_iter().find_map(unquoted).unwrap_or(glob);
        let is_plain = key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        if key.is_empty() || !(is_plain || key.starts_with(GO_PREFIX)) {
            return Err(format!("`{key}` is not a label's key; expected KEY=GLOB or KEY!=GLOB"));
        }
        // One star already crosses slashes, and the library takes two only as a whole folder.
        let mut glob: Vec<char> = glob.chars().collect();
        glob.dedup_by(|one, other| [*one, *other] == ['*'; 2]);
        let glob = Pattern::new(&String::from_iter(glob))
            .map_err(|error| format!("bad glob: {}", error.msg))?;
        Ok(Self { key: key.to_owned(), negated, glob })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Globs cross slashes, numbers match as text, and a missing label is empty.
    #[test]
    fn conditions_hold_as_documented() {
        let mut labels = Labels::default();
        labels.number("pid", 42);
        labels.text("exe", "/usr/bin/a=b");
        let holds = |text: &str| text.parse::<Matcher>().unwrap().holds(&labels);
        for text in ["pid=42", "pid=4[0-9]", "exe=*/a=?", "exe!=a*", "pod=", "pod=*", "pod!=?*"] {
            assert!(holds(text), "{text}");
        }
        assert!(holds("exe=**=b") && holds("exe=/u***b") && !holds("exe=/usr/bin/**/a=b"));
        for text in ["pid=4", "pid!=42", "exe=a*", "pod!=", "pod=?*"] {
            assert!(!holds(text), "{text}");
        }
        for text in ["pid==42", "pid = \"42\"", "pid='4*'", "exe=*a[=]b "] {
            assert!(holds(text), "{text}");
        }
        assert!(!holds("pid != 42") && !holds("pid!==42"));
        let odd = " ='[a]*' ";
        assert!(format!("k={}", Matcher::literal(odd)).parse::<Matcher>().unwrap().accepts(odd));
        for text in ["pid=~4.*", "pid", "=1", "!=1", "a b=1", "a=["] {
            assert!(text.parse::<Matcher>().is_err(), "{text}");
        }
    }
}
