//! The system call that a thread sleeps in, and the files that it waits for.

use aya_ebpf::helpers::generated::bpf_probe_read_kernel;
use profiler_common::walkers::Draft;
use profiler_common::{Call, Endpoint, file_role, tag};

use crate::bpf::arch;
use crate::bpf::memory::{kernel, kernel_into, opaque};
use crate::bpf::settings::offset;

/// From the top of a kernel stack. It takes in the random offset, and the frames down to `do_select`.
const POLL_WORDS: usize = 384;
/// A thread that polls more files than this is an event loop.
const POLLED_FILES: u64 = 4;
/// No table is at this address.
const NOT_A_POLL: u64 = 1;

const TYPE_BITS: u16 = 0o170_000;
const FIFO: u16 = 0o010_000;
const SOCKET: u16 = 0o140_000;
const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const TCP_LISTEN: u8 = 10;

/// `registers` is where the task's kernel stack has them.
#[inline(always)]
pub fn add(sample: &mut Draft, task: u64, registers: u64) -> Option<()> {
    let number = arch::system_call(registers);
    let table = match arch::POLLS.contains(&number) {
        true => poll_table(sample, registers)?,
        false => NOT_A_POLL,
    };
    // Through a helper, so that the verifier checks what follows once.
    let table: u64 = kernel(&raw const table as u64);
    let arguments = arch::ARGUMENTS.map(|at| opaque(&sample.thread.registers[at]));
    let call = sample.add::<Call>(tag::CALL)?;
    call.number = number;
    (0..arguments.len()).for_each(|at| call.arguments[at] = opaque(&arguments[at]));
    // A read of no address leaves zeros.
    kernel_into(&mut call.files, 0);
    kernel_into(&mut call.peer, 0);
    let polled = u64::from(kernel::<u32>(table + offset!(waits.poll_count)));
    for position in 0..POLLED_FILES {
        let file = match opaque(&table) {
            NOT_A_POLL if position == 0 => file_of(task, opaque(&call.arguments[0]) as u32),
            table if position < opaque(&polled) => {
                kernel(table + offset!(waits.poll_file) + position * offset!(waits.poll_stride))
            }
            _ => break,
        };
        count(call, opaque(&file));
    }
    call.files[file_role::OTHER] += opaque(&polled).saturating_sub(POLLED_FILES);
    Some(())
}

/// `poll` and `select` keep their files in a table on the kernel's stack, which unlike the user's
/// array can be read from any task. Its first entry points back to it, and is in a file's queue.
/// Without any file to wait for, the address is 0.
#[inline(always)]
fn poll_table(sample: &mut Draft, registers: u64) -> Option<u64> {
    let (found, words) = sample.room(8 + POLL_WORDS * 8)?.split_first_mut()?;
    let (words, start) =
        (words.first_chunk_mut::<POLL_WORDS>()?, registers - POLL_WORDS as u64 * 8);
    kernel_into(words, start);
    let first_table = opaque(&(start - offset!(waits.poll_owner)));
    *found = 0;
    for (position, word) in (0..).zip(words) {
        if opaque(word).wrapping_sub(position * 8) == first_table {
            // An entry's link follows its owner and its function. An earlier call's entry has none.
            let link = start + position * 8 + 16;
            if kernel::<u64>(kernel::<u64>(link) + 8) == link {
                // SAFETY: the word is in the record. It is kept there so that the verifier's paths meet.
                unsafe { (&raw mut *found).write_volatile(opaque(word)) };
            }
        }
    }
    Some(opaque(found))
}

/// 0 if there is none.
#[inline(always)]
fn file_of(task: u64, descriptor: u32) -> u64 {
    let table: u64 =
        kernel(kernel::<u64>(task + offset!(waits.task_files)) + offset!(waits.files_table));
    if descriptor >= kernel(table + offset!(waits.table_length)) {
        return 0;
    }
    kernel(kernel::<u64>(table + offset!(waits.table_entries)) + u64::from(descriptor) * 8)
}

#[inline(always)]
fn count(call: &mut Call, file: u64) {
    let inode: u64 = kernel(file + offset!(waits.file_inode));
    let role = match kernel::<u16>(inode + offset!(waits.inode_mode)) & TYPE_BITS {
        FIFO => file_role::PIPE,
        SOCKET => {
            let socket: u64 = kernel(file + offset!(waits.file_socket));
            socket_role(kernel(socket + offset!(waits.socket_sock)), &mut call.peer)
        }
        _ => file_role::OTHER,
    };
    // Through a helper, so that the verifier checks what follows once.
    if let Some(files) = call.files.get_mut(kernel::<usize>(&raw const role as u64)) {
        *files += 1;
    }
}

#[inline(always)]
fn socket_role(sock: u64, peer: &mut Endpoint) -> usize {
    let family: u16 = kernel(sock + offset!(waits.sock_family));
    if kernel::<u8>(sock + offset!(waits.sock_state)) == TCP_LISTEN {
        return file_role::SERVED;
    }
    let (address, bytes) = match family {
        AF_UNIX if offset!(waits.unix_peer) != 0 => return unix_role(sock, peer),
        AF_INET => (offset!(waits.sock_address), 4),
        AF_INET6 => (offset!(waits.sock_address6), 16),
        _ => return file_role::OTHER,
    };
    // An accepted socket is a copy of its listener, with that one's backlog.
    if kernel::<u32>(sock + offset!(waits.sock_backlog)) != 0 {
        return file_role::SERVED;
    }
    let port: u16 = kernel(sock + offset!(waits.sock_port));
    if port == 0 {
        return file_role::OTHER;
    }
    (peer.scope, peer.port) = (kernel(sock + offset!(waits.sock_network)), port);
    set_address(peer, family, sock + address, bytes);
    file_role::OPENED
}

/// An accepted socket shares its listener's address, which begins with a count of users and a length.
#[inline(always)]
fn unix_role(sock: u64, peer: &mut Endpoint) -> usize {
    let address_of = |sock: u64| kernel::<u64>(sock + offset!(waits.unix_address));
    let (own, other) = (address_of(sock), address_of(kernel(sock + offset!(waits.unix_peer))));
    if other == 0 || kernel::<u32>(own) > 1 {
        // A pair of sockets has no address, and is as good as a pipe.
        return if own == 0 { file_role::PIPE } else { file_role::SERVED };
    }
    (peer.scope, peer.port) = (other, 0);
    let bytes = kernel::<u32>(other + 4).wrapping_sub(size_of::<u16>() as u32);
    set_address(peer, AF_UNIX, other + offset!(waits.unix_path), bytes);
    file_role::OPENED
}

#[inline(always)]
fn set_address(peer: &mut Endpoint, family: u16, from: u64, bytes: u32) {
    let bytes = opaque(&bytes) % size_of_val(&peer.address) as u32;
    (peer.family, peer.address_bytes) = (family, bytes);
    // SAFETY: there is room for that many.
    unsafe { bpf_probe_read_kernel(peer.address.as_mut_ptr().cast(), bytes, from as _) };
}
