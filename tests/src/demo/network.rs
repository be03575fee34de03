//! The shop's network namespace, in which its fixed ports are free and nothing else can be reached.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::AsFd;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{Cmd, Scene};

/// The namespace is mounted on this file of the scene's, so it needs no process to hold it.
const MOUNT: &str = "network";
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn create(scene: &Scene) {
    File::create(scene.path(MOUNT)).expect("the folder is ours");
    scene
        .run(Cmd::new("unshare").words(&format!("--net={MOUNT} ip link set lo up")))
        .exited_with(0);
}

pub(super) fn inside(cmd: Cmd) -> Cmd {
    Cmd::new("nsenter").arg(format!("--net={MOUNT}")).then(cmd)
}

/// A thread of ours in the namespace, which the agent does not see. Its own threads are in it too.
pub(super) fn spawn<T: Send + 'static>(
    scene: &Scene,
    work: impl FnOnce() -> T + Send + 'static,
) -> JoinHandle<T> {
    let namespace = File::open(scene.reach(&scene.path(MOUNT))).expect("the shop's network");
    thread::spawn(move || {
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("root may enter the network");
        work()
    })
}

/// For a thread in the namespace.
pub(super) fn connect(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), TIMEOUT)
}

/// The body of an answer with status 200, for a thread in the namespace.
pub(super) fn get(port: u16, path: &str) -> io::Result<String> {
    let mut stream = connect(port)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    match answer.split_once("\r\n\r\n") {
        Some((head, body)) if head.split(' ').nth(1) == Some("200") => Ok(body.to_owned()),
        _ => Err(io::Error::other(answer.lines().next().unwrap_or("no answer"))),
    }
}
