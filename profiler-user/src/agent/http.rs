//! The agent's listening sockets, and the thread that serves them.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use rustix::thread::CapabilitySet;
use tokio::runtime::Handle;

use super::connections::{Client, LimitedListener, most_connections, note_activity};
use super::token::{self, Token};
use crate::kernel::privileges;

/// What a thread that runs tasks keeps open.
pub const RUNTIME_DESCRIPTORS: usize = 4;

pub struct Listeners {
    metrics: Option<TcpListener>,
    web: Option<TcpListener>,
}

impl Listeners {
    pub fn bind(metrics: Option<SocketAddr>, web: Option<SocketAddr>) -> Result<Self> {
        let bind = |flag: &str, address: SocketAddr| {
            TcpListener::bind(address).with_context(|| format!("cannot listen on {flag} {address}"))
        };
        Ok(Self {
            metrics: metrics.map(|address| bind("--listen", address)).transpose()?,
            web: web.map(|address| bind("--web", address)).transpose()?,
        })
    }

    pub(super) fn has_web(&self) -> bool {
        self.web.is_some()
    }

    /// The most that serving has open at once.
    pub(super) fn descriptors(&self) -> usize {
        /// For reading `/proc`.
        const PASSING: usize = 4;
        /// Its pipes and its pidfd.
        const OF_A_QUERY: usize = 6;
        let sockets = self.metrics.iter().chain(&self.web).count();
        // One more has been accepted, and waits for a place.
        sockets * (most_connections() + 1)
            + sockets.min(1) * (RUNTIME_DESCRIPTORS + PASSING)
            + usize::from(self.has_web()) * (RUNTIME_DESCRIPTORS + OF_A_QUERY)
    }

    /// `web` is called only if there is a socket for it.
    pub(super) fn serve(
        self,
        metrics: Router,
        token: Option<Arc<Token>>,
        web: impl FnOnce() -> io::Result<Router>,
    ) -> io::Result<()> {
        let mut servers = Vec::new();
        if let Some(listener) = self.metrics {
            log::info!("metrics at http://{}/metrics", listener.local_addr()?);
            servers.push((listener, metrics));
        }
        if let Some((listener, token)) = self.web.zip(token) {
            let (address, mut web) = (listener.local_addr()?, web()?);
            token.announce(address);
            web = web.layer(middleware::from_fn_with_state(token, token::require));
            if address.ip().to_canonical().is_loopback() {
                web = web.layer(middleware::from_fn(only_local_hosts));
            } else {
                log::warn!(
                    "--web has no TLS: its token and its profiles cross the network as they are"
                );
            }
            servers.push((listener, web));
        }
        if servers.is_empty() {
            return Ok(());
        }
        let runtime = runtime_with("nsprof-http", CapabilitySet::empty())?;
        for (listener, routes) in servers {
            let _inside = runtime.enter();
            listener.set_nonblocking(true)?;
            let listener = LimitedListener::new(tokio::net::TcpListener::from_std(listener)?);
            let routes = routes.layer(middleware::from_fn(note_activity));
            let service = routes.into_make_service_with_connect_info::<Client>();
            runtime.spawn(axum::serve(listener, service).into_future());
        }
        Ok(())
    }
}

/// Starts a thread that runs tasks, with only these capabilities.
pub fn runtime_with(name: &str, capabilities: CapabilitySet) -> io::Result<Handle> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().name(name.into()).spawn(move || {
        privileges::keep_only(capabilities);
        runtime.block_on(std::future::pending::<()>());
    })?;
    Ok(handle)
}

/// A web page can point its own name at 127.0.0.1, but its requests still carry that name.
async fn only_local_hosts(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST);
    let authority = host.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = |host: &str| {
        host.eq_ignore_ascii_case("localhost")
            || host
                .trim_matches(['[', ']'])
                .parse::<IpAddr>()
                .is_ok_and(|ip| ip.to_canonical().is_loopback())
    };
    if authority.is_some_and(|authority| is_local(authority.host())) {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "the Host must be localhost or a loopback address\n")
            .into_response()
    }
}
