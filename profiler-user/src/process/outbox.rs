//! What the pipeline asks of the outside world, and the answers. It does no I/O itself.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use crate::kernel::ParkedThread;
use crate::model::{
    Address, Attachment, Comparison, ElfAddress, FileInfo, HeldFile, KernelName, Name, Pid,
    PodName, Scan, TextQuery, Ticket, Time, Trace, TraceQuery, Unnamed, UnwindTables, WantedFile,
};
use crate::runtimes::{Answer, Query};

/// Requests that have yet to be served. Each part that asks has a clone, and all clones are one.
#[derive(Clone, Default)]
pub struct Outbox(Rc<(RefCell<Vec<Request>>, Cell<u64>)>);

impl Outbox {
    pub fn send(&self, requests: impl IntoIterator<Item = Request>) {
        self.0.0.borrow_mut().extend(requests);
    }

    /// Sends a request whose reply will bring the ticket back.
    pub fn ask(&self, request: impl FnOnce(Ticket) -> Request) -> Ticket {
        let ticket = Ticket(self.0.1.replace(self.0.1.get() + 1));
        self.send([request(ticket)]);
        ticket
    }

    pub fn take(&self) -> Vec<Request> {
        self.0.0.take()
    }
}

#[derive(Debug)]
pub enum Request {
    /// Read a process's mappings from `/proc`.
    Scan(Pid),
    /// Say so if every thread of the process has ended.
    Probe(Pid),
    Resident(Pid),
    Locate(Ticket, WantedFile),
    ReadTables(Ticket, Arc<HeldFile>),
    Trace(Ticket, Arc<HeldFile>, Vec<TraceQuery>),
    /// Without the file, only a debug file that was downloaded can give names.
    Name(Ticket, Arc<FileInfo>, Option<Arc<HeldFile>>, Vec<ElfAddress>),
    NameKernel(Vec<Address>),
    ListPods,
    /// Look for a script, by this relative path, in the process's working folder.
    NameScript(Ticket, Pid, String),
    /// Have a runtime's walker run at each of the process's samples, or no longer the one with this base.
    Attach(Pid, Attachment),
    Detach(Pid, Address),
    ReadRuntime(Ticket, Pid, Box<Query>),
    CompareText(Ticket, Box<TextQuery>),
}

#[derive(Debug)]
pub enum Reply {
    Scanned(Pid, Option<Scan>),
    /// Every process that is older than the profiler has been scanned.
    Surveyed,
    /// The process had ended by this time.
    Gone(Pid, Time),
    /// In bytes, unless the process has ended.
    Resident(Pid, Option<u64>),
    /// One job's threads, with their stacks if those could be read. The session takes these in.
    Parked(Pid, Vec<ParkedThread>),
    /// Of one process. The session takes these in too.
    Locks(Vec<crate::model::Blocked>),
    Located(Ticket, Result<Arc<HeldFile>, Unnamed>),
    Tables(Ticket, Result<UnwindTables, Unnamed>),
    Traced(Ticket, Result<Vec<Trace>, Unnamed>),
    /// One name for each address asked for, in order.
    Named(Ticket, Result<Vec<Name>, Unnamed>),
    KernelNamed(Vec<Address>, Result<Vec<KernelName>, Unnamed>),
    RuntimeRead(Ticket, Result<Box<Answer>, Unnamed>),
    TextCompared(Ticket, Result<Comparison, Unnamed>),
    /// By container id, and by pod UID.
    Pods(HashMap<String, PodName>),
    ScriptNamed(Ticket, Option<String>),
    /// A debug file for this build ID has arrived, so asking again brings better names.
    DebugFileArrived(String),
}
