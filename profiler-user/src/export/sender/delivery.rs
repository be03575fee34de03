//! Sends one stored file: its requests side by side, and what each answer means for its series.

use std::time::{Duration, Instant};

use tokio::task::JoinSet;

use super::Sender;
use crate::export::client::Reply;
use crate::export::held_series::Blame;
use crate::export::reporter::Outcome;
use crate::export::response::ResponseClass;
use crate::export::selection::{SelectedWindow, SeriesLabels};
use crate::export::splitter::{Piece, Rest, Splitter};
use crate::store::Name;

/// Each saving syncs a file, so it is not done for each answer.
const BETWEEN_SAVINGS: Duration = Duration::from_secs(1);
/// A series that is throttled so often in a row may be larger than the server's burst.
const THROTTLES_BEFORE_HALVING: u32 = 2;
/// Halves are no twins of a whole that the server may have, so that is given more tries.
const THROTTLES_BEFORE_HALVING_IN_DOUBT: u32 = 6;

pub(super) struct Delivery<'a> {
    sender: &'a mut Sender,
    entry: &'a Name,
    selected: &'a SelectedWindow<'a>,
    splitter: Splitter,
}

/// A request, and which of its pieces the server may have had before it.
struct Sent {
    part: Vec<Piece>,
    were_in_doubt: Vec<bool>,
}

impl<'a> Delivery<'a> {
    pub fn new(sender: &'a mut Sender, entry: &'a Name, selected: &'a SelectedWindow) -> Self {
        let splitter = Splitter::new(sender.route.protocol.takes_all_or_nothing());
        Self { sender, entry, selected, splitter }
    }

    /// Sends what may be sent now, up to the first answer that calls for a pause.
    pub async fn run(mut self, now: Instant) -> Result<(), Reply> {
        loop {
            let parts = self.splitter.parts(self.waiting(now));
            if parts.is_empty() || self.sender.is_out_of_time() {
                return Ok(());
            }
            self.send_all(parts).await?;
            self.sender.save();
        }
    }

    fn waiting(&self, now: Instant) -> Vec<Rest> {
        let Sender { backlog, held_series, .. } = &*self.sender;
        let rests = self.selected.labels().enumerate().filter_map(|(series, labels)| {
            let owed = backlog.owed().get(labels).filter(|it| it.window == self.entry.first)?;
            let (_, samples) = self.selected.series(series);
            held_series.allows(labels, now).then(|| Rest {
                // A changed `where` can leave a series with fewer samples than it has sent.
                piece: Piece { series, samples: owed.done.min(samples - 1)..samples },
                too_long: owed.too_long,
                is_held: held_series.contains(labels),
            })
        });
        rests.collect()
    }

    /// After a failure no request is begun, but those on their way are waited for.
    async fn send_all(&mut self, parts: Vec<Vec<Piece>>) -> Result<(), Reply> {
        let (mut parts, mut requests) = (parts.into_iter(), JoinSet::new());
        let (mut failure, mut saved) = (None::<Reply>, Instant::now());
        loop {
            while failure.is_none()
                && requests.len() < self.sender.most_requests()
                && let Some(part) = parts.next()
            {
                requests.spawn(self.send(part));
            }
            let saving = tokio::time::sleep_until((saved + BETWEEN_SAVINGS).into());
            let answered = tokio::select! {
                answered = requests.join_next() => answered,
                () = saving => {
                    self.sender.save();
                    saved = Instant::now();
                    continue;
                }
            };
            let Some(answered) = answered else { return failure.map_or(Ok(()), Err) };
            let (sent, reply) = answered.expect("a request neither panics nor is cancelled");
            if let Err(reply) = self.take_in(&sent, reply) {
                failure = failure.into_iter().chain([reply]).max_by_key(|it| it.class.asked());
            }
            if self.sender.is_out_of_time() {
                self.sender.save();
            }
        }
    }

    fn send(&mut self, part: Vec<Piece>) -> impl Future<Output = (Sent, Reply)> + use<> {
        let body = self.sender.route.protocol.encode(&self.selected.part(&part));
        let request = body.map(|body| self.sender.route.client.send(body));
        // The agent may end before the answer comes.
        let doubt = |piece: &Piece| {
            self.sender.backlog.set_doubt(self.selected.series(piece.series).0, true)
        };
        let sent = Sent { were_in_doubt: part.iter().map(doubt).collect(), part };
        async move {
            match request {
                Some(request) => (sent, request.await),
                None => (sent, Reply::new(ResponseClass::TooLarge, "a stack is too big".into())),
            }
        }
    }

