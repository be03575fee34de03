//! A server to send to, as the user describes it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::Url;
use serde::{Deserialize, Deserializer};

use super::Protocol;
use super::unnamed::UnnamedFrames;
use crate::model::{EVENTS, EventKind};

const TENANT_HEADER: &str = "x-scope-orgid";

/// A `[[send]]` table.
#[derive(Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub(super) protocol: Protocol,
    url: String,
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    pub(super) username: Option<String>,
    pub(super) password_file: Option<PathBuf>,
    pub(super) token_file: Option<PathBuf>,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) cert_file: Option<PathBuf>,
    pub(super) key_file: Option<PathBuf>,
    pub(super) labels: Option<Vec<String>>,
    #[serde(default, rename = "where", deserialize_with = "one_or_many")]
    pub(super) conditions: Vec<String>,
    #[serde(default, rename = "event", deserialize_with = "one_or_many")]
    events: Vec<String>,
    pub(super) unnamed: Option<UnnamedFrames>,
}

/// As at the top of the config file, one string stands for a list of one.
fn one_or_many<'de, D: Deserializer<'de>>(value: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Strings::deserialize(value)? {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many,
    })
}

impl Destination {
    pub fn shorthand(protocol: Protocol, url: Url) -> Self {
        Self { protocol, url: url.into(), ..Self::default() }
    }

    /// The error never repeats the text, which may hold a password.
    pub(super) fn url(&self) -> Result<Url> {
        let url = Url::parse(&self.url).context("`url` is not a URL")?;
        ensure!(
            ["http", "https"].contains(&url.scheme()),
            "`url` must begin with http:// or https://"
        );
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "credentials in a URL are refused: use `username` and `password_file`"
        );
        Ok(url)
    }

    /// Those that `event` names, or else all.
    pub(super) fn events(&self) -> Result<Vec<EventKind>> {
        if self.events.is_empty() {
            return Ok(EVENTS.iter().map(|event| event.kind).collect());
        }
        let names = self.events.iter().flat_map(|names| names.split(','));
        let events = names.map(|name| {
            let found = EVENTS.iter().find(|event| event.flag.eq_ignore_ascii_case(name.trim()));
            let known = EVENTS.each_ref().map(|event| event.flag).join(", ");
            let unknown = || format!("cannot read `{name}` in `event`: the events are {known}");
            found.map(|event| event.kind).with_context(unknown)
        });
        events.collect()
    }

    /// For logs and metrics, so without the query, which may hold a key.
    pub(super) fn name(&self) -> Result<String> {
        let url = self.url()?;
        let (origin, path) = (url.origin().ascii_serialization(), url.path().trim_end_matches('/'));
        Ok(format!("{} {origin}{path}", self.protocol))
    }

    /// Stands for the server and tenant. It outlasts a change of secrets, labels or conditions,
    /// none of which should make us send everything again.
    pub(super) fn account(&self) -> Result<String> {
        let tenant = self.headers.iter().find(|(key, _)| key.eq_ignore_ascii_case(TENANT_HEADER));
        let tenant = tenant.map_or("", |(_, tenant)| tenant);
        let username = self.username.as_deref().unwrap_or_default();
        let account = format!("{}\n{tenant}\n{username}", self.name()?);
        Ok(format!("{}-{:08x}", self.protocol, crc32fast::hash(account.as_bytes())))
    }
}

/// Leaves out whatever may be a secret.
impl fmt::Debug for Destination {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name().unwrap_or_else(|_| self.protocol.to_string()))
    }
}
