//! Whose time a group is, where its label's value does not say.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::units::{label_value, share};
use crate::model::text;
use crate::profile::{APP, Matcher, SERVICE_NAME};
use crate::query::{Amount, Group};

const MOST_OWNERS: usize = 5;

/// One of the services of a group that has everything.
pub struct Service {
    pub title: String,
    /// They select it, and no other.
    pub conditions: Vec<String>,
    pub amount: Amount,
}

/// The heaviest first.
fn ranked(group: &Group) -> Vec<(&[String; 2], Amount)> {
    let mut owners: Vec<_> = group.owners.iter().map(|(owner, &amount)| (owner, amount)).collect();
    owners.sort_by_key(|&(owner, amount)| (Reverse(amount.total), owner));
    owners
}

pub fn title([name, detail]: &[String; 2]) -> String {
    match name.rsplit('/').next() == Some(detail) || detail.is_empty() || detail == name {
        true => text::printable(name),
        false => text::printable(&format!("{name} ({detail})")),
    }
}

/// For a process's or a thread's number: what it was called for most of the time.
pub(super) fn name(key: &str, group: &Group) -> Option<String> {
    let is_number = ["pid", "ns_pid", "tid"].contains(&key);
    let name = ranked(group).first().filter(|_| is_number).map(|(owner, _)| title(owner));
    name.filter(|name| !name.is_empty())
}

/// By name, whether several apps go by it, as under one interpreter they do.
pub fn sharing<'a>(owners: impl Iterator<Item = &'a [String; 2]>) -> BTreeMap<&'a str, bool> {
    let mut names = BTreeMap::new();
    owners.for_each(|[name, _]| {
        _ = names.entry(&**name).and_modify(|it| *it = true).or_insert(false)
    });
    names
}

fn shares_a_name(group: &Group) -> bool {
    sharing(group.owners.keys()).into_values().any(|is_shared| is_shared)
}

/// The conditions that select one of those owners. One without an app is not to select those with one.
pub fn conditions([name, app]: &[String; 2], is_shared: bool) -> Vec<String> {
    let pairs = [(SERVICE_NAME, name), (APP, app)].into_iter().take(1 + usize::from(is_shared));
    pairs.map(|(key, value)| format!("{key}={}", Matcher::literal(value))).collect()
}

pub(super) fn services(group: &Group) -> Vec<Service> {
    let sharing = sharing(group.owners.keys());
    let named = group.owners.iter().filter(|([name, _], _)| !name.is_empty());
    let services = named.map(|(owner, &amount)| Service {
        title: title(owner),
        conditions: conditions(owner, sharing[&*owner[0]]),
        amount,
    });
    services.collect()
}

/// The apps of a group that has several, with their values.
pub(super) fn apps(key: &str, group: &Group) -> Vec<(String, Amount)> {
    let owners =
        ranked(group).into_iter().filter(|_| !key.ends_with("pid") && shares_a_name(group));
    owners.take(MOST_OWNERS).map(|([_, app], amount)| (label_value(app), amount)).collect()
}

/// For a table of everything, in which such apps' functions are mixed. Otherwise it is empty.
pub(super) fn line(group: &Group) -> String {
    if !shares_a_name(group) {
        return String::new();
    }
    let owners = ranked(group).into_iter().filter(|([name, _], _)| !name.is_empty());
    let whole = group.amount.total[0];
    let owners =
        owners.map(|(owner, it)| format!("{} {}", title(owner), share(it.total[0], whole)));
    format!("Busiest: {}\n", owners.take(MOST_OWNERS).collect::<Vec<_>>().join(", "))
}
