//! Says which targets a signal ended.

use nix::sys::signal::Signal;

use crate::model::{Death, Pid, text};

/// The ordinary ways in which a script or a server ends its own children.
const ROUTINE: [Signal; 4] = [Signal::SIGHUP, Signal::SIGINT, Signal::SIGPIPE, Signal::SIGTERM];
const MOST_LINES: usize = 5;

/// `named` are the command and those of `-p`. Without any, only the OOM killer's victims are told of.
pub fn report(mut deaths: Vec<Death>, named: &[Pid]) {
    let signal = |death: &Death| Signal::try_from(death.signal).ok();
    let is_routine = |death: &Death| signal(death).is_some_and(|it| ROUTINE.contains(&it));
    deaths.retain(|it| {
        it.is_for_memory || named.contains(&it.pid) || !(named.is_empty() || is_routine(it))
    });
    deaths.sort_by_key(|it| (!named.contains(&it.pid), !it.is_for_memory));
    for death @ Death { pid, comm, .. } in deaths.iter().take(MOST_LINES) {
        let name = text::printable(&text::from_bytes(text::until_nul(comm)));
        let signal = signal(death).map_or(format!("signal {}", death.signal), |it| it.to_string());
        let sender = if death.is_for_memory { ", from the OOM killer" } else { "" };
        log::warn!("{name} (PID {pid}) was killed by {signal}{sender}");
    }
    if let Some(more @ 1..) = deaths.len().checked_sub(MOST_LINES) {
        log::warn!("and {more} more were killed by signals");
    }
}
