//! The web page and its queries.
//!
//! Each query is a process: it can be killed at its deadline, it shares no allocator or page table
//! with the thread that samples, and its memory goes back when it ends.

use std::io;
use std::path::Path;
use std::process::{Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use bytes::Bytes;
use clap::ValueEnum;
use rustix::thread::CapabilitySet;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::errands::{Errands, Loan};
use super::http::runtime_with;
use super::status::Status;
use super::web::{DOWNLOAD, refusal};
use super::{PARAMETERS_VARIABLE, Parameters, QueryConfig, WebQuery};
use crate::store::Queue;
use crate::view::page;

/// One query runs at a time, and the others wait.
const MOST_QUERIES: usize = 6;
const LONGEST_QUERY: Duration = Duration::from_secs(30);
const MOST_HEAP: u64 = 640 << 20;
/// While a summary leaves a query less heap than this, the query waits for it, but only so long.
const AMPLE_HEAP: u64 = 128 << 20;
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(10);
const NO_MEMORY: &str = "sampling needs all of --max-memory now; raise it, or use `nsprof report`";
const TOO_MUCH: &str = "the query needs too much time or memory; narrow it, or use `nsprof report`";

/// The page asks for the engine by its version.
const FOR_EVER: [(header::HeaderName, &str); 1] =
    [(header::CACHE_CONTROL, "private, max-age=31536000, immutable")];

struct QueryRunner {
    query_config: QueryConfig,
    errands: Arc<Errands>,
    places: Semaphore,
    turn: Semaphore,
    /// Queries start here. They must be able to read the store, which the HTTP thread cannot.
    launcher: Handle,
    /// In KiB, for answers that clients have yet to take.
    room: Arc<Semaphore>,
}

/// A body that gives its room back when it has been sent.
struct ReservedBody {
    body: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for ReservedBody {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

pub fn routes(
    stored: Queue,
    status: Arc<Status>,
    query_config: QueryConfig,
    errands: Arc<Errands>,
) -> io::Result<Router> {
    let runner = QueryRunner {
        query_config,
        places: Semaphore::new(MOST_QUERIES),
        turn: Semaphore::new(1),
        launcher: runtime_with("nsprof-queries", CapabilitySet::DAC_READ_SEARCH)?,
        room: Arc::new(Semaphore::new((errands.budget.answers >> 10).min(u32::MAX as usize))),
        errands,
    };
    let asking =
        |web_query| get(move |State(runner), RawQuery(query)| ask(web_query, runner, query));
    Ok(Router::new()
        .route("/", get(async || Html(page::served())))
        .route("/api/engine", get(async || (FOR_EVER, page::ENGINE)))
        .route("/api/newest", get(async move || newest(&stored, &status)))
        .route("/api/timeline", asking(WebQuery::Timeline))
        .route("/api/stacks", asking(WebQuery::Stacks))
        .route("/api/lines", asking(WebQuery::Lines))
        .route("/api/heat-map", asking(WebQuery::HeatMap))
        .route("/api/pprof", asking(WebQuery::Pprof))
        .with_state(Arc::new(runner)))
}

/// In milliseconds since 1970, or 0. An open page asks every few seconds, so this starts no query.
/// Its headers say which engine reads this agent's answers, and what ails the store.
fn newest(stored: &Queue, status: &Status) -> impl IntoResponse + use<> {
    let totals = status.lock();
    let unstored = totals.store_trouble().map(|trouble| {
        format!("The agent cannot store its windows ({trouble}), so these figures may be old.")
    });
    let shortfall =
        || totals.reach.shortfall().map(|it| format!("Older data is gone, since {it}."));
    let trouble = unstored.or_else(shortfall).unwrap_or_default();
    drop(totals);
    let headers = [("nsprof-engine", page::engine_version()), ("nsprof-trouble", trouble)];
    let end = stored.newest_end().and_then(|end| end.duration_since(UNIX_EPOCH).ok());
    (headers, end.unwrap_or_default().as_millis().to_string())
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
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

async fn ask(web_query: WebQuery, runner: Arc<QueryRunner>, query: Option<String>) -> Response {
    let query = query.unwrap_or_default();
    if let Err(reason) = query.parse::<Parameters>() {
        return refusal(StatusCode::BAD_REQUEST, &reason);
    }
    let Ok(_place) = runner.places.try_acquire() else {
        return refusal(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting; try again");
    };
    let _turn = runner.turn.acquire().await;
    let Some(mut loan) = borrow(&runner.errands).await else {
        return refusal(StatusCode::SERVICE_UNAVAILABLE, NO_MEMORY);
    };
    let mut process = Command::from(loan.command("query"));
    process.env(PARAMETERS_VARIABLE, query);
    process
        .args(runner.query_config.source.iter().flat_map(|it| [Path::new("--source"), it]))
        .arg("--");
    process.args(web_query.to_possible_value().map(|value| value.get_name().to_owned()));
    process.arg(&runner.query_config.store).args(&runner.query_config.symbols);
    // A client that hangs up drops this future, and so ends its query.
    let mut running = JoinSet::new();
    running.spawn_on(run(process, runner.room.available_permits() << 10), &runner.launcher);
    let ended = async {
        loop {
            match timeout(BETWEEN_LOOKS, running.join_next()).await {
                Ok(ended) => return ended.ok_or(io::ErrorKind::NotFound)??,
                Err(_) if loan.is_called_in() => return Err(io::ErrorKind::FileTooLarge.into()),
                Err(_) => {}
            }
        }
    };
    let reason = match timeout(LONGEST_QUERY, ended).await {
        Ok(Ok(Output { status, stdout: body, .. })) if status.success() => {
            let Ok(_room) = runner.room.clone().try_acquire_many_owned((body.len() >> 10) as u32)
            else {
                return refusal(StatusCode::SERVICE_UNAVAILABLE, TOO_MUCH);
            };
            let body = Bytes::from_owner(ReservedBody { body, _room });
            return match web_query {
                WebQuery::Pprof => (DOWNLOAD, body).into_response(),
                _ => body.into_response(),
            };
        }
        Ok(Err(error)) if error.kind() == io::ErrorKind::FileTooLarge => TOO_MUCH.into(),
        Ok(Ok(Output { status, stderr, .. })) if status.code() == Some(1) => {
            String::from_utf8_lossy(&stderr).trim_start_matches("nsprof: error: ").trim().to_owned()
        }
        Ok(Err(error)) => format!("cannot start a query: {error}"),
        Ok(Ok(_)) | Err(_) => TOO_MUCH.into(),
    };
    refusal(StatusCode::SERVICE_UNAVAILABLE, &reason)
}

async fn borrow(errands: &Arc<Errands>) -> Option<Loan> {
    let began = Instant::now();
    while began.elapsed() < LONGEST_WAIT {
        if let Some(loan) = errands.lend(AMPLE_HEAP, MOST_HEAP) {
            return Some(loan);
        }
        // More often than the store's thread looks, so that a run of summaries lets a query in.
        sleep(BETWEEN_LOOKS / 2).await;
    }
    errands.lend(0, MOST_HEAP)
}

/// Fails with `FileTooLarge` as soon as the process has printed more than `most_bytes`.
async fn run(mut process: Command, most_bytes: usize) -> io::Result<Output> {
    process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let (mut child, mut stdout) = (process.kill_on_drop(true).spawn()?, Vec::new());
    let printed = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    if printed.take(most_bytes as u64 + 1).read_to_end(&mut stdout).await? > most_bytes {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    Ok(Output { stdout, ..child.wait_with_output().await? })
}
