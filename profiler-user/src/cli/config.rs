//! The config file and the `NSPROF_*` variables, turned into the flags that they stand for.

use std::collections::BTreeMap;
use std::error::Error;
use std::ops::Range;
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, ValueDeserializer};

use super::UsageError;
use super::rules::Rules;
use crate::export::Destination;
use crate::profile::Labels;

const PREFIX: &str = "NSPROF_";
const SEND: &str = "send";
const RULE: &str = "rule";

/// Each layer that is read replaces the keys that it sets.
pub struct Layers {
    flags: Command,
    words: BTreeMap<String, Vec<String>>,
    pub destinations: Vec<Destination>,
    pub rules: Rules,
    /// The file's path and text.
    file: (PathBuf, String),
}

/// Where in the file, and what is wrong there.
pub type Mistake = (Range<usize>, String);

impl Layers {
    pub fn new(flags: Command) -> Self {
        let flags = flags.no_binary_name(true).disable_help_flag(true);
        let (words, destinations, rules, file) = Default::default();
        Self { flags, words, destinations, rules, file }
    }

    pub fn read_file(&mut self, path: &Path) -> Result<(), UsageError> {
        let text = std::fs::read_to_string(path).map_err(|error| {
            UsageError(format!("cannot read the config file {}: {error}", path.display()))
        })?;
        self.file = (path.to_owned(), text.clone());
        self.read_toml(&text).map_err(|mistake| self.located(mistake))
    }

    /// A rule may read the labels of every sample, which any layer can give.
    pub fn check_rules(&self, given: &Labels) -> Result<(), UsageError> {
        self.rules.check_keys(given).map_err(|mistake| self.located(mistake))
    }

    /// The line itself is never shown: it may hold a secret.
    fn located(&self, (span, problem): Mistake) -> UsageError {
        let (path, text) = &self.file;
        let line = 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        UsageError(format!("{}, line {line}: {problem}", path.display()))
    }

    pub fn read_environment(&mut self) -> Result<(), UsageError> {
        let variable = |key: &str| format!("{PREFIX}{}", key.to_uppercase().replace('-', "_"));
        let known: BTreeMap<_, _> =
            self.keys().map(|key| (variable(key), key.to_owned())).collect();
        for (name, value) in std::env::vars_os().filter(|(_, value)| !value.is_empty()) {
            let Some(name) = name.to_str().filter(|name| name.starts_with(PREFIX)) else {
                continue;
            };
            let Some(key) = known.get(name) else {
                // No error: Kubernetes sets such variables for a Service called nsprof.
                if let Some(meant) =
                    known.keys().find(|known| strsim::osa_distance(known, name) <= 2)
                {
                    log::warn!("{name} is ignored; did you mean {meant}?");
                }
                continue;
            };
            let bad = |problem: &str| UsageError(format!("bad {name}: {problem}"));
            let value = value.to_str().ok_or_else(|| bad("it is not UTF-8"))?;
            let values = if self.is_list(key) {
                value.split(',').map(str::trim).collect()
            } else {
                vec![value]
            };
            self.set(key, &values).map_err(|problem| bad(&problem))?;
        }
        Ok(())
    }

    pub fn matches(&self) -> Result<ArgMatches, clap::Error> {
        self.flags.clone().try_get_matches_from(self.words.values().flatten())
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.flags.get_arguments().filter_map(Arg::get_long)
    }

    fn is_list(&self, key: &str) -> bool {
        let mut flags = self.flags.get_arguments();
        flags.any(|flag| {
            flag.get_long() == Some(key) && matches!(flag.get_action(), ArgAction::Append)
        })
    }

    /// The flag's own parser judges the values.
    fn set(&mut self, key: &str, values: &[impl AsRef<str>]) -> Result<(), String> {
        let words: Vec<_> =
            values.iter().map(|value| format!("--{key}={}", value.as_ref())).collect();
        if let Err(error) = self.flags.clone().try_get_matches_from(&words) {
            return Err(error
                .source()
                .map_or_else(|| error.kind().to_string(), ToString::to_string));
        }
        self.words.insert(key.to_owned(), words);
        Ok(())
    }

    fn read_toml(&mut self, text: &str) -> Result<(), Mistake> {
        let table = DeTable::parse(text)
            .map_err(|error| (error.span().unwrap_or_default(), error.message().to_owned()))?;
        for (key, value) in table.into_inner() {
            let (span, key) = (key.span(), key.into_inner());
            if key == SEND {
                self.destinations = destinations(value)?;
            } else if key == RULE {
                self.rules = Rules::read(&value)?;
            } else if self.keys().any(|known| known == key) {
                (self.values(&key, value.get_ref()))
                    .and_then(|values| self.set(&key, &values))
                    .map_err(|problem| (span, format!("bad `{key}`: {problem}")))?;
            } else {
                return Err((span, unknown_key(&key, self.keys().chain([SEND, RULE]))));
            }
        }
        Ok(())
    }

    fn values(&self, key: &str, value: &DeValue) -> Result<Vec<String>, String> {
        match value {
            DeValue::Array(items) if self.is_list(key) => {
                items.iter().map(|item| scalar(item.get_ref())).collect()
            }
            DeValue::Table(pairs) if key == "label" => (pairs.iter())
                .map(|(key, value)| Ok(format!("{}={}", key.get_ref(), scalar(value.get_ref())?)))
                .collect(),
            value => Ok(vec![scalar(value)?]),
        }
    }
}

pub fn scalar(value: &DeValue) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(number) => Ok(number.to_string()),
        other => {
            Err(format!("expected a string or a whole number, found this {}", other.type_str()))
        }
    }
}

fn destinations(value: Spanned<DeValue>) -> Result<Vec<Destination>, Mistake> {
    let whole = value.span();
    if !value.get_ref().is_array() {
        return Err((whole, "begin each destination with [[send]], in double brackets".into()));
    }
    Vec::deserialize(ValueDeserializer::from(value)).map_err(|error| {
        let message = error.message();
        // serde quotes the unknown field, and then each known one.
        let mut quoted = message.split('`').skip(1).step_by(2);
        let problem = match (quoted.next(), message.rsplit_once(", expected ")) {
            (Some(key), _) if message.starts_with("unknown field") => unknown_key(key, quoted),
            // The rest of this message repeats the value.
            (_, Some((_, expected))) if message.starts_with("invalid type") => {
                format!("expected {expected}")
            }
            _ => message.to_owned(),
        };
        (error.span().unwrap_or(whole), format!("in [[send]]: {problem}"))
    })
}

pub fn unknown_key<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> String {
    format!(
        "unknown key `{key}`; the nearest known key is `{}`",
        crate::model::text::nearest(key, known)
    )
}
