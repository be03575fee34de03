//! Takes one destination through the queue. Each series gets its windows oldest first.

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::backlog::Backlog;
use super::client::Reply;
use super::held_series::{Blame, HeldSeries};
use super::pause;
use super::reporter::{Outcome, Reporter};
use super::response::{ResponseClass, StuckReason};
use super::route::Route;
use super::selection::{SelectedWindow, SeriesLabels};
use super::splitter::{Piece, Splitter};
use crate::store::{Name, Queue};

/// With so many series held back, no further window is begun, which bounds memory and the note.
const MOST_HELD: usize = 4096;

pub struct Sender {
    route: Route,
    queue: Queue,
    backlog: Backlog,
    held_series: HeldSeries,
    reporter: Reporter,
    /// The window that a failure interrupted.
    interrupted: Option<(u64, Splitter)>,
    /// What keeps the whole destination waiting.
    stuck_reason: Option<StuckReason>,
    failures_in_a_row: u32,
    can_save: bool,
}

impl Sender {
    pub fn new(route: Route, queue: Queue) -> Self {
        let keys = route.selection.keys().clone();
        let backlog = Backlog::load(queue.clone(), route.cursor_id.clone(), keys);
        let resumed = backlog.cursor().saturating_add(1)..=backlog.front();
        Self {
            reporter: Reporter::new(route.name.clone(), route.stats.clone(), resumed),
            route,
            queue,
            backlog,
            held_series: HeldSeries::default(),
            interrupted: None,
            stuck_reason: None,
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
                self.held_series.hurry();
            }
            let outcome = self.drain().await;
            self.stuck_reason = outcome.as_ref().err().and_then(|reply| reply.class.stuck_reason());
            self.save();
            if let (Err(Reply { reason, .. }), Some(stuck_reason)) = (&outcome, self.stuck_reason) {
                self.route.stats.lock().retried += 1;
                let code: &str = stuck_reason.into();
                self.reporter.complain(&format!("stuck ({code}), so windows wait: {reason}"));
            }
            if is_last_round {
                return;
            }
            let Err(Reply { class, .. }) = outcome else {
                let due = self.held_series.next_due();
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
            let resume_at = Instant::now() + pause::after(self.failures_in_a_row, class.asked());
            tokio::select! {
                () = tokio::time::sleep_until(resume_at.into()) => {}
                // A server that asked for a pause gets no last try.
                _ = closing.changed() => if !class.asked().is_zero() { return },
            }
        }
    }

    /// Sends what may be sent now, up to the first answer that calls for a pause.
    async fn drain(&mut self) -> Result<(), Reply> {
        let entries = self.queue.after(self.backlog.cursor());
        let from = |window| entries.get(entries.partition_point(|entry| entry.first < window));
        // Series that fall due later wait for the next round, which also sees newer windows.
        let now = Instant::now();
        loop {
            let (cursor, front) = (self.backlog.cursor(), self.backlog.front());
            self.reporter.close(0..=cursor, Outcome::Empty);
            self.route.stats.lock().waiting_since = from(cursor.saturating_add(1)).map(|it| it.end);
            let unbegun = from(front.saturating_add(1)).map(|entry| entry.first);
            let Some(window) = self.next_window(unbegun, now) else { return Ok(()) };
            match from(window) {
                Some(entry) if entry.first == window => self.visit(entry, now).await?,
                next => {
                    let last_gone = next.map_or(front, |entry| front.min(entry.first - 1));
                    self.give_up(window..=last_gone, Outcome::Expired);
                }
            }
            self.save();
            // Empty and expired windows wait for nothing, and other destinations share the thread.
            tokio::task::yield_now().await;
        }
    }

    fn next_window(&mut self, unbegun: Option<u64>, now: Instant) -> Option<u64> {
        let owed = self.backlog.owed();
        let allowed = owed.iter().filter(|(labels, _)| self.held_series.allows(labels, now));
        (allowed.map(|(_, owed)| owed.window).min())
            .or(unbegun.filter(|_| self.held_series.count() < MOST_HELD))
            .or_else(|| Some(owed.get(self.held_series.give_turn(now)?)?.window))
    }

    async fn visit(&mut self, entry: &Name, now: Instant) -> Result<(), Reply> {
        let (sequence, age) = (entry.first, entry.start.elapsed().unwrap_or_default());
        let is_too_old = self.route.protocol.longest_delay().is_some_and(|longest| age > longest);
        let read =
            if is_too_old { Err(ErrorKind::NotFound.into()) } else { self.queue.read(entry) };
        let mut window = match read {
            Ok(window) => window,
            Err(error) if can_pass(&error) => {
                let class = ResponseClass::Later(StuckReason::Local, Duration::ZERO);
                return Err(Reply { class, reason: format!("cannot read a window: {error}") });
            }
            Err(error) => {
                let is_gone = error.kind() == ErrorKind::NotFound;
                if !is_gone {
                    self.reporter
                        .complain(&format!("a window is damaged, and is not sent: {error}"));
                }
                self.begin(sequence, []);
                self.give_up(
                    sequence..=sequence,
                    if is_gone { Outcome::Expired } else { Outcome::Refused },
                );
                return Ok(());
            }
        };
        self.route.unnamed.apply(&mut window);
        let selected = self.route.selection.choose(&window, &self.backlog.keys_of(sequence));
        self.begin(sequence, selected.labels());
        self.backlog.pass(sequence..=sequence, |labels| !selected.has(labels));

        let resumed = self.interrupted.take_if(|(interrupted, _)| *interrupted == sequence);
        let mut splitter = resumed.map(|(_, splitter)| splitter).unwrap_or_default();
        if let Err(reply) = self.deliver(sequence, &selected, &mut splitter, now).await {
            self.interrupted = Some((sequence, splitter));
            return Err(reply);
        }
        let owed = self.backlog.owed();
        if !selected.labels().filter_map(|labels| owed.get(labels)).any(|it| it.window <= sequence)
        {
            self.reporter.close(sequence..=sequence, Outcome::Empty);
        }
        Ok(())
    }

