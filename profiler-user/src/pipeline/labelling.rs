//! The labels of a closed window's stacks. Some of a wait's follow from its names.

use super::Settings;
use super::waits::{Kinds, Party, Peers, Verdict};
use super::window::Window;
use crate::model::{Cause, WaitKind};
use crate::profile::{
    APP, DEADLOCKED_WITH, EVENT_LOOP, IDLE, Labels, PEER, SERVICE_NAME, SUSPECTED, Value, WAIT_KIND,
};

/// Those that say who a party is and what it was doing. Each further one would split more samples.
const OF_A_PARTY: [&str; 8] = [SERVICE_NAME, APP, "comm", "pid", "tid", "thread", WAIT_KIND, PEER];

pub struct Labeller<'a> {
    pub window: &'a Window,
    pub settings: &'a Settings,
    pub kinds: Kinds<'a>,
    pub peers: &'a Peers,
    /// A sleep of this many nanoseconds is idle.
    pub idle_after: u64,
}

impl Labeller<'_> {
    pub fn of_stack(&mut self, stack: usize) -> Labels {
        let (task, _) = self.window.stack(stack);
        let mut labels = task.labels(self.settings);
        if task.is_idle(self.idle_after) {
            labels.text(IDLE, "true");
        }
        let Some(Verdict { kind, holds_event_loop }) = self.kinds.of(stack) else { return labels };
        labels.replace(WAIT_KIND, <&str>::from(kind).into());
        if let (WaitKind::Peer, Some((_, Cause::Peer(endpoint)))) = (kind, task.wait()) {
            labels.unless_given(PEER, self.peers.name(endpoint));
        }
        if holds_event_loop {
            labels.replace(EVENT_LOOP, "held".into());
        }
        labels
    }

    pub fn of_party(&mut self, party: Party) -> Labels {
        let mut labels = Labels::default();
        let Some(sampled) = party.sampled() else { return labels };
        for (key, value) in
            self.of_stack(sampled.stack).iter().filter(|it| OF_A_PARTY.contains(&&*it.0))
        {
            match value {
                Value::Number(number) => labels.number(key, *number),
                Value::Text(text) => labels.text(key, text),
            }
        }
        match party {
            Party::Deadlocked(_, other) => {
                labels.replace("tid", String::new());
                labels.number("tid", sampled.thread.0.into());
                labels.number(DEADLOCKED_WITH, other.0.into());
            }
            Party::Suspected(_) => labels.text(SUSPECTED, "true"),
            _ => {}
        }
        labels
    }
}
