//! The web page and its queries.
//!
//! Each query is a process: it can be killed at its deadline, it shares no allocator or page table
//! with the thread that samples, and its memory goes back when it ends.

use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use clap::ValueEnum;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::web::{DOWNLOAD, refusal};
use super::{Archive, Parameters, Question};
use crate::view::page;

/// One runs, and the others wait.
const MOST_QUERIES: usize = 6;
const LONGEST_QUERY: Duration = Duration::from_secs(30);

struct Desk {
    archive: Archive,
    places: Semaphore,
    turn: Semaphore,
}

pub fn routes(archive: Archive) -> Router {
    let desk = Desk { archive, places: Semaphore::new(MOST_QUERIES), turn: Semaphore::new(1) };
    let asking = |question| get(move |State(desk), RawQuery(query)| ask(question, desk, query));
    Router::new()
        .route("/", get(async || Html(page::served())))
        .route("/api/timeline", asking(Question::Timeline))
        .route("/api/stacks", asking(Question::Stacks))
        .route("/api/pprof", asking(Question::Pprof))
        .with_state(Arc::new(desk))
}

/// Another site's page cannot read our answers, but it could keep us busy, or frame our page.
pub async fn keep_other_sites_out(request: Request, next: Next) -> Response {
    let site = request.headers().get("sec-fetch-site");
    if site.is_some_and(|site| site != "same-origin" && site != "none")
        && request.uri().path() != "/"
    {
        return refusal(StatusCode::FORBIDDEN, "another site's page may not ask this");
    }
    let mut response = next.run(request).await;
    let headers = [
        (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn ask(question: Question, desk: Arc<Desk>, query: Option<String>) -> Response {
    let query = query.unwrap_or_default();
    if let Err(reason) = query.parse::<Parameters>() {
        return refusal(StatusCode::BAD_REQUEST, &reason);
    }
    let Ok(_place) = desk.places.try_acquire() else {
        return refusal(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting; try again");
    };
    let _turn = desk.turn.acquire().await;
    let mut process = Command::new("/proc/self/exe");
    process.arg0("nsprof").arg("query").arg(format!("--parameters={query}")).arg("--");
    process.args(question.to_possible_value().map(|value| value.get_name().to_owned()));
    process.arg(&desk.archive.store).args(&desk.archive.symbols);
    // A client that hangs up drops this future, and so ends its query.
    let running = process.stdin(Stdio::null()).kill_on_drop(true).output();
    let reason = match timeout(LONGEST_QUERY, running).await {
        Ok(Ok(Output { status, stdout, .. })) if status.success() => {
            return match question {
                Question::Pprof => (DOWNLOAD, stdout).into_response(),
                _ => ([(header::CONTENT_TYPE, "application/json")], stdout).into_response(),
            };
        }
        Ok(Ok(Output { status, stderr, .. })) if status.code() == Some(1) => {
            String::from_utf8_lossy(&stderr).trim_start_matches("nsprof: error: ").trim().to_owned()
        }
        Ok(Err(error)) => format!("cannot start a query: {error}"),
        Ok(Ok(_)) | Err(_) => {
            "the query needs too much time or memory; narrow it, or use `nsprof report`".into()
        }
    };
    refusal(StatusCode::SERVICE_UNAVAILABLE, &reason)
}