    /// Does nothing for a window that is already begun.
    fn begin<'a>(&mut self, window: u64, series: impl IntoIterator<Item = &'a SeriesLabels>) {
        let front = self.backlog.front();
        if window > front {
            // A new destination is owed nothing that left the store before it came.
            let gone = if front == 0 { 0 } else { window - front - 1 };
            self.route.stats.lock().expired += gone;
            self.backlog.begin(window, series);
            self.reporter.begin(window);
        }
    }

    fn give_up(&mut self, windows: RangeInclusive<u64>, outcome: Outcome) {
        self.backlog.pass(windows.clone(), |_| true);
        self.reporter.close(windows, outcome);
    }

    async fn deliver(
        &mut self,
        window: u64,
        selected: &SelectedWindow<'_>,
        splitter: &mut Splitter,
        now: Instant,
    ) -> Result<(), Reply> {
        loop {
            let part = splitter.next_part(&self.waiting(window, selected, now));
            let Some(first) = part.first() else { return Ok(()) };
            let reply = match self.route.protocol.encode(&selected.part(&part)) {
                Some(body) => self.route.client.send(body).await,
                None => {
                    Reply { class: ResponseClass::TooLarge, reason: "a stack is too big".into() }
                }
            };
            match reply.class {
                ResponseClass::Later(..) => return Err(reply),
                ResponseClass::TooLarge if splitter.halve(&part) => continue,
                // Halving finds the series that the server objects to, if it is only some.
                ResponseClass::Throttled(_) | ResponseClass::Unclear if part.len() > 1 => {
                    splitter.halve(&part);
                    if reply.class != ResponseClass::Throttled(Duration::ZERO) {
                        return Err(reply);
                    }
                    self.route.stats.lock().retried += 1;
                    continue;
                }
                ResponseClass::Throttled(_) | ResponseClass::Unclear => {
                    let (labels, _) = selected.series(first.series);
                    match self.held_series.failed(labels, reply.class, Instant::now()) {
                        Blame::Server => {
                            splitter.go_on(false);
                            return Err(reply);
                        }
                        Blame::Series { is_news } => {
                            splitter.go_on(false);
                            self.report_held(labels, &reply.reason, is_news);
                            continue;
                        }
                        Blame::Profile => {}
                    }
                }
                ResponseClass::Accepted | ResponseClass::Refused | ResponseClass::TooLarge => {}
            }
            splitter.go_on(first.samples.end < selected.series(first.series).1);
            self.settle(window, selected, &part, &reply);
            if splitter.is_hopeless() {
                self.backlog.pass(window..=window, |_| true);
            }
            self.save();
            if reply.class == ResponseClass::Accepted
                && self.can_save
                && self.held_series.count() == 0
            {
                self.reporter.all_is_well();
            }
        }
    }

    /// What may be sent of this window now: the series that are not held, or else one that is.
    fn waiting(&self, window: u64, selected: &SelectedWindow, now: Instant) -> Vec<Piece> {
        let (mut free, mut held) = (Vec::new(), None);
        for (series, labels) in selected.labels().enumerate() {
            let owed = self.backlog.owed().get(labels);
            let Some(owed) = owed.filter(|owed| owed.window == window) else { continue };
            let (_, samples) = selected.series(series);
            // A changed `where` can leave a series with fewer samples than it has sent.
            let piece = Piece { series, samples: owed.done.min(samples - 1)..samples };
            if !self.held_series.contains(labels) {
                free.push(piece);
            } else if self.held_series.allows(labels, now) {
                held.get_or_insert(piece);
            }
        }
        if free.is_empty() { held.into_iter().collect() } else { free }
    }

    /// Records the server's final answer for a part: it is either sent or refused.
    fn settle(&mut self, window: u64, selected: &SelectedWindow, part: &[Piece], reply: &Reply) {
        for piece in part {
            let (labels, samples) = selected.series(piece.series);
            self.backlog.advance(labels, piece.samples.end, samples);
            self.held_series.release(labels);
        }
        (self.stuck_reason, self.failures_in_a_row) = (None, 0);
        if reply.class == ResponseClass::Accepted {
            self.held_series.count_success();
            self.reporter.note_part(window, Outcome::Sent);
        } else {
            self.reporter.note_part(window, Outcome::Refused);
            self.reporter.complain(&format!("a profile was refused: {}", reply.reason));
        }
    }

    fn report_held(&self, labels: &SeriesLabels, reason: &str, is_news: bool) {
        self.route.stats.lock().retried += 1;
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
            self.reporter
                .complain(&format!("cannot note what is sent, so a restart repeats it: {error}"));
        }
        self.can_save = saved.is_ok();
        self.held_series.retain(|labels| self.backlog.owed().contains_key(labels));
        let mut stats = self.route.stats.lock();
        (stats.stuck, stats.held_series) =
            (self.stuck_reason.or(self.held_series.stuck_reason()), self.held_series.count());
    }
}

/// Whether an error in reading a window is about us, as EMFILE is, and not about the file.
fn can_pass(error: &io::Error) -> bool {
    const OF_THE_FILE: [i32; 5] =
        [libc::ENOENT, libc::EIO, libc::EISDIR, libc::EBADMSG, libc::EUCLEAN];
    error.kind() == ErrorKind::OutOfMemory
        || error.raw_os_error().is_some_and(|number| !OF_THE_FILE.contains(&number))
}