    /// Fails if the whole destination is to pause.
    fn take_in(&mut self, sent: &Sent, reply: Reply) -> Result<(), Reply> {
        let mut must_pause = false;
        for (piece, &was_in_doubt) in sent.part.iter().zip(&sent.were_in_doubt) {
            let (labels, samples) = self.selected.series(piece.series);
            self.sender.backlog.set_doubt(labels, was_in_doubt || reply.may_be_stored);
            match reply.class {
                ResponseClass::Accepted => {
                    self.sender.route.stats.lock().repeated += u64::from(was_in_doubt);
                    self.settle(piece.series, piece.samples.end, &reply);
                }
                ResponseClass::Later(..) => must_pause = true,
                ResponseClass::Throttled(_) | ResponseClass::Unclear => {
                    must_pause |= self.hold(piece, &reply);
                }
                ResponseClass::Refused | ResponseClass::TooLarge if sent.part.len() > 1 => {
                    self.splitter.separate();
                }
                ResponseClass::TooLarge if piece.samples.len() > 1 => {
                    self.sender.backlog.shorten(labels, piece.samples.len());
                }
                ResponseClass::TooLarge if self.splitter.count_oversized(piece.series) => {
                    self.settle(piece.series, samples, &reply);
                }
                ResponseClass::Refused | ResponseClass::TooLarge => {
                    self.settle(piece.series, piece.samples.end, &reply);
                }
            }
        }
        if must_pause { Err(reply) } else { Ok(()) }
    }

    /// Holds a series back, and says whether the server as a whole seems to be at fault.
    fn hold(&mut self, piece: &Piece, reply: &Reply) -> bool {
        let (labels, _) = self.selected.series(piece.series);
        let Sender { backlog, held_series, .. } = &mut *self.sender;
        let blame = held_series.failed(labels, reply.class, Instant::now());
        let patience = match backlog.owed().get(labels) {
            Some(owed) if owed.is_in_doubt => THROTTLES_BEFORE_HALVING_IN_DOUBT,
            Some(owed) if owed.too_long.is_some() => 1,
            _ => THROTTLES_BEFORE_HALVING,
        };
        if reply.class != ResponseClass::Unclear && held_series.failures(labels) >= patience {
            backlog.shorten(labels, piece.samples.len());
        }
        match blame {
            Blame::Server => return true,
            Blame::Series { is_news } => self.report_held(labels, &reply.reason, is_news),
            Blame::Profile => self.settle(piece.series, piece.samples.end, reply),
        }
        false
    }

    /// Records the server's final answer for a series' samples up to `done`.
    fn settle(&mut self, series: usize, done: usize, reply: &Reply) {
        let (sender, (labels, samples)) = (&mut *self.sender, self.selected.series(series));
        sender.backlog.advance(labels, done, samples, self.entry.last);
        sender.held_series.release(labels);
        (sender.stuck_reason, sender.failures_in_a_row, sender.is_answering) = (None, 0, true);
        sender.oldest_taken = reply.oldest_taken.or(sender.oldest_taken);
        let outcome = if reply.class == ResponseClass::Accepted {
            sender.held_series.count_success();
            if sender.can_save && sender.held_series.count() == 0 {
                sender.reporter.all_is_well();
            }
            Outcome::Sent
        } else {
            sender.reporter.complain(&format!("a profile was refused: {}", reply.reason));
            if sender.is_too_old(self.entry) { Outcome::Expired } else { Outcome::Refused }
        };
        sender.reporter.note_part(self.entry.numbers(), outcome);
    }

    fn report_held(&self, labels: &SeriesLabels, reason: &str, is_news: bool) {
        self.sender.route.stats.lock().retried += 1;
        if is_news {
            let labels: Vec<_> =
                labels.iter().map(|(key, value)| format!("{key}={value:?}")).collect();
            let (name, labels) = (&self.sender.route.name, labels.join(","));
            log::warn!("{name}: the series {{{labels}}} is stuck, and the others go on: {reason}");
        }
    }
}
