//! Whose time a group is, where its label's value does not say.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::units::{label_value, share};
use crate::model::text;
use crate::query::Group;

const MOST_OWNERS: usize = 5;

/// The heaviest first, with each one's value now.
fn ranked(group: &Group) -> Vec<(&[String; 2], i64)> {
    let mut owners: Vec<_> = group.owners.iter().collect();
    owners.sort_by_key(|&(owner, values)| (Reverse(*values), owner));
    owners.into_iter().map(|(owner, [value, _])| (owner, *value)).collect()
}

fn title([name, detail]: &[String; 2]) -> String {
    match detail.is_empty() || detail == name {
        true => text::printable(name),
        false => text::printable(&format!("{name} ({detail})")),
    }
}

/// For a process's or a thread's number: what it was called for most of the time.
pub fn name(key: &str, group: &Group) -> Option<String> {
    let is_number = ["pid", "ns_pid", "tid"].contains(&key);
    let name = ranked(group).first().filter(|_| is_number).map(|(owner, _)| title(owner));
    name.filter(|name| !name.is_empty())
}

/// Whether several apps go by one name, as under one interpreter they do.
fn shares_a_name(group: &Group) -> bool {
    let mut names = HashSet::default();
    group.owners.keys().any(|[name, app]| !app.is_empty() && !names.insert(name))
}

/// The apps of a group that has several, with their values.
pub fn apps(key: &str, group: &Group) -> Vec<(String, i64)> {
    let owners =
        ranked(group).into_iter().filter(|_| !key.ends_with("pid") && shares_a_name(group));
    owners.take(MOST_OWNERS).map(|([_, app], value)| (label_value(app), value)).collect()
}

/// For a table of everything, in which such apps' functions are mixed. Otherwise it is empty.
pub fn line(group: &Group) -> String {
    if !shares_a_name(group) {
        return String::new();
    }
    let owners = ranked(group).into_iter().filter(|([name, _], _)| !name.is_empty());
    let owners =
        owners.map(|(owner, value)| format!("{} {}", title(owner), share(value, group.total[0])));
    format!("Busiest: {}\n", owners.take(MOST_OWNERS).collect::<Vec<_>>().join(", "))
}
