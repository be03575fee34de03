//! Rules, which set and change a sample's labels.

use std::borrow::Cow;
use std::str::FromStr;

use super::{Labels, Matcher};

#[derive(Clone, Debug, Default)]
pub struct Rule {
    /// Each is a [`Matcher`], once it is filled in.
    pub conditions: Vec<Template>,
    pub labels: Vec<(String, Template)>,
}

/// Text in which `{KEY}` is that label's value.
#[derive(Clone, Debug)]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Label(String),
}

/// A rule sees what the earlier ones have set, and cannot set it again.
pub fn apply_rules(rules: &[Rule], labels: &mut Labels) {
    let mut taken = Vec::new();
    for rule in rules {
        let holds = |it: &Template| it.matcher(labels).is_ok_and(|matcher| matcher.holds(labels));
        if !rule.conditions.iter().all(holds) {
            continue;
        }
        let free = rule.labels.iter().filter(|(key, _)| !taken.contains(&key));
        let values: Vec<_> = free.filter_map(|(key, it)| Some((key, it.value(labels)?))).collect();
        for (key, value) in values {
            labels.replace(key, value);
            taken.push(key);
        }
    }
}

impl Rule {
    pub fn sets(&self, key: &str) -> bool {
        self.labels.iter().any(|(own, _)| own == key)
    }
}

impl Template {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|it| if let Piece::Label(key) = it { Some(&**key) } else { None })
    }

    pub fn matcher(&self, labels: &Labels) -> Result<Matcher, String> {
        self.filled(|key| Matcher::literal(&labels.get(key)).into()).parse()
    }

    /// `None` if one of its labels is missing.
    fn value(&self, labels: &Labels) -> Option<String> {
        self.keys().all(|key| !labels.get(key).is_empty()).then(|| self.filled(|it| labels.get(it)))
    }

    fn filled<'a>(&'a self, value: impl Fn(&str) -> Cow<'a, str>) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Text(text) => text.into(),
            Piece::Label(key) => value(key),
        });
        pieces.collect()
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some(brace) = text.find(['{', '}']) {
            let (before, rest) = text.split_at(brace);
            pieces.push(Piece::Text(before.into()));
            if rest.starts_with("{{") || rest.starts_with("}}") {
                pieces.push(Piece::Text(rest[..1].into()));
                text = &rest[2..];
                continue;
            }
            let closed = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
            let (key, after) =
                closed.ok_or("a brace has no partner; write {KEY}, or {{ for a {")?;
            pieces.push(Piece::Label(key.trim().into()));
            text = after;
        }
        pieces.push(Piece::Text(text.into()));
        Ok(Self(pieces))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn rule(conditions: &[&str], key: &str, value: &str) -> Rule {
        let conditions = conditions.iter().map(|it| it.parse().unwrap()).collect();
        Rule { conditions, labels: vec![(key.into(), value.parse().unwrap())] }
    }

    fn applied(rules: &[Rule], given: &[(&str, &str)]) -> [String; 2] {
        let mut labels = Labels::default();
        given.iter().for_each(|&(key, value)| labels.text(key, value));
        apply_rules(rules, &mut labels);
        ["service_name", "team"].map(|key| labels.get(key).into_owned())
    }

    #[test]
    fn the_first_rule_with_a_value_sets_a_key_and_later_ones_see_it() {
        let rules = [
            rule(&["exe=*/{service_name}"], "service_name", "{app}"),
            rule(&["service_name=shop*"], "team", "{{{service_name}}}"),
            rule(&[], "service_name", "other"),
        ];
        let python = [("exe", "/bin/py[3]"), ("service_name", "py[3]"), ("app", "shop.py")];
        assert_eq!(applied(&rules, &python), ["shop.py", "{shop.py}"]);
        assert_eq!(applied(&rules, &python[..2]), ["other", ""]);
        let declared = [python[0], python[2], ("service_name", "*")];
        assert_eq!(applied(&rules[..2], &declared), ["*", ""]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn doubled_braces_are_text(text in "[{}aé ]{0,8}") {
            _ = text.parse::<Template>();
            let doubled: Template = text.replace('{', "{{").replace('}', "}}").parse().unwrap();
            prop_assert_eq!(doubled.value(&Labels::default()), Some(text));
        }
    }
}
