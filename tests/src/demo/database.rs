//! The shop's PostgreSQL, and the session that holds a row's lock.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::network;
use super::programs::source;
use crate::{Cmd, Scene, eventually};

const PROGRAMS: &str = "/usr/lib/postgresql/15/bin";
const BETWEEN_TRANSACTIONS: Duration = Duration::from_secs(2);

pub(super) fn create(scene: &Scene) {
    scene.run(Cmd::new("install").words("-d -o nobody database")).exited_with(0);
    scene.run(as_nobody("initdb").words("--no-sync -U shop -D database")).exited_with(0);
}

pub(super) fn server() -> Cmd {
    let settings = "-h 127.0.0.1 -c unix_socket_directories= -c fsync=off";
    as_nobody("postgres").words("-D database").words(settings)
}

pub(super) fn fill(scene: &Scene) {
    // PostgreSQL listens a moment before it accepts sessions.
    let probe = network::inside(Cmd::new(format!("{PROGRAMS}/pg_isready")).words("-h 127.0.0.1"));
    eventually(|| scene.run(probe.clone()).stdout().contains("accepting"));
    scene.run(psql().arg("-f").arg(source("schema.sql"))).exited_with(0);
}

/// PostgreSQL refuses root. Its shared memory is private, so that none is left if it is killed.
fn as_nobody(program: &str) -> Cmd {
    let private = Cmd::shell(r#"mount -t tmpfs shm /dev/shm && exec "$0" "$@""#);
    let nobody = Cmd::new("setpriv").words("--reuid=nobody --regid=nogroup --clear-groups");
    Cmd::new("unshare")
        .words("--ipc --mount")
        .then(private)
        .then(nobody)
        .arg(format!("{PROGRAMS}/{program}"))
}

fn psql() -> Cmd {
    let flags = "-h 127.0.0.1 -U shop -d postgres --no-psqlrc -qAt -v ON_ERROR_STOP=1";
    network::inside(Cmd::new(format!("{PROGRAMS}/psql")).words(flags))
}

/// A `psql` that updates a row and then idles in its transaction, over and over until it is dropped.
pub(super) struct RowLock {
    /// The session's backend, as the scene sees it.
    pub(super) holder: i64,
    stop: Sender<()>,
    typist: Option<JoinHandle<()>>,
}

impl RowLock {
    /// Returns once the row is locked.
    pub(super) fn take(scene: &Scene, held_for: Duration) -> Self {
        const LOCK: &str = "BEGIN; UPDATE product SET reserved = 0 WHERE id = 1;\n";
        let mut session = scene.start(psql());
        session.type_in(&format!("{LOCK}SELECT pg_backend_pid();\n"));
        let answer = session.await_output("a PID", |output| output.stdout().ends_with('\n'));
        let holder = answer.stdout().trim().parse().expect("a PID");
        let (stop, stopped) = mpsc::channel();
        let typist = thread::spawn(move || {
            let steps = [(held_for, "COMMIT;\n"), (BETWEEN_TRANSACTIONS, LOCK)];
            for (pause, statement) in steps.into_iter().cycle() {
                if stopped.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                session.type_in(statement);
            }
        });
        Self { holder, stop, typist: Some(typist) }
    }
}

impl Drop for RowLock {
    fn drop(&mut self) {
        let _ = self.stop.send(());
        let _ = self.typist.take().map(JoinHandle::join);
    }
}
