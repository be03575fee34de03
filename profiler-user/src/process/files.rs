//! Decides when files are looked for, read, named and let go.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::module::{Module, OpenFile, Tables};
use super::rules::Rules;
use super::{Backing, Mapping, Outbox, Request};
use crate::model::{
    Address, ElfAddress, FileIdentity, FileOffset, Handle, HeldFile, Name, Pid, Ticket, Time,
    Unnamed, UnwindTables, WantedFile, limits,
};
use crate::unwind::{Code, FileUnwinder, Rule, Site};

/// How long a file stays open with no process mapping it. A compiler is soon run again, but any
/// descriptor of ours makes `umount` fail.
const LINGER: Duration = Duration::from_millis(300);
/// A mapped file that has just been found is not let go for room. Its samples would ask for it
/// again, and files would push each other out without end.
const FIRST_USE: Duration = Duration::from_millis(100);
/// How long tables and names are kept for a file that is not being sampled.
const REMEMBER: Duration = Duration::from_secs(60);
const RETRY_TABLES: Duration = Duration::from_secs(5);
/// After workers were killed. The pause doubles each time that they are again.
const RETRY_KILLED: Duration = Duration::from_secs(1);
const MOST_DOUBLINGS: u32 = 8;

#[derive(Default)]
pub struct Files {
    modules: HashMap<FileIdentity, Rc<Module>>,
    holds: HashMap<*const HeldFile, Rc<OpenFile>>,
    most_held: usize,
    /// Those that are within their [`FIRST_USE`], and when they were found.
    newly_held: HashMap<*const OpenFile, Time>,
    /// With the process and the mapping that each was asked for.
    locating: HashMap<Ticket, (Rc<Backing>, Pid, Address)>,
    reading: HashMap<Ticket, Rc<Module>>,
    naming: HashMap<Ticket, (Rc<Module>, Vec<FileOffset>)>,
    /// With the process whose memory is read.
    pub(super) comparing: HashMap<Ticket, (Rc<Mapping>, Pid)>,
    pub(super) checking: HashMap<Ticket, Rc<super::CopiedCode>>,
    pub(super) outbox: Outbox,
    pub rules: Rules,
    pub evictions: u64,
}

impl Files {
    pub fn new(most_held: usize, outbox: Outbox) -> Self {
        Self { most_held, rules: Rules::new(outbox.clone()), outbox, ..Self::default() }
    }

    pub fn held(&self) -> usize {
        self.holds.len()
    }

    pub fn has_room(&self) -> bool {
        self.holds.len() + self.locating.len() < self.most_held
    }

    /// Asks for the file, unless that was tried too recently.
    pub(super) fn locate(
        &mut self,
        backing: &Rc<Backing>,
        wanted: impl FnOnce() -> WantedFile,
        now: Time,
    ) {
        let mut retry = backing.retry.get();
        if !backing.locating.get() && self.locating.len() < limits::SEARCHES && retry.take_turn(now)
        {
            backing.retry.set(retry);
            backing.locating.set(true);
            let wanted = wanted();
            let asked_for = (backing.clone(), wanted.pid, wanted.region.range.start);
            self.locating.insert(self.outbox.ask(|it| Request::Locate(it, wanted)), asked_for);
        }
    }

    /// If the file was found, says which process has it mapped where.
    pub fn located(
        &mut self,
        ticket: Ticket,
        result: Result<Arc<HeldFile>, Unnamed>,
        now: Time,
    ) -> Option<(Pid, Address)> {
        let (backing, pid, address) = self.locating.remove(&ticket)?;
        backing.locating.set(false);
        let file = match result {
            Ok(file) => file,
            Err(reason) => {
                if let Err(earlier) = &mut *backing.module.borrow_mut() {
                    *earlier = reason;
                }
                return None;
            }
        };
        let hold = self.holds.entry(Arc::as_ptr(&file)).or_insert_with(|| {
            let module = self.modules.entry(file.info.identity.clone());
            let module =
                module.or_insert_with(|| Rc::new(Module::new(file.info.clone(), now))).clone();
            Rc::new(OpenFile {
                module,
                file: RefCell::new(Some(file)),
                unmapped_since: Cell::new(None),
            })
        });
        hold.unmapped_since.set(None);
        for &offset in backing.wanted.borrow().iter() {
            hold.module.want(offset);
        }
        *backing.module.borrow_mut() = Ok(hold.module.clone());
        if backing.mapped.get() {
            backing.hold.replace(Some(hold.clone()));
            // If it is let go for want of room, the next sample that needs it may ask at once.
            backing.retry.take();
            self.newly_held.insert(Rc::as_ptr(hold), now);
        }
        self.make_room(now);
        Some((pid, address))
    }

