//! Why frames have no name, and what to do about it.

use std::cmp::Reverse;
use std::fs;

use engine::query::Aggregate;
use engine::view::units::share;
use foldhash::HashMap;
use strum::IntoEnumIterator;

use crate::model::{Unnamed, text};

/// By `ID` in os-release(5).
const SERVERS: [(&str, &str); 6] = [
    ("debian", "https://debuginfod.debian.net"),
    ("ubuntu", "https://debuginfod.ubuntu.com"),
    ("fedora", "https://debuginfod.fedoraproject.org"),
    ("centos", "https://debuginfod.centos.org"),
    ("arch", "https://debuginfod.archlinux.org"),
    ("opensuse", "https://debuginfod.opensuse.org"),
];
/// It asks the servers of many distributions.
const FEDERATION: &str = "https://debuginfod.elfutils.org";
const MOST_MODULES: usize = 3;
const LEAST_PERCENT: i64 = 1;

/// It goes by this machine's distribution: a profile does not say which its files are from.
pub fn advice_on_debug_files() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let id = release.lines().find_map(|line| line.strip_prefix("ID=")).unwrap_or_default();
    let server = SERVERS.iter().find(|(name, _)| id.trim_matches('"').starts_with(name));
    format!("for a distribution's packages, try --symbols {}", server.map_or(FEDERATION, |it| it.1))
}

/// A line for each module whose unnamed code has a self value that matters.
pub fn explain_unnamed(aggregate: &Aggregate) -> Vec<String> {
    let mut modules = HashMap::<&str, i64>::default();
    for (frame, [cost, _]) in aggregate.totals.iter().flat_map(|totals| totals.functions()) {
        if let Some(module) = aggregate.frames.unnamed_module(frame) {
            let sum = modules.entry(module).or_default();
            *sum = sum.saturating_add(cost.own);
        }
    }
    let whole = aggregate.current.total;
    let mut modules: Vec<_> =
        modules.into_iter().filter(|it| it.1 > whole / 100 * LEAST_PERCENT).collect();
    modules.sort_unstable_by_key(|&(module, value)| (Reverse(value), module));
    let mut lacks_debug_files = false;
    let lines = modules.into_iter().take(MOST_MODULES).map(|(module, value)| {
        let code = aggregate.current.unnamed.get(module);
        let reason = Unnamed::iter().find(|it| code.is_some_and(|code| it.code() == code));
        lacks_debug_files |= matches!(reason, None | Some(Unnamed::Stripped));
        let why =
            reason.map(|it| it.describe()).map(|(code, remedy)| format!(" ({code}): {remedy}"));
        let (share, module) = (share(value, whole), text::printable(module));
        format!("{share} is unnamed in {module}{}", why.unwrap_or_default())
    });
    let lines: Vec<_> = lines.collect();
    lines.into_iter().chain(lacks_debug_files.then(advice_on_debug_files)).collect()
}
