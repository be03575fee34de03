//! The routes of `--web`.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{RawQuery, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Router, middleware};
use tokio::sync::Semaphore;

use super::errands::Errands;
use super::live::Subscriber;
use super::status::Status;
use super::{QueryConfig, page_routes};
use crate::store::Queue;

const DEFAULT_SECONDS: u64 = 30;
const MOST_SECONDS: u64 = 300;
const MOST_AT_ONCE: usize = 2;
pub const DOWNLOAD: [(HeaderName, &str); 2] = [
    (header::CONTENT_TYPE, "application/octet-stream"),
    (header::CONTENT_DISPOSITION, r#"attachment; filename="profile.pb.gz""#),
];

pub fn routes(
    subscriber: Subscriber,
    stored: Queue,
    status: Arc<Status>,
    query_config: QueryConfig,
    errands: Arc<Errands>,
) -> std::io::Result<Router> {
    let turns = Arc::new(Semaphore::new(MOST_AT_ONCE));
    Ok(Router::new()
        .route("/debug/pprof/profile", get(profile))
        .with_state((subscriber, turns))
        .merge(page_routes::routes(stored, status, query_config, errands)?)
        .layer(middleware::from_fn(page_routes::keep_other_sites_out)))
}

async fn profile(
    State((subscriber, turns)): State<(Subscriber, Arc<Semaphore>)>,
    RawQuery(query): RawQuery,
) -> Response {
    let query = query.unwrap_or_default();
    let mut given = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == "seconds");
    let seconds = given.next().map_or(Some(DEFAULT_SECONDS), |(_, text)| text.parse().ok());
    let seconds = seconds.filter(|_| given.next().is_none());
    let Some(seconds) = seconds.filter(|seconds| (1..=MOST_SECONDS).contains(seconds)) else {
        let reason = format!("seconds must be a whole number from 1 to {MOST_SECONDS}");
        return refusal(StatusCode::BAD_REQUEST, &reason);
    };
    let Ok(turn) = turns.try_acquire_owned() else {
        let reason =
            format!("{MOST_AT_ONCE} profiles are being collected already; try again later");
        return refusal(StatusCode::TOO_MANY_REQUESTS, &reason);
    };
    // A task keeps its turn when the client hangs up, which limits how often windows are cut.
    let collecting = tokio::spawn(async move {
        let _turn = turn;
        let mut body = Vec::new();
        subscriber.collect(Duration::from_secs(seconds)).await?.write_gzipped(&mut body)?;
        anyhow::Ok(body)
    });
    match collecting.await.unwrap_or_else(|error| Err(error.into())) {
        Ok(body) => (DOWNLOAD, body).into_response(),
        Err(error) => refusal(StatusCode::SERVICE_UNAVAILABLE, &error.to_string()),
    }
}

/// With this header, pprof shows the reason to its user.
pub fn refusal(status: StatusCode, reason: &str) -> Response {
    (status, [("x-go-pprof", "1")], format!("{reason}\n")).into_response()
}
