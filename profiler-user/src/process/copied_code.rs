//! A proven copy of a file's code can be patched with no trace in the kernel's records. So its pages
//! are compared again after they have been sampled, and a page that differs loses its names.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::{Backing, Files, Mapping, Request};
use crate::model::{Address, Pid, Region, Sample, TextQuery, Time};

/// A patch is missed only if its process ends within about this time.
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// In one comparison. Further pages are compared when they are next sampled.
const MOST_PAGES: usize = 16 << 10;

pub struct CopiedCode {
    /// As a mapping of the file.
    pub region: Region,
    backing: Rc<Backing>,
    /// The mapping that the kernel reported, of which this is a part.
    pub(super) whole: Weak<Mapping>,
    /// The pages that each process has been sampled in since the last request, with a thread.
    sampled: RefCell<BTreeMap<(Pid, Address), Pid>>,
    /// The time of the first of those samples, and of the first that the request under way is for.
    unchecked_since: Cell<Option<Time>>,
    checking_since: Cell<Option<Time>>,
    patched: RefCell<BTreeSet<Address>>,
}

fn page_of(address: Address) -> Range<Address> {
    let bytes = rustix::param::page_size() as u64;
    let start = address.0 - address.0 % bytes;
    Address(start)..Address(start.saturating_add(bytes))
}

impl CopiedCode {
    pub(super) fn new(region: Region, backing: Rc<Backing>, whole: &Rc<Mapping>) -> Self {
        Self {
            region,
            backing,
            whole: Rc::downgrade(whole),
            sampled: RefCell::default(),
            unchecked_since: Cell::new(None),
            checking_since: Cell::new(None),
            patched: RefCell::default(),
        }
    }

    pub fn note_sampled(&self, address: Address, sample: &Sample) {
        let mut sampled = self.sampled.borrow_mut();
        if sampled.len() < MOST_PAGES {
            sampled.insert((sample.pid, page_of(address).start), sample.tid);
        }
        self.unchecked_since.update(|since| since.or(Some(sample.time)));
    }

    /// Whether every sample up to `time` has had its pages compared.
    pub fn is_checked_to(&self, time: Time) -> bool {
        [&self.checking_since, &self.unchecked_since]
            .iter()
            .all(|since| since.get().is_none_or(|since| since > time))
    }

    /// When it was patched is not known, so this holds for all samples that have yet to be named.
    pub fn is_patched_at(&self, address: Address) -> bool {
        self.patched.borrow().contains(&page_of(address).start)
    }

    /// Takes the answer to a request. Returns the pages that are newly known to be patched.
    pub(super) fn checked(&self, pages: impl Iterator<Item = Address>) -> Vec<Range<Address>> {
        self.checking_since.set(None);
        pages.filter(|&page| self.patched.borrow_mut().insert(page)).map(page_of).collect()
    }
}

impl Files {
    /// Has the sampled pages compared, if that is due. `is_awaited` is for a window that has closed.
    pub fn check_copy(&mut self, copy: &Rc<CopiedCode>, now: Time, is_awaited: bool) {
        let is_due = |since: Time| is_awaited || now.since(since) >= CHECK_EVERY;
        if copy.checking_since.get().is_some() || !copy.unchecked_since.get().is_some_and(is_due) {
            return;
        }
        let since = copy.unchecked_since.take();
        let sampled = copy.sampled.take().into_iter().map(|((pid, page), tid)| (pid, tid, page));
        let sampled: Vec<_> = sampled.collect();
        // A file is let go once its processes have ended.
        let Some((file, &(pid, tid, _))) = copy.backing.held().zip(sampled.first()) else { return };
        let (range, original) = (copy.region.range.clone(), copy.region.clone());
        let query = TextQuery { pid, tid, range, file, original, is_on_record: false, sampled };
        let ticket = self.outbox.ask(|it| Request::CompareText(it, Box::new(query)));
        self.checking.insert(ticket, copy.clone());
        copy.checking_since.set(since);
    }
}
