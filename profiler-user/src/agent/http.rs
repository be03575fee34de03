//! The agent's listening sockets, and the thread that serves them.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as Task, Poll};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::Listener;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, Sleep, sleep};

/// For each socket. Clients must not use up the descriptors that sampling needs.
const MOST_CONNECTIONS: usize = 16;
/// How long a client may take to ask for something.
const FIRST_REQUEST: Duration = Duration::from_secs(10);
/// After a request. Longer than the longest profile takes.
const IDLE: Duration = Duration::from_secs(330);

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

    pub(super) fn serve(self, metrics: Router, mut web: Router) -> io::Result<()> {
        let mut servers = Vec::new();
        if let Some(listener) = self.metrics {
            log::info!("metrics at http://{}/metrics", listener.local_addr()?);
            servers.push((listener, metrics));
        }
        if let Some(listener) = self.web {
            let address = listener.local_addr()?;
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
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        for (listener, routes) in servers {
            let _inside = runtime.enter();
            listener.set_nonblocking(true)?;
            let socket = tokio::net::TcpListener::from_std(listener)?;
            let listener = Limited { socket, room: Arc::new(Semaphore::new(MOST_CONNECTIONS)) };
            runtime.spawn(axum::serve(listener, routes).into_future());
        }
        let thread = std::thread::Builder::new().name("nsprof-http".into());
        thread.spawn(move || runtime.block_on(std::future::pending::<()>())).map(drop)
    }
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

struct Limited {
    socket: tokio::net::TcpListener,
    room: Arc<Semaphore>,
}

impl Listener for Limited {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let _place = self.room.clone().acquire_owned().await.ok();
        let (stream, peer) = Listener::accept(&mut self.socket).await;
        (Connection { stream, silence: Box::pin(sleep(FIRST_REQUEST)), _place }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

/// Gives up its place when the client falls silent.
struct Connection {
    stream: TcpStream,
    silence: Pin<Box<Sleep>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Task,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(task, buffer);
        if read.is_ready() {
            self.silence.as_mut().reset(Instant::now() + IDLE);
            return read;
        }
        self.silence.as_mut().poll(task).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Task,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Task) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Task) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
