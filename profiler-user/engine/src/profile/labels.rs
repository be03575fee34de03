//! A sample's labels, and `--where` conditions on them.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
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
        let escaped = |it: char| match it.is_whitespace() || "*?[]=~\"',;|&".contains(it) {
            true => format!("[{it}]"),
            false => it.into(),
        };
        text.chars().map(escaped).collect()
    }

    pub fn accepts(&self, value: &str) -> bool {
        self.matches_value(value) != self.negated
    }

    /// Whether the glob matches, be the condition negated or not.
    pub fn matches_value(&self, value: &str) -> bool {
        self.glob.matches(value)
    }

    pub fn is_negated(&self) -> bool {
        self.negated
    }

    /// What was probably meant and what to write, if the glob looks like a list. A real value may
    /// look so too, so such a condition is not refused.
    pub fn advice(&self) -> Option<String> {
        super::lists::advice(&self.key, self.operator(), self.glob.as_str())
    }

    fn operator(&self) -> &'static str {
        if self.negated { "!=" } else { "=" }
    }
}

/// The text parses back to the same condition.
impl fmt::Display for Matcher {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (key, operator, glob) = (&self.key, self.operator(), self.glob.as_str());
        let plain = format!("{key}{operator}{glob}");
        match plain.parse::<Self>().is_ok_and(|parsed| parsed == *self) {
            true => out.write_str(&plain),
            false => write!(out, "{key} {operator} \"{glob}\""),
        }
    }
}

/// Where each `[…]` of a glob is, with its brackets. A `]` that comes first in it is a member.
pub(super) fn classes(glob: &str) -> impl Iterator<Item = Range<usize>> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + glob.get(end..)?.find('[')?;
        let inside = glob.get(start + 1..)?;
        let mut members = inside.strip_prefix('!').unwrap_or(inside).chars();
        members.next()?;
        members.find(|&member| member == ']')?;
        end = glob.len() - members.as_str().len();
        Some(start..end)
    })
}

/// Such a range matches nothing.
fn has_backward_range(class: &str) -> bool {
    let members: Vec<_> = class.chars().collect();
    let (['[', '!', members @ .., ']'] | ['[', members @ .., ']']) = members.as_slice() else {
        return false;
    };
    let mut members = members;
    loop {
        members = match members {
            [from, '-', to, ..] if from > to => return true,
            [_, '-', _, rest @ ..] | [_, rest @ ..] => rest,
            [] => return false,
        }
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
        if classes(glob.as_str()).any(|class| has_backward_range(&glob.as_str()[class])) {
            return Err(format!("{glob} has a range that runs backwards"));
        }
        Ok(Self { key: key.to_owned(), negated, glob })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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

    #[test]
    fn a_range_may_not_run_backwards() {
        let fault = |glob| format!("k={glob}").parse::<Matcher>().err();
        assert_eq!(fault("d[b-a]").unwrap(), "d[b-a] has a range that runs backwards");
        assert!(fault("[!0-9z-a]").is_some() && fault("[]-A]").is_some());
        assert_eq!(
            ["b-a", "[b-]a]", "[a-c-a]", "[!-a]", "[[]b-a[]]"].map(fault),
            [const { None }; 5]
        );
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn a_condition_is_shown_as_it_parses(text in "(k|go\\.é!?) ?!?=[ =~\"'*\\[\\]!é,|{}()k-]{0,9}") {
            if let Ok(matcher) = text.parse::<Matcher>() {
                _ = matcher.advice();
                prop_assert_eq!(matcher.to_string().parse(), Ok(matcher));
            }
        }

        #[test]
        fn a_literal_is_itself_and_no_list(value in "([ =~\"'*\\[\\]!é,;|&{}()k-]| and | k=){0,9}") {
            let matcher: Matcher = format!("k!={}", Matcher::literal(&value)).parse().unwrap();
            prop_assert!(matcher.matches_value(&value) && !matcher.accepts(&value));
            prop_assert_eq!(matcher.advice(), None);
        }
    }
}
