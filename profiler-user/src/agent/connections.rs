//! Keeps room for a new client, however many others sit idle or talk slowly.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::extract::{ConnectInfo, Request};
use axum::middleware::Next;
use axum::response::Response;
use axum::serve::{IncomingStream, Listener};
use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::{Instant, Sleep, sleep};

/// A client that has just connected gets this long to ask, before it can lose its place.
const GRACE: Duration = Duration::from_millis(20);
/// A connection closes after this long without I/O, which is more than the longest profile takes.
const SILENCE: Duration = Duration::from_secs(330);

/// For each socket. Clients must not use up the descriptors that sampling needs.
pub fn most_connections() -> usize {
    (getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX) / 32).clamp(4, 24) as usize
}

pub struct LimitedListener {
    most: usize,
    socket: TcpListener,
    /// Each connection's activity, and what closes the connection when it is dropped.
    open: Vec<(Weak<Mutex<Activity>>, oneshot::Sender<()>)>,
}

/// In the order in which connections give way.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Answered(Instant),
    Connected(Instant),
    BeingAnswered,
}

#[derive(Clone)]
pub struct Client(Arc<Mutex<Activity>>);

impl Connected<IncomingStream<'_, LimitedListener>> for Client {
    fn connect_info(stream: IncomingStream<'_, LimitedListener>) -> Self {
        stream.io().client.clone()
    }
}

/// A connection keeps its place while its answer is being made.
pub async fn note_activity(
    ConnectInfo(client): ConnectInfo<Client>,
    request: Request,
    next: Next,
) -> Response {
    *client.0.lock() = Activity::BeingAnswered;
    let response = next.run(request).await;
    *client.0.lock() = Activity::Answered(Instant::now());
    response
}

impl LimitedListener {
    pub fn new(socket: TcpListener) -> Self {
        Self { most: most_connections(), socket, open: Vec::new() }
    }

    /// Closes the least active connection if there is no room, and says whether there is room now.
    fn make_room(&mut self) -> bool {
        self.open.retain(|(_, closer)| !closer.is_closed());
        let activities = self.open.iter().map(|(it, _)| it.upgrade().map(|it| *it.lock()));
        match activities.zip(0..).min() {
            _ if self.open.len() < self.most => {}
            Some((Some(Activity::Connected(since)), _)) if since.elapsed() < GRACE => return false,
            Some((Some(Activity::BeingAnswered), _)) | None => return false,
            Some((_, position)) => drop(self.open.swap_remove(position)),
        }
        true
    }
}

impl Listener for LimitedListener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        // Those that were accepted before get their turn, however many more are queued.
        tokio::task::yield_now().await;
        let (stream, peer) = Listener::accept(&mut self.socket).await;
        while !self.make_room() {
            sleep(GRACE / 4).await;
        }
        let client = Client(Arc::new(Mutex::new(Activity::Connected(Instant::now()))));
        let (closer, closed) = oneshot::channel();
        self.open.push((Arc::downgrade(&client.0), closer));
        (Connection { stream, client, closed, silence: Box::pin(sleep(SILENCE)) }, peer)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

pub struct Connection {
    stream: TcpStream,
    client: Client,
    closed: oneshot::Receiver<()>,
    silence: Pin<Box<Sleep>>,
}

impl Connection {
    /// Does some reading or writing, unless the connection has lost its place or fallen silent.
    fn poll_io<T>(
        &mut self,
        task: &mut Context,
        io: impl FnOnce(Pin<&mut TcpStream>, &mut Context) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if self.closed.is_terminated() || Pin::new(&mut self.closed).poll(task).is_ready() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        let result = io(Pin::new(&mut self.stream), task);
        if result.is_ready() {
            self.silence.as_mut().reset(Instant::now() + SILENCE);
            return result;
        }
        self.silence.as_mut().poll(task).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        self.poll_io(task, |stream, task| stream.poll_read(task, buffer))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        task: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_io(task, |stream, task| stream.poll_write(task, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
