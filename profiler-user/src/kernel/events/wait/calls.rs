//! What a system call and its files say of a sleep.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use libc::c_long;

use crate::abi::{self, file_role};
use crate::model::{Address, Call, Cause, Endpoint, text};

/// Where glibc's `pthread_mutex_t` has its owner, after its futex and a count.
const MUTEX_OWNER: u64 = 8;
/// The value of a mutex's futex while some thread waits for it.
const CONTENDED: u32 = 2;

#[derive(PartialEq)]
enum Family {
    Read,
    Write,
    Poll,
    Futex,
    Known(Cause),
}

fn family(number: c_long) -> Family {
    Family::Known(match number {
        libc::SYS_read
        | libc::SYS_readv
        | libc::SYS_recvfrom
        | libc::SYS_recvmsg
        | libc::SYS_recvmmsg => return Family::Read,
        libc::SYS_write
        | libc::SYS_writev
        | libc::SYS_sendto
        | libc::SYS_sendmsg
        | libc::SYS_sendmmsg
        | libc::SYS_connect => {
            return Family::Write;
        }
        libc::SYS_ppoll | libc::SYS_pselect6 => return Family::Poll,
        libc::SYS_futex => return Family::Futex,
        libc::SYS_accept | libc::SYS_accept4 => Cause::Client,
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep => Cause::Timer,
        libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2 => Cause::Events,
        libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Cause::Signal,
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_clone | libc::SYS_clone3 => Cause::Child,
        libc::SYS_flock | libc::SYS_fcntl | libc::SYS_semop | libc::SYS_semtimedop => Cause::Lock,
        libc::SYS_fsync
        | libc::SYS_fdatasync
        | libc::SYS_sync
        | libc::SYS_syncfs
        | libc::SYS_msync
        | libc::SYS_io_getevents => Cause::Sync,
        _ => return newer_form(number).map_or(Family::Known(Cause::Unknown), family),
    })
}

/// x86-64 has kept the calls that later architectures have only in a newer form.
fn newer_form(number: c_long) -> Option<c_long> {
    match number {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll | libc::SYS_select => Some(libc::SYS_ppoll),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => Some(libc::SYS_epoll_pwait),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_pause => Some(libc::SYS_rt_sigsuspend),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_vfork => Some(libc::SYS_clone),
        _ => None,
    }
}

pub fn decode(call: &abi::Call) -> Call {
    let (files, mut owner_at) = (call.files, None);
    let [all, served, opened] =
        [files.iter().sum(), files[file_role::SERVED], files[file_role::OPENED]];
    let cause = match family(call.number as c_long) {
        Family::Known(cause) => cause,
        Family::Futex => {
            let cause = of_futex(call.arguments[1] as i32, call.arguments[2] as u32);
            owner_at = (cause == Cause::Lock)
                .then(|| Address(call.arguments[0].wrapping_add(MUTEX_OWNER)));
            cause
        }
        Family::Poll if all == 0 => Cause::Timer,
        _ if served > 0 && opened == 0 => Cause::Client,
        // A client may also poll a descriptor by which it can be interrupted.
        _ if (opened, served) == (1, 0) && all <= 2 => Cause::Peer(endpoint(&call.peer).into()),
        Family::Write if files[file_role::PIPE] > 0 => Cause::SlowReader,
        _ => Cause::Unknown,
    };
    Call { cause, owner_at }
}

fn of_futex(operation: i32, expected: u32) -> Cause {
    /// How `pthread_join` waits: for the kernel to clear a thread's id, which it does in a shared futex.
    const JOIN: i32 = libc::FUTEX_WAIT_BITSET | libc::FUTEX_CLOCK_REALTIME;
    match operation & !libc::FUTEX_PRIVATE_FLAG {
        libc::FUTEX_WAIT if expected == CONTENDED => Cause::Lock,
        libc::FUTEX_LOCK_PI => Cause::Lock,
        _ if operation == JOIN && expected > CONTENDED => Cause::Child,
        _ => Cause::Futex,
    }
}

fn endpoint(peer: &abi::Endpoint) -> Endpoint {
    let bytes = peer.address.get(..peer.address_bytes as usize).unwrap_or_default();
    let with_port = |ip: IpAddr| SocketAddr::new(ip, u16::from_be(peer.port)).to_string();
    let address = match (i32::from(peer.family), bytes) {
        (libc::AF_INET, &[a, b, c, d]) => with_port([a, b, c, d].into()),
        (libc::AF_INET6, _) => with_port(
            Ipv6Addr::from(<[u8; 16]>::try_from(bytes).unwrap_or_default()).to_canonical(),
        ),
        (_, [0, name @ ..]) => format!("@{}", text::from_bytes(text::until_nul(name))),
        (_, path) => text::from_bytes(text::until_nul(path)),
    };
    Endpoint { scope: peer.scope, address }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    /// `files` are by role: other, pipe, served and opened.
    fn cause(number: c_long, files: [u64; 4]) -> Cause {
        let mut peer = abi::Endpoint::zeroed();
        (peer.family, peer.port, peer.address_bytes) = (libc::AF_INET6 as u16, 5432u16.to_be(), 16);
        peer.address[10..16].copy_from_slice(&[0xff, 0xff, 10, 0, 0, 7]);
        decode(&abi::Call { number, arguments: [0; 3], files, peer }).cause
    }

    /// A client's address is never a peer, and a proxy's wait is for neither side alone.
    #[test]
    fn a_socket_is_a_peer_only_if_the_process_opened_it() {
        let peer = Cause::Peer(Endpoint { scope: 0, address: "10.0.0.7:5432".into() }.into());
        assert_eq!(cause(libc::SYS_recvfrom, [0, 0, 0, 1]), peer);
        assert_eq!(cause(libc::SYS_ppoll, [1, 0, 0, 1]), peer);
        assert_eq!(cause(libc::SYS_recvfrom, [0, 0, 1, 0]), Cause::Client);
        assert_eq!(cause(libc::SYS_ppoll, [0, 0, 1, 1]), Cause::Unknown);
        assert_eq!(cause(libc::SYS_ppoll, [0; 4]), Cause::Timer);
        // The first argument of this call is no descriptor.
        assert_eq!(cause(libc::SYS_clock_nanosleep, [0, 0, 0, 1]), Cause::Timer);
    }
}
