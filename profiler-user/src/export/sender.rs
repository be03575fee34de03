//! Takes one destination through the queue. Each series gets its windows oldest first.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::backlog::Backlog;
use super::client::Answer;
use super::delivery::{Delivery, Piece};
use super::holds::{Blame, Holds};
use super::ledger::{Fate, Ledger};
use super::pause;
use super::route::Route;
use super::selection::{Chosen, SeriesLabels};
use super::verdict::{Obstacle, Verdict};
use crate::store::{Entry, Queue};

/// With so many series held back, no further window is begun, which bounds memory and the note.
const MOST_HELD: usize = 4096;

pub struct Sender {
    route: Route,
    queue: Queue,
    backlog: Backlog,
    holds: Holds,
    ledger: Ledger,
    /// The window that a failure interrupted.
    interrupted: Option<(u64, Delivery)>,
    /// What keeps the whole destination waiting.
    obstacle: Option<Obstacle>,
    failures_in_a_row: u32,
    can_save: bool,
}

impl Sender {
    pub fn new(route: Route, queue: Queue) -> Self {
        let keys = route.selection.keys().clone();
        let backlog = Backlog::load(queue.clone(), route.cursor_id.clone(), keys);
        let resumed = backlog.cursor().saturating_add(1)..=backlog.front();
        Self {
            ledger: Ledger::new(route.name.clone(), route.tally.clone(), resumed),
            route,
            queue,
            backlog,
            holds: Holds::default(),
            interrupted: None,
            obstacle: None,
            failures_in_a_row: 0,
            can_save: true,
        }
    }

    pub async fn run(mut self, mut closing: watch::Receiver<bool>) {
        let mut newest = self.queue.subscribe();
        loop {
            let is_last_round = *closing.borrow_and_update() || closing.has_changed().is_err();
            newest.mark_unchanged();
            if is_last_round {
                self.holds.hurry();
            }
            let outcome = self.drain().await;
            self.obstacle = outcome.as_ref().err().and_then(|answer| answer.verdict.obstacle());
            self.save();
            if let (Err(Answer { reason, .. }), Some(obstacle)) = (&outcome, self.obstacle) {
                self.route.tally.count(|stats| stats.retried += 1);
                self.ledger
                    .complain(&format!("stuck ({}), so windows wait: {reason}", obstacle.name()));
            }
            if is_last_round {
                return;
            }
            let Err(Answer { verdict, .. }) = outcome else {
                let due = self.holds.next_due();
                let held_series_is_due =
                    tokio::time::sleep_until(due.unwrap_or_else(Instant::now).into());
                tokio::select! {
                    Ok(()) = newest.changed() => {}
                    () = held_series_is_due, if due.is_some() => {}
                    _ = closing.changed() => {}
                }
                continue;
            };
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            let resume_at = Instant::now() + pause::after(self.failures_in_a_row, verdict.asked());
            tokio::select! {
                () = tokio::time::sleep_until(resume_at.into()) => {}
                // A server that asked for a pause gets no last try.
                _ = closing.changed() => if !verdict.asked().is_zero() { return },
            }
        }
    }

    /// Sends what may be sent now, up to the first answer that calls for a pause.
    async fn drain(&mut self) -> Result<(), Answer> {
        let entries = self.queue.after(self.backlog.cursor());
        let from = |window| entries.get(entries.partition_point(|entry| entry.sequence < window));
        // Series that fall due later wait for the next round, which also sees newer windows.
        let now = Instant::now();
        loop {
            let (cursor, front) = (self.backlog.cursor(), self.backlog.front());
            self.ledger.close(0..=cursor, Fate::Empty);
            self.route
                .tally
                .set_waiting_since(from(cursor.saturating_add(1)).map(|entry| entry.end));
            let unbegun = from(front.saturating_add(1)).map(|entry| entry.sequence);
            let Some(window) = self.next_window(unbegun, now) else { return Ok(()) };
            match from(window) {
                Some(entry) if entry.sequence == window => self.visit(entry, now).await?,
                next => {
                    let last_gone = next.map_or(front, |entry| front.min(entry.sequence - 1));
                    self.give_up(window..=last_gone, Fate::Expired);
                }
            }
            self.save();
            // Empty and expired windows wait for nothing, and other destinations share the thread.
            tokio::task::yield_now().await;
        }
    }

