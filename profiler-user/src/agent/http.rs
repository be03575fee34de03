//! The agent's listening sockets, and the thread that serves them.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use rustix::thread::CapabilitySet;
use tokio::runtime::Handle;

use super::connections::{Client, LimitedListener, note_activity};
use crate::kernel::privileges;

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

    /// `web` is called only if there is a socket for it.
    pub(super) fn serve(
        self,
        metrics: Router,
        web: impl FnOnce() -> io::Result<Router>,
    ) -> io::Result<()> {
        let mut servers = Vec::new();
        if let Some(listener) = self.metrics {
            log::info!("metrics at http://{}/metrics", listener.local_addr()?);
            servers.push((listener, metrics));
        }
        if let Some(listener) = self.web {
            let (address, mut web) = (listener.local_addr()?, web()?);
            log::info!("profiles at http://{address}/");
            if address.ip().to_canonical().is_loopback() {
                web = web.layer(middleware::from_fn(only_local_hosts));
            } else {
                log::warn!("--web has no login: whoever reaches {address} can read profiles");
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
