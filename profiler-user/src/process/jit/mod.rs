//! Code that processes generate, and when their symbol files are read.

mod code_map;
mod program;
mod run;
mod runtime;

use std::rc::Rc;

pub use code_map::Placed;
use foldhash::HashMap;
pub use program::Jit;
pub use runtime::Runtime;

use crate::model::{JitUpdate, Pid, Request, Ticket, Time, Unnamed, limits};

/// The programs that generate code, until their files have been read for the last time.
#[derive(Default)]
pub struct Jits {
    active: Vec<Rc<Jit>>,
    reading: HashMap<Ticket, Rc<Jit>>,
    tickets: u64,
}

impl Jits {
    pub(super) fn add(&mut self, pid: Pid, born: Time) -> Rc<Jit> {
        let jit = Rc::new(Jit::new(pid, born));
        self.active.push(jit.clone());
        jit
    }

    /// Asks for the reads that are due, and lets go of the files of programs that have ended.
    pub fn advance(&mut self, now: Time, requests: &mut Vec<Request>) {
        self.active.retain(|jit| {
            if let Some(query) = jit.due_query(now) {
                self.tickets += 1;
                let ticket = Ticket(self.tickets);
                self.reading.insert(ticket, jit.clone());
                requests.push(Request::ReadJit(ticket, Box::new(query)));
            }
            !jit.let_go_if_done(now)
        });
    }

    /// Has everything that is written by now read, for a window that closes.
    pub fn catch_up(&mut self, now: Time) {
        self.active.iter().for_each(|jit| jit.need(now));
    }

    pub fn updated(&mut self, ticket: Ticket, result: Result<JitUpdate, Unnamed>) {
        let Some(jit) = self.reading.remove(&ticket) else { return };
        jit.update(result);
        if jit.bytes() > limits::JIT_BYTES {
            jit.shrink(limits::JIT_BYTES);
        }
        if self.active.iter().map(|jit| jit.bytes()).sum::<usize>() > limits::ALL_JIT_BYTES
            && let Some(largest) = self.active.iter().max_by_key(|jit| jit.bytes())
        {
            largest.shrink(largest.bytes() / 2);
        }
    }

    /// No sample from before `time` will be asked about again.
    pub fn forget_before(&mut self, time: Time) {
        self.active.iter().for_each(|jit| jit.forget_before(time));
    }
}
