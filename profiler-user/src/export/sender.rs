//! Takes one destination through the queue, oldest window first.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;

use super::client::{Answer, Client};
use super::delivery::Delivery;
use super::selection::Selection;
use super::stats::Tally;
use super::verdict::Verdict;
use super::{Destination, Protocol, pause};
use crate::store::{Entry, Queue};

/// A destination that has been checked.
pub struct Route {
    name: String,
    cursor_id: String,
    protocol: Protocol,
    selection: Selection,
    client: Client,
    pub tally: Arc<Tally>,
}

impl Route {
    /// Destinations that look like `earlier` ones are told apart by their order.
    pub fn new(
        destination: &Destination,
        earlier: &[Destination],
        extra_label_keys: &[String],
    ) -> Result<Self> {
        let unique = |describe: fn(&Destination) -> Result<String>, mark: &str| -> Result<String> {
            let own = describe(destination)?;
            let twins = earlier.iter().flat_map(describe).filter(|other| *other == own).count();
            Ok(if twins == 0 { own } else { format!("{own}{mark}{}", twins + 1) })
        };
        let name = unique(Destination::name, " #")?;
        Ok(Self {
            cursor_id: unique(Destination::account, "-")?,
            protocol: destination.protocol,
            selection: Selection::new(destination, extra_label_keys)?,
            client: Client::new(destination)?,
            tally: Arc::new(Tally::new(name.clone())),
            name,
        })
    }
}

pub struct Sender {
    route: Route,
    queue: Queue,
    /// The last window that is done with. `None` for a destination that is new to this store.
    cursor: Option<u64>,
    /// The window that a failure interrupted.
    interrupted: Option<(u64, Delivery)>,
    failures_in_a_row: u32,
    /// The trouble that was last logged, so that a long outage is logged once.
    trouble: Option<String>,
}

enum Fate {
    Sent,
    /// It has no sample for this destination.
    Empty,
    Refused(String),
    Expired,
}

impl Sender {
    pub fn new(route: Route, queue: Queue) -> Self {
        let cursor = queue.load_cursor(&route.cursor_id);
        Self { route, queue, cursor, interrupted: None, failures_in_a_row: 0, trouble: None }
    }

    pub async fn run(mut self, mut closing: watch::Receiver<bool>) {
        let mut newest = self.queue.subscribe();
        loop {
            let is_last_round = *closing.borrow_and_update() || closing.has_changed().is_err();
            newest.mark_unchanged();
            let outcome = self.drain().await;
            if is_last_round {
                return;
            }
            let Err(Answer { verdict, reason }) = outcome else {
                tokio::select! {
                    Ok(()) = newest.changed() => {}
                    _ = closing.changed() => {}
                }
                continue;
            };
            self.route.tally.count(|stats| stats.retried += 1);
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            self.complain(format!("cannot send, and will try again: {reason}"));
            let asked = if let Verdict::Later(asked) = verdict { asked } else { Duration::ZERO };
            tokio::select! {
                () = tokio::time::sleep(pause::after(self.failures_in_a_row, asked)) => {}
                // A server that asked for a pause gets no last try.
                _ = closing.changed() => if !asked.is_zero() { return },
            }
        }
    }

    /// Sends what is waiting, up to the first answer that calls for a pause.
    async fn drain(&mut self) -> Result<(), Answer> {
        let entries = self.queue.after(self.cursor.unwrap_or(0)).map_err(|error| Answer {
            verdict: Verdict::Later(Duration::ZERO),
            reason: format!("cannot list the store: {error}"),
        })?;
        for entry in entries {
            let previous = entry.sequence.saturating_sub(1);
            let gone = previous.saturating_sub(self.cursor.replace(previous).unwrap_or(previous));
            self.route.tally.count(|stats| stats.expired += gone);
            self.route.tally.set_waiting_since(Some(entry.end));
            let fate = self.deliver(&entry).await?;
            self.settle(entry.sequence, fate);
            // Empty and expired windows wait for nothing, and other destinations share the thread.
            tokio::task::yield_now().await;
        }
        self.route.tally.set_waiting_since(None);
        Ok(())
    }

    async fn deliver(&mut self, entry: &Entry) -> Result<Fate, Answer> {
        let Route { protocol, selection, client, .. } = &mut self.route;
        let age = entry.start.elapsed().unwrap_or_default();
        if protocol.longest_delay().is_some_and(|longest| age > longest) {
            return Ok(Fate::Expired);
        }
        let window = match self.queue.read(entry) {
            Ok(window) => window,
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Fate::Expired),
            Err(error) => return Ok(Fate::Refused(format!("cannot read its file: {error}"))),
        };
        let chosen = selection.choose(&window);
        if chosen.sample_count() == 0 {
            return Ok(Fate::Empty);
        }
        let resumed = self.interrupted.take().filter(|(sequence, _)| *sequence == entry.sequence);
        let mut delivery = resumed.map_or(Delivery::of(chosen.sample_count()), |(_, rest)| rest);
        while let Some(part) = delivery.next_part() {
            let answer = match protocol.encode(&chosen.part(part)) {
                Some(body) => client.send(body).await,
                None => Answer { verdict: Verdict::TooLarge, reason: "a stack is too big".into() },
            };
            if delivery.must_repeat(answer.verdict, &answer.reason) {
                self.interrupted = Some((entry.sequence, delivery));
                return Err(answer);
            }
            if answer.verdict != Verdict::TooLarge {
                self.failures_in_a_row = 0;
            }
        }
        Ok(delivery.refusal.map_or(Fate::Sent, Fate::Refused))
    }

    fn settle(&mut self, sequence: u64, fate: Fate) {
        self.cursor = Some(sequence);
        let saved = self.queue.save_cursor(&self.route.cursor_id, sequence);
        self.route.tally.count(|stats| match fate {
            Fate::Sent => stats.sent += 1,
            Fate::Refused(_) => stats.refused += 1,
            Fate::Expired => stats.expired += 1,
            Fate::Empty => {}
        });
        match (fate, saved) {
            (Fate::Refused(reason), _) => self.complain(format!("a profile was refused: {reason}")),
            (_, Err(error)) => {
                self.complain(format!(
                    "cannot note what is sent, so a restart repeats it: {error}"
                ));
            }
            (Fate::Sent, _) if self.trouble.take().is_some() => {
                log::info!("{}: sending again", self.route.name);
            }
            _ => {}
        }
    }

    /// Compares only beginnings, since a server's words often end in a time or an id.
    fn complain(&mut self, message: String) {
        const COMPARED: usize = 48;
        let trouble = Some(message.chars().take(COMPARED).collect());
        if self.trouble != trouble {
            log::warn!("{}: {message}", self.route.name);
            self.trouble = trouble;
        }
    }
}
