//! Loads a runtime's programs when a process first needs them. Verifying them all would be a
//! quarter of a short recording's cost, and most commands need none.
//!
//! The main process reads what profiled processes control, so it gives up the right to load
//! programs. A child that is forked before that keeps it. All that the child ever reads is a
//! runtime's number, and all that it can load is what is built into nsprof.

use std::collections::BTreeSet;
use std::io::{self, PipeReader, PipeWriter, Read, Write};

use nix::sys::signal::{SIGKILL, SigSet, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork};
use rustix::thread::CapabilitySet;

use super::privileges;

pub struct Loader {
    requests: PipeWriter,
    child: Pid,
    asked_for: BTreeSet<u8>,
}

impl Loader {
    /// The child calls `load` for each runtime that is asked for. It ends when this is dropped, or
    /// when we die. No other thread may be running.
    pub fn start(load: impl FnMut(u8)) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        // SAFETY: no other thread holds a lock, and the child runs none of our destructors.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => {
                Ok(Self { requests: writer, child, asked_for: BTreeSet::new() })
            }
            ForkResult::Child => {
                drop(writer);
                serve(reader, load)
            }
        }
    }

    /// Does not wait. Until its programs are in place, a runtime's samples have only native frames.
    pub fn ask_for(&mut self, runtime: u8) {
        if self.asked_for.insert(runtime)
            && let Err(error) = self.requests.write_all(&[runtime])
        {
            log::warn!("cannot load the program that reads an interpreter's frames: {error}");
        }
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        // A child that someone has stopped would never see the pipe close.
        kill(self.child, SIGKILL).ok();
        waitpid(self.child, None).ok();
    }
}

fn serve(mut requests: PipeReader, mut load: impl FnMut(u8)) -> ! {
    // Ctrl-C reaches the whole group, and is the main process's to act on.
    SigSet::all().thread_block().ok();
    privileges::keep_only(CapabilitySet::BPF | CapabilitySet::PERFMON);
    rustix::thread::set_name(c"nsprof-loader").ok();
    let mut runtime = [0];
    while requests.read_exact(&mut runtime).is_ok() {
        load(runtime[0]);
    }
    // SAFETY: it ends the process at once.
    unsafe { libc::_exit(0) }
}