    fn next_window(&mut self, unbegun: Option<u64>, now: Instant) -> Option<u64> {
        let owed = self.backlog.owed();
        let allowed = owed.iter().filter(|(labels, _)| self.holds.allows(labels, now));
        (allowed.map(|(_, owed)| owed.window).min())
            .or(unbegun.filter(|_| self.holds.count() < MOST_HELD))
            .or_else(|| Some(owed.get(self.holds.give_turn(now)?)?.window))
    }

    async fn visit(&mut self, entry: &Entry, now: Instant) -> Result<(), Answer> {
        let (sequence, age) = (entry.sequence, entry.start.elapsed().unwrap_or_default());
        let is_too_old = self.route.protocol.longest_delay().is_some_and(|longest| age > longest);
        let read =
            if is_too_old { Err(ErrorKind::NotFound.into()) } else { self.queue.read(entry) };
        let mut window = match read {
            Ok(window) => window,
            Err(error) if can_pass(&error) => {
                let verdict = Verdict::Later(Obstacle::Local, Duration::ZERO);
                return Err(Answer { verdict, reason: format!("cannot read a window: {error}") });
            }
            Err(error) => {
                let is_gone = error.kind() == ErrorKind::NotFound;
                if !is_gone {
                    self.ledger.complain(&format!("a window is damaged, and is not sent: {error}"));
                }
                self.begin(sequence, []);
                self.give_up(
                    sequence..=sequence,
                    if is_gone { Fate::Expired } else { Fate::Refused },
                );
                return Ok(());
            }
        };
        self.route.unnamed.apply(&mut window);
        let chosen = self.route.selection.choose(&window, &self.backlog.keys_of(sequence));
        self.begin(sequence, chosen.labels());
        self.backlog.pass(sequence..=sequence, |labels| !chosen.has(labels));

        let resumed = self.interrupted.take_if(|(interrupted, _)| *interrupted == sequence);
        let mut delivery = resumed.map(|(_, delivery)| delivery).unwrap_or_default();
        if let Err(answer) = self.deliver(sequence, &chosen, &mut delivery, now).await {
            self.interrupted = Some((sequence, delivery));
            return Err(answer);
        }
        let owed = self.backlog.owed();
        if !chosen.labels().filter_map(|labels| owed.get(labels)).any(|it| it.window <= sequence) {
            self.ledger.close(sequence..=sequence, Fate::Empty);
        }
        Ok(())
    }

