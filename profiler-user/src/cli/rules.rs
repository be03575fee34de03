//! The config file's `[[rule]]` tables, and the keys that users may give labels.

use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use super::config::{Mistake, scalar, unknown_key};
use crate::model::text::nearest;
use crate::profile::{
    APP, GO_PREFIX, IDLE, Labels, Matcher, ROLE, Rule, STATE, Template, WAIT_KIND, WAIT_LABELS,
};

/// `--label` cannot take these.
pub const RESERVED: [&str; 15] = [
    "pid",
    "ns_pid",
    "comm",
    "thread",
    "exe",
    "build_id",
    "node",
    "cgroup",
    "unit",
    "container_id",
    "pod_uid",
    "namespace",
    "pod",
    "container",
    "service_name",
];
/// Views count on these being what nsprof makes them.
const FIXED: [&str; 6] = ["pid", "ns_pid", "tid", STATE, IDLE, WAIT_KIND];

#[derive(Default)]
pub struct Rules {
    pub all: Vec<Rule>,
    /// Keys that are read and that neither nsprof nor an earlier rule sets. A `--label` may.
    unset: Vec<(Range<usize>, String)>,
}

/// Takes only the keys that every server takes.
pub fn check_key(key: &str) -> Result<(), String> {
    let is_plain = key.starts_with(|first: char| first.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_plain
        .then_some(())
        .ok_or("a key is a letter, followed by letters, digits and underscores".into())
}

fn own_keys<'a>() -> impl Iterator<Item = &'a str> {
    RESERVED.into_iter().chain([APP, ROLE, STATE])
}

/// A condition on a key that no sample can have keeps everything or nothing, and so does a list.
pub fn warn_of_unknown_keys(conditions: &[Matcher], added: &[String]) {
    let known = || own_keys().chain(WAIT_LABELS).chain(added.iter().map(String::as_str));
    for condition @ Matcher { key, .. } in conditions {
        warn_of_list(condition);
        if !key.starts_with(GO_PREFIX) && known().all(|known| known != key) {
            log::warn!(
                "no sample has the label `{key}`; the nearest is `{}`",
                nearest(key, known())
            );
        }
    }
}

fn warn_of_list(condition: &Matcher) {
    if let Some(advice) = condition.advice() {
        log::warn!("in `{condition}`, {advice}");
    }
}

impl Rules {
    pub fn read(value: &Spanned<DeValue>) -> Result<Self, Mistake> {
        let not_a_table =
            || (value.span(), "begin each rule with [[rule]], in double brackets".into());
        let mut rules = Self::default();
        for table in value.get_ref().as_array().ok_or_else(not_a_table)?.iter() {
            let mut rule = Rule::default();
            for (key, value) in table.get_ref().as_table().ok_or_else(not_a_table)? {
                rules.read_key(&mut rule, key.get_ref(), value).map_err(in_rule)?.ok_or_else(
                    || {
                        let problem = unknown_key(key.get_ref(), ["where", "label"].into_iter());
                        in_rule((
                            key.span(),
                            format!("{problem}. Settings go above the first table"),
                        ))
                    },
                )?;
            }
            if rule.labels.is_empty() {
                let problem = "it sets nothing; add label = { KEY = \"VALUE\" }";
                return Err(in_rule((table.span(), problem.into())));
            }
            rules.all.push(rule);
        }
        Ok(rules)
    }

    /// The keys that rules bring, each once.
    pub fn new_keys(&self) -> impl Iterator<Item = &String> {
        let keys = self.all.iter().flat_map(|rule| &rule.labels).map(|(key, _)| key);
        let keys = keys.filter(|key| own_keys().all(|own| own != *key));
        keys.collect::<std::collections::BTreeSet<_>>().into_iter()
    }

    /// `given` are the labels of every sample.
    pub fn check_keys(&self, given: &Labels) -> Result<(), Mistake> {
        let Some((span, key)) = self.unset.iter().find(|(_, key)| given.get(key).is_empty()) else {
            return Ok(());
        };
        let meant = nearest(key, own_keys().chain(given.iter().map(|(key, _)| key.as_str())));
        let problem = format!("no label `{key}` is set before this rule; the nearest is `{meant}`");
        Err(in_rule((span.clone(), problem)))
    }

    /// `None` for a key that a rule does not have.
    fn read_key(
        &mut self,
        rule: &mut Rule,
        key: &str,
        value: &Spanned<DeValue>,
    ) -> Result<Option<()>, Mistake> {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |it| &it[..]);
        let text =
            |it: &Spanned<DeValue>| scalar(it.get_ref()).map_err(|problem| (it.span(), problem));
        match (key, value.get_ref().as_table()) {
            ("where", _) => {
                for item in items {
                    rule.conditions.push(self.condition(&text(item)?, item.span())?);
                }
            }
            ("label", Some(pairs)) => {
                for (key, value) in pairs {
                    rule.labels.push(self.label(key.get_ref(), &text(value)?, value.span())?);
                }
            }
            ("label", None) => {
                for item in items {
                    let (pair, expected) = (text(item)?, "expected KEY=VALUE".to_owned());
                    let (key, value) = pair.split_once('=').ok_or((item.span(), expected))?;
                    rule.labels.push(self.label(key, value, item.span())?);
                }
            }
            _ => return Ok(None),
        }
        Ok(Some(()))
    }

    fn condition(&mut self, text: &str, span: Range<usize>) -> Result<Template, Mistake> {
        let template = self.template(text, &span)?;
        let matcher = template.matcher(&Labels::default());
        let matcher =
            matcher.map_err(|problem| (span.clone(), format!("bad `where`: {problem}")))?;
        warn_of_list(&matcher);
        self.note_read(&matcher.key, &span);
        Ok(template)
    }

    fn label(
        &mut self,
        key: &str,
        text: &str,
        span: Range<usize>,
    ) -> Result<(String, Template), Mistake> {
        let problem = match check_key(key) {
            Err(problem) => problem,
            Ok(()) if FIXED.contains(&key) => format!("a rule cannot set `{key}`"),
            Ok(()) if text.is_empty() => format!("`{key}` has no value"),
            Ok(()) => return Ok((key.to_owned(), self.template(text, &span)?)),
        };
        Err((span, problem))
    }

    fn template(&mut self, text: &str, span: &Range<usize>) -> Result<Template, Mistake> {
        let template: Template = text.parse().map_err(|problem| (span.clone(), problem))?;
        template.keys().for_each(|key| self.note_read(key, span));
        Ok(template)
    }

    fn note_read(&mut self, key: &str, span: &Range<usize>) {
        let is_set = own_keys().any(|own| own == key) || self.all.iter().any(|it| it.sets(key));
        if !is_set && !key.starts_with(GO_PREFIX) {
            self.unset.push((span.clone(), key.to_owned()));
        }
    }
}

fn in_rule((span, problem): Mistake) -> Mistake {
    (span, format!("in [[rule]]: {problem}"))
}
