//! The commands that narrow a report of several services.

use std::time::Duration;

use engine::query::Aggregate;
use engine::view::services;
use jiff::Timestamp;

use crate::cli::sudo_user::SudoUser;
use crate::model::text;

/// The present that is compared with the time before it, and how long a store must be for that.
const RECENT: (&str, Duration) = ("10m", Duration::from_secs(600));
const BEFORE: &str = "1h";

/// Each is this very command, with more flags.
pub fn narrowing(aggregate: &Aggregate) -> String {
    let Some(first) = services(aggregate).into_iter().next() else { return String::new() };
    let only = first.conditions.iter().flat_map(|condition| ["--where", condition]).collect();
    let (sides, recent) = (&aggregate.options.sides, RECENT.1.as_nanos() as i64);
    let now = Timestamp::now().as_nanosecond() as i64;
    let has_past_and_present = aggregate
        .current
        .span()
        .is_some_and(|it| it.start < now - 2 * recent && now - recent / 2 < it.end);
    let second = match has_past_and_present
        && aggregate.base.is_none()
        && !sides.current.range.is_bounded()
    {
        true => (vec!["--since", RECENT.0, "--base-since", BEFORE], "what has changed".to_owned()),
        false => (vec!["--by", crate::profile::SERVICE_NAME], "a table for each".to_owned()),
    };
    let lines = [(only, format!("only {}", first.title)), second].map(|(flags, purpose)| {
        let given: Vec<_> =
            std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
        let sudo = SudoUser::from_environment().map(|_| "sudo");
        let words =
            sudo.into_iter().chain(["nsprof"]).chain(given.iter().map(String::as_str)).chain(flags);
        let command = Vec::from_iter(words.map(|word| quoted(&text::printable(word)))).join(" ");
        format!("  {command}  # {purpose}\n")
    });
    format!("\nTo narrow it:\n{}", lines.concat())
}

fn quoted(word: &str) -> String {
    // The library would quote every condition, for its `=`.
    let is_plain = shlex::try_quote(&word.replace('=', "_")).is_ok_and(|it| it.len() == word.len());
    if is_plain { word.into() } else { shlex::try_quote(word).unwrap_or_default().into() }
}
