//! Messages on a Unix socket: a length with the descriptors attached, then the body.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::Handle;

const MOST_HANDLES: usize = 8;

pub struct Message {
    pub body: Vec<u8>,
    handles: Vec<Handle>,
}

impl Message {
    pub fn encode(value: &impl Serialize) -> io::Result<Self> {
        let (body, handles) = Handle::collect(|| postcard::to_stdvec(value));
        Ok(Self { body: body.map_err(io::Error::other)?, handles })
    }

    pub fn decode<T: DeserializeOwned>(self) -> io::Result<T> {
        Handle::supply(self.handles, || postcard::from_bytes(&self.body)).map_err(io::Error::other)
    }

    /// Sends the length and as much of the body as fits, and returns the rest.
    pub fn begin_sending(&self, socket: impl AsFd) -> io::Result<&[u8]> {
        let descriptors: Vec<_> = self.handles.iter().map(Handle::as_fd).collect();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_HANDLES))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let length = self.body.len().to_ne_bytes();
        let parts = [IoSlice::new(&length), IoSlice::new(&self.body)];
        let sent = rustix::net::sendmsg(socket, &parts, &mut control, SendFlags::NOSIGNAL)?;
        sent.checked_sub(length.len())
            .and_then(|sent| self.body.get(sent..))
            .ok_or(io::ErrorKind::WriteZero.into())
    }

    /// Receives the length and the descriptors. The caller reads the body into place.
    pub fn begin_receiving(socket: impl AsFd, most_bytes: usize) -> io::Result<Self> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MOST_HANDLES))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let mut length = [0; size_of::<usize>()];
        let received = rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut length)],
            &mut control,
            RecvFlags::CMSG_CLOEXEC,
        )?;
        let mut handles = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(descriptors) = message {
                handles.extend(descriptors.map(Handle::new));
            }
        }
        // The message then fails to decode, as it does when the kernel has no room for them.
        if Handle::are_too_many() {
            handles.clear();
        }
        match usize::from_ne_bytes(length) {
            _ if received.bytes < length.len() => Err(io::ErrorKind::UnexpectedEof.into()),
            length if length > most_bytes => Err(io::ErrorKind::FileTooLarge.into()),
            length => Ok(Self { body: vec![0; length], handles }),
        }
    }
}