    /// The unwind rule at `site`. Asks for whatever is missing, through the sampled task.
    #[inline]
    pub fn code(
        &mut self,
        mapping: &Mapping,
        site: Site,
        (pid, tid): (Pid, Pid),
        now: Time,
    ) -> Code {
        let Some(backing) = &mapping.backing else { return Code::Mapped(Rule::UNKNOWN) };
        let hold = backing.hold.borrow();
        let held = hold.as_ref().map(|hold| hold.file.borrow());
        let file = held.as_ref().and_then(|file| file.as_ref());
        let found = backing.module.borrow();
        if file.is_none() && found.as_ref().err().is_none_or(|reason| reason.may_pass()) {
            let wanted = || WantedFile::older(pid, tid, &mapping.region, now);
            self.locate(backing, wanted, now);
        }
        let not_ready = |waiting| if waiting { Code::Pending } else { Code::Mapped(Rule::UNKNOWN) };
        let module = match &*found {
            Ok(module) => module,
            Err(reason) => return not_ready(backing.locating.get() && *reason != Unnamed::Stalled),
        };
        module.last_used.set(now);
        let mut tables = module.tables.borrow_mut();
        match (&mut *tables, file) {
            (Tables::Ready(unwinder), _) => {
                let offset = mapping.region.file_offset(site.address);
                self.rules.at((module, unwinder, file), offset, site)
            }
            (Tables::Reading, _) => Code::Pending,
            (Tables::Failed(until), _) if now < *until => not_ready(false),
            (_, None) => not_ready(backing.locating.get()),
            (_, Some(file)) => {
                let ticket = self.outbox.ask(|it| Request::ReadTables(it, file.clone()));
                self.reading.insert(ticket, module.clone());
                *tables = Tables::Reading;
                Code::Pending
            }
        }
    }

    pub fn tables_read(
        &mut self,
        ticket: Ticket,
        result: Result<UnwindTables, Unnamed>,
        now: Time,
    ) {
        let Some(module) = self.reading.remove(&ticket) else { return };
        // Tables that do not fit in nsprof's memory must not keep the OOM killer busy.
        let killings = module.killings.take();
        if matches!(result, Err(Unnamed::WorkerKilled)) {
            module.killings.set((killings + 1).min(MOST_DOUBLINGS));
        }
        module.tables.replace(match result {
            Err(Unnamed::WorkerKilled) => Tables::Failed(now + RETRY_KILLED * (1 << killings)),
            Err(reason) if reason.may_pass() => Tables::Failed(now + RETRY_TABLES),
            result => Tables::Ready(Box::new(FileUnwinder::new(result.unwrap_or_default()))),
        });
    }

    /// Asks for every name that a window wants. A file that is slow to name gets one request at a
    /// time, or windows that close faster than that would queue up work without end.
    pub fn name_all(&mut self) {
        let holds: Vec<_> = self.holds.values().cloned().collect();
        for hold in holds {
            if hold.module.is_being_named() {
                hold.module.is_due_again.set(true);
            } else {
                self.name(&hold.module, hold.file.borrow().clone());
            }
        }
    }

    fn name(&mut self, module: &Rc<Module>, file: Option<Arc<HeldFile>>) {
        let (mut offsets, mut addresses) = (Vec::new(), Vec::<ElfAddress>::new());
        for offset in module.take_wanted() {
            match module.info.elf_address(offset) {
                Some(address) => {
                    offsets.push(offset);
                    addresses.push(address);
                }
                None => module.learn(offset, Err(Unnamed::NoSymbol)),
            }
        }
        if !offsets.is_empty() {
            let ticket =
                self.outbox.ask(|it| Request::Name(it, module.info.clone(), file, addresses));
            module.naming.set(module.naming.get() + 1);
            self.naming.insert(ticket, (module.clone(), offsets));
        }
    }

    pub fn named(&mut self, ticket: Ticket, result: Result<Vec<Name>, Unnamed>) {
        let Some((module, offsets)) = self.naming.remove(&ticket) else { return };
        module.naming.set(module.naming.get() - 1);
        let names = result.unwrap_or_else(|reason| vec![Err(reason); offsets.len()]);
        for (offset, name) in offsets.into_iter().zip(names) {
            module.learn(offset, name);
        }
        if !module.is_being_named() && module.is_due_again.take() {
            module.drop_answered();
            self.name_now(&module);
        }
    }

    fn name_now(&mut self, module: &Rc<Module>) {
        let hold = self.holds.values().find(|hold| Rc::ptr_eq(&hold.module, module));
        self.name(module, hold.and_then(|hold| hold.file.borrow().clone()));
    }