    /// Does nothing for a window that is already begun.
    fn begin<'a>(&mut self, window: u64, series: impl IntoIterator<Item = &'a SeriesLabels>) {
        let front = self.backlog.front();
        if window > front {
            // A new destination is owed nothing that left the store before it came.
            let gone = if front == 0 { 0 } else { window - front - 1 };
            self.route.tally.count(|stats| stats.expired += gone);
            self.backlog.begin(window, series);
            self.ledger.begin(window);
        }
    }

    fn give_up(&mut self, windows: RangeInclusive<u64>, fate: Fate) {
        self.backlog.pass(windows.clone(), |_| true);
        self.ledger.close(windows, fate);
    }

    async fn deliver(
        &mut self,
        window: u64,
        chosen: &Chosen<'_>,
        delivery: &mut Delivery,
        now: Instant,
    ) -> Result<(), Answer> {
        loop {
            let part = delivery.next_part(&self.waiting(window, chosen, now));
            let Some(first) = part.first() else { return Ok(()) };
            let answer = match self.route.protocol.encode(&chosen.part(&part)) {
                Some(body) => self.route.client.send(body).await,
                None => Answer { verdict: Verdict::TooLarge, reason: "a stack is too big".into() },
            };
            match answer.verdict {
                Verdict::Later(..) => return Err(answer),
                Verdict::TooLarge if delivery.halve(&part) => continue,
                // Halving finds the series that the server objects to, if it is only some.
                Verdict::Throttled(_) | Verdict::Unclear if part.len() > 1 => {
                    delivery.halve(&part);
                    if answer.verdict != Verdict::Throttled(Duration::ZERO) {
                        return Err(answer);
                    }
                    self.route.tally.count(|stats| stats.retried += 1);
                    continue;
                }
                Verdict::Throttled(_) | Verdict::Unclear => {
                    let (labels, _) = chosen.series(first.series);
                    match self.holds.failed(labels, answer.verdict, Instant::now()) {
                        Blame::Server => {
                            delivery.go_on(false);
                            return Err(answer);
                        }
                        Blame::Series { is_news } => {
                            delivery.go_on(false);
                            self.report_hold(labels, &answer.reason, is_news);
                            continue;
                        }
                        Blame::Profile => {}
                    }
                }
                Verdict::Accepted | Verdict::Refused | Verdict::TooLarge => {}
            }
            delivery.go_on(first.samples.end < chosen.series(first.series).1);
            self.settle(window, chosen, &part, &answer);
            if delivery.is_hopeless() {
                self.backlog.pass(window..=window, |_| true);
            }
            self.save();
            if answer.verdict == Verdict::Accepted && self.can_save && self.holds.count() == 0 {
                self.ledger.all_is_well();
            }
        }
    }

    /// What may be sent of this window now: the series that are not held, or else one that is.
    fn waiting(&self, window: u64, chosen: &Chosen, now: Instant) -> Vec<Piece> {
        let (mut free, mut held) = (Vec::new(), None);
        for (series, labels) in chosen.labels().enumerate() {
            let owed = self.backlog.owed().get(labels);
            let Some(owed) = owed.filter(|owed| owed.window == window) else { continue };
            let (_, samples) = chosen.series(series);
            // A changed `where` can leave a series with fewer samples than it has sent.
            let piece = Piece { series, samples: owed.done.min(samples - 1)..samples };
            if !self.holds.contains(labels) {
                free.push(piece);
            } else if self.holds.allows(labels, now) {
                held.get_or_insert(piece);
            }
        }
        if free.is_empty() { held.into_iter().collect() } else { free }
    }

    /// Takes the last word on a part.
    fn settle(&mut self, window: u64, chosen: &Chosen, part: &[Piece], answer: &Answer) {
        for piece in part {
            let (labels, samples) = chosen.series(piece.series);
            self.backlog.advance(labels, piece.samples.end, samples);
            self.holds.release(labels);
        }
        (self.obstacle, self.failures_in_a_row) = (None, 0);
        if answer.verdict == Verdict::Accepted {
            self.holds.count_success();
            self.ledger.note_part(window, Fate::Sent);
        } else {
            self.ledger.note_part(window, Fate::Refused);
            self.ledger.complain(&format!("a profile was refused: {}", answer.reason));
        }
    }

    fn report_hold(&self, labels: &SeriesLabels, reason: &str, is_news: bool) {
        self.route.tally.count(|stats| stats.retried += 1);
        if is_news {
            let labels: Vec<_> =
                labels.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
            let (name, labels) = (&self.route.name, labels.join(","));
            log::warn!("{name}: the series {{{labels}}} is stuck, and the others go on: {reason}");
        }
    }

    /// Brings the store and the stats up to date.
    fn save(&mut self) {
        let saved = self.backlog.save();
        if let (Err(error), true) = (&saved, self.can_save) {
            self.ledger
                .complain(&format!("cannot note what is sent, so a restart repeats it: {error}"));
        }
        self.can_save = saved.is_ok();
        self.holds.retain(|labels| self.backlog.owed().contains_key(labels));
        self.route.tally.count(|stats| {
            stats.stuck = self.obstacle.or(self.holds.obstacle());
            stats.held_series = self.holds.count();
        });
    }
}

/// Whether an error in reading a window is about us, as EMFILE is, and not about the file.
fn can_pass(error: &io::Error) -> bool {
    const OF_THE_FILE: [i32; 5] =
        [libc::ENOENT, libc::EIO, libc::EISDIR, libc::EBADMSG, libc::EUCLEAN];
    error.kind() == ErrorKind::OutOfMemory
        || error.raw_os_error().is_some_and(|number| !OF_THE_FILE.contains(&number))
}
