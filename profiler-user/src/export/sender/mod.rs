//! Takes one destination through the queue. Each series gets its windows oldest first.

mod delivery;

use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant, SystemTime};

use delivery::Delivery;
use tokio::sync::watch;

use super::backlog::Backlog;
use super::client::Reply;
use super::held_series::HeldSeries;
use super::pause;
use super::reporter::{Outcome, Reporter};
use super::response::{ResponseClass, StuckReason};
use super::route::Route;
use super::selection::SeriesLabels;
use crate::store::{Name, Queue};

/// With so many series held back, no further window is begun, which bounds memory and the note.
const MOST_HELD: usize = 4096;

pub struct Sender {
    route: Route,
    queue: Queue,
    backlog: Backlog,
    held_series: HeldSeries,
    reporter: Reporter,
    closing: watch::Receiver<Option<Instant>>,
    side_by_side: usize,
    /// Whether the server has given a final answer since it last failed as a whole.
    is_answering: bool,
    /// What the server has said in this round about the age of what it takes.
    oldest_taken: Option<SystemTime>,
    /// What keeps the whole destination waiting.
    stuck_reason: Option<StuckReason>,
    failures_in_a_row: u32,
    can_save: bool,
}

impl Sender {
    pub fn new(route: Route, queue: Queue, closing: watch::Receiver<Option<Instant>>) -> Self {
        let keys = route.selection.keys().clone();
        let backlog = Backlog::load(queue.clone(), route.cursor_id.clone(), keys);
        let resumed = backlog.cursor().saturating_add(1)..=backlog.front();
        Self {
            reporter: Reporter::new(route.name.clone(), route.stats.clone(), resumed),
            route,
            queue,
            backlog,
            held_series: HeldSeries::default(),
            closing,
            side_by_side: super::most_connections(),
            is_answering: false,
            oldest_taken: None,
            stuck_reason: None,
            failures_in_a_row: 0,
            can_save: true,
        }
    }

    pub async fn run(mut self) {
        let (mut newest, mut closing) = (self.queue.subscribe(), self.closing.clone());
        loop {
            let is_last_round =
                closing.borrow_and_update().is_some() || closing.has_changed().is_err();
            let last_window = *newest.borrow_and_update();
            if is_last_round {
                self.held_series.hurry();
            }
            let outcome = self.drain(last_window).await;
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
            self.is_answering = false;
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
    async fn drain(&mut self, last_window: u64) -> Result<(), Reply> {
        // Series that fall due later wait for the next round, which also sees newer windows.
        let now = Instant::now();
        self.oldest_taken = None;
        loop {
            let (cursor, front) = (self.backlog.cursor(), self.backlog.front());
            self.reporter.close(0..=cursor, Outcome::Empty);
            let [oldest, unbegun] = [cursor, front].map(|it| self.queue.next(it.checked_add(1)?));
            self.route.stats.lock().waiting_since = oldest.map(|entry| entry.end);
            let unbegun = unbegun.map(|entry| entry.first).filter(|&first| first <= last_window);
            let window = self.next_window(unbegun, now).filter(|_| !self.is_out_of_time());
            let Some(window) = window else { return Ok(()) };
            match self.backlog.hold_next(window) {
                Some(entry) if entry.first == window => self.visit(&entry, now).await?,
                // It was deleted a moment ago, and is counted when the next is begun.
                _ if window > front => {}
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
        let read = match self.is_too_old(entry) {
            true => Err(ErrorKind::NotFound.into()),
            false => self.queue.read(entry),
        };
        let mut window = match read {
            Ok(window) => window,
            Err(error) if can_pass(&error) => {
                let class = ResponseClass::Later(StuckReason::Local, Duration::ZERO);
                return Err(Reply::new(class, format!("cannot read a window: {error}")));
            }
            Err(error) => {
                let is_gone = error.kind() == ErrorKind::NotFound;
                if !is_gone {
                    self.reporter
                        .complain(&format!("a window is damaged, and is not sent: {error}"));
                }
                self.begin(entry, []);
                self.give_up(
                    entry.numbers(),
                    if is_gone { Outcome::Expired } else { Outcome::Refused },
                );
                return Ok(());
            }
        };
        self.route.unnamed.apply(&mut window);
        let selected = self.route.selection.choose(&window, &self.backlog.keys_of(entry.first));
        self.begin(entry, selected.labels());
        self.backlog.pass(entry.numbers(), |labels| !selected.has(labels));
        Delivery::new(self, entry, &selected).run(now).await?;
        let mut owed = selected.labels().filter_map(|labels| self.backlog.owed().get(labels));
        if owed.all(|owed| owed.window > entry.last) {
            self.reporter.close(entry.numbers(), Outcome::Empty);
        }
        Ok(())
    }

    /// Does nothing for a file that is already begun.
    fn begin<'a>(&mut self, entry: &Name, series: impl IntoIterator<Item = &'a SeriesLabels>) {
        let front = self.backlog.front();
        if entry.first > front {
            // A new destination is owed nothing that left the store before it came.
            let gone = if front == 0 { 0 } else { entry.first - front - 1 };
            self.route.stats.lock().expired += gone;
            self.backlog.begin(entry.numbers(), series);
            self.reporter.begin(entry.numbers());
        }
    }

    fn give_up(&mut self, windows: RangeInclusive<u64>, outcome: Outcome) {
        self.backlog.pass(windows.clone(), |_| true);
        self.reporter.close(windows, outcome);
    }

    /// A long backlog that the server would only refuse must not hold up new windows.
    fn is_too_old(&self, entry: &Name) -> bool {
        self.oldest_taken.is_some_and(|oldest| entry.start <= oldest)
    }

    fn is_out_of_time(&self) -> bool {
        self.closing.borrow().is_some_and(|last| Instant::now() > last)
    }

    /// How many may be on their way. A server that may be down is tried with one.
    fn most_requests(&self) -> usize {
        match self.is_answering {
            _ if self.is_out_of_time() => 0,
            true => self.side_by_side,
            false => 1,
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
