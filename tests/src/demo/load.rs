//! The shop's customers. They come at a fixed rate, however slowly they are served.

use std::cmp::Reverse;
use std::fmt;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::network;
use super::server::NGINX_PORT;
use crate::Scene;

/// Each with its requests a second. The services' leaks are sized for these rates.
pub(super) const ROUTES: &[(&str, u32)] = &[
    ("/storefront/product", 7),
    ("/storefront/orders", 2),
    ("/storefront/checkout", 2),
    ("/storefront/reserve", 1),
    ("/recommend/similar", 5),
    ("/search/find", 5),
    ("/inventory/count", 5),
    ("/inventory/restock", 1),
    ("/inventory/transfer", 3),
    ("/pricing/quote", 7),
    ("/shipping/estimate", 2),
];

/// A request beyond these is not sent, and counts as failed.
const MOST_IN_FLIGHT: usize = 128;

pub struct Request {
    pub route: &'static str,
    pub latency: Duration,
    pub succeeded: bool,
}

/// Displayed as one line.
pub struct Requests(pub Vec<Request>);

/// No more requests are sent once this is dropped.
pub(super) struct Load {
    ended: Receiver<Request>,
    _running: Sender<()>,
}

impl Load {
    pub(super) fn start(scene: &Scene) -> Self {
        let ((report, ended), (running, stop)) = (mpsc::channel(), mpsc::channel());
        network::spawn(scene, move || send_until(&stop, &report));
        Self { ended, _running: running }
    }

    pub(super) fn take_requests(&self) -> Requests {
        Requests(self.ended.try_iter().collect())
    }
}

fn send_until(stop: &Receiver<()>, report: &Sender<Request>) {
    let mut schedule = Vec::from_iter(ROUTES.iter().map(|it| (Instant::now() + gap(it.1), it)));
    let mut in_flight: Vec<JoinHandle<_>> = Vec::new();
    while let Some((due, (route, rate))) = schedule.iter_mut().min_by_key(|(due, _)| *due) {
        let wait = due.saturating_duration_since(Instant::now());
        if stop.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        // After a suspension, the requests that were missed are not made up for.
        *due = (*due + gap(*rate)).max(Instant::now());
        in_flight.retain(|request| !request.is_finished());
        let (route, report) = (*route, report.clone());
        if in_flight.len() < MOST_IN_FLIGHT {
            in_flight.push(thread::spawn(move || report.send(Request::send(route))));
        } else {
            let _ = report.send(Request { route, latency: Duration::ZERO, succeeded: false });
        }
    }
}

/// Even gaps would keep step with the sampling timer, which would always meet the same code.
fn gap(rate: u32) -> Duration {
    Duration::from_millis(fastrand::u64(750..=1250)) / rate
}

impl Request {
    fn send(route: &'static str) -> Self {
        let start = Instant::now();
        let succeeded = network::get(NGINX_PORT, route).is_ok();
        Self { route, latency: start.elapsed(), succeeded }
    }
}

impl Requests {
    /// The longest latency of a route, or zero if none of its requests has ended.
    pub fn slowest(&self, route: &str) -> Duration {
        let theirs = self.0.iter().filter(|request| request.route == route);
        theirs.map(|request| request.latency).max().unwrap_or_default()
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let failed = self.0.iter().filter(|request| !request.succeeded).count();
        let mut routes = Vec::from_iter(ROUTES.iter().map(|(it, _)| (it, self.slowest(it))));
        routes.sort_by_key(|(_, latency)| Reverse(*latency));
        let slowest =
            routes[..3].iter().map(|(route, it)| format!("{route} {} ms", it.as_millis()));
        let slowest = Vec::from_iter(slowest).join(", ");
        write!(formatter, "{} requests, {failed} failed; slowest: {slowest}", self.0.len())
    }
}