    pub fn debug_file_arrived(&mut self, build_id: &str) {
        let matching =
            self.modules.values().filter(|module| module.info.identity.build_id == build_id);
        for module in matching.cloned().collect::<Vec<_>>() {
            module.want_all_again();
            self.name_now(&module);
        }
    }

    /// Lets go of files that no process has mapped for a moment.
    pub fn sweep(&mut self, now: Time) {
        let mut unmapped = Vec::new();
        for (&key, hold) in &self.holds {
            if Rc::strong_count(hold) > 1 {
                hold.unmapped_since.set(None);
                continue;
            }
            // From when we first see it so: its last samples may have only just been read.
            let since = hold.unmapped_since.get().unwrap_or(now);
            hold.unmapped_since.set(Some(since));
            if now.since(since) >= LINGER {
                unmapped.push(key);
            }
        }
        for key in unmapped {
            self.let_go(key);
        }
        self.make_room(now);
    }

    /// If there are too many files, lets go of those not mapped, or else of the quarter that is
    /// longest unsampled. A file is found again if a sample needs it.
    fn make_room(&mut self, now: Time) {
        if self.holds.len() <= self.most_held && !Handle::are_short() {
            return;
        }
        self.newly_held.retain(|_, found| now.since(*found) < FIRST_USE);
        let rank = |hold: &Rc<OpenFile>| (Rc::strong_count(hold) > 1, hold.module.last_used.get());
        let mut ranked: Vec<_> = self
            .holds
            .iter()
            .filter(|(_, hold)| {
                Rc::strong_count(hold) == 1 || !self.newly_held.contains_key(&Rc::as_ptr(hold))
            })
            .map(|(&key, hold)| (rank(hold), key))
            .collect();
        ranked.sort_unstable();
        let unmapped = ranked.partition_point(|((mapped, _), _)| !mapped);
        let count = if unmapped > 0 { unmapped } else { self.holds.len().div_ceil(4) };
        for (_, key) in ranked.into_iter().take(count) {
            self.evictions += 1;
            self.let_go(key);
        }
    }

    /// Takes what is still needed from a file. The request keeps it open until then.
    fn let_go(&mut self, key: *const HeldFile) {
        let Some(hold) = self.holds.remove(&key) else { return };
        self.newly_held.remove(&Rc::as_ptr(&hold));
        self.name(&hold.module, hold.file.take());
        // Once nothing pins the inode, its numbers can come back on a different file.
        let identity = &hold.module.info.identity;
        if identity.build_id.is_empty()
            && !self.holds.values().any(|other| Rc::ptr_eq(&other.module, &hold.module))
        {
            self.modules.remove(identity);
            hold.module.tables.replace(Tables::Absent);
        }
    }

    /// Drops the tables that were last used before `time`, oldest first, until `wanted` bytes are
    /// freed or only `floor` are left. Returns the bytes and the number of files.
    pub fn drop_tables(&mut self, time: Time, wanted: usize, floor: usize) -> (usize, u64) {
        let mut oldest_first: Vec<_> =
            self.modules.values().filter(|it| it.table_bytes() > 0).collect();
        oldest_first.sort_unstable_by_key(|module| module.last_used.get());
        let total: usize = oldest_first.iter().map(|module| module.table_bytes()).sum();
        let (mut freed, mut files) = (0, 0);
        for module in oldest_first.into_iter().take_while(|it| it.last_used.get() < time) {
            if freed >= wanted.min(total.saturating_sub(floor)) {
                break;
            }
            (freed, files) = (freed + module.table_bytes(), files + 1);
            module.tables.replace(Tables::Absent);
        }
        (freed, files)
    }

    /// Drops what was learnt from files that have not been sampled lately, or that is too much.
    pub fn forget_unused(&mut self, now: Time) {
        let mut recent_first: Vec<_> = self.modules.values().cloned().collect();
        recent_first.sort_unstable_by_key(|module| std::cmp::Reverse(module.last_used.get()));
        let (mut bytes, mut unheld) = (0, 0);
        for module in recent_first {
            let stale = now.since(module.last_used.get()) > REMEMBER;
            bytes += module.table_bytes();
            if module.table_bytes() > 0 && (stale || bytes > limits::CACHED_TABLE_BYTES) {
                bytes -= module.table_bytes();
                module.tables.replace(Tables::Absent);
                self.evictions += u64::from(!stale);
            }
            // Only the table and this loop refer to it.
            if Rc::strong_count(&module) == 2 {
                unheld += 1;
                if stale || unheld > limits::CACHED_FILES {
                    self.modules.remove(&module.info.identity);
                }
            }
        }
    }
}
