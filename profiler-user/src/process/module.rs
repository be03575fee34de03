//! What we have learnt about one file, however many processes map it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::rules::Tracing;
use crate::model::{ElfAddress, FileInfo, FileOffset, HeldFile, Name, Time, Unnamed, limits};
use crate::unwind::{FileUnwinder, SimpleRule};

pub struct Module {
    pub info: Arc<FileInfo>,
    pub(super) tables: RefCell<Tables>,
    /// Workers were killed at this many readings of the tables in a row.
    pub(super) killings: Cell<u32>,
    pub(super) tracing: Tracing,
    /// Every address that a sample has shown. "Not known yet" is `Late`, and is asked again.
    names: RefCell<HashMap<FileOffset, Name>>,
    /// Where the functions begin that have no name. A parked thread's frames outlast the tables.
    starts: RefCell<HashMap<FileOffset, ElfAddress>>,
    wanted: RefCell<Vec<FileOffset>>,
    /// Requests for names that have no reply yet.
    pub(super) naming: Cell<u32>,
    /// More names were due meanwhile.
    pub(super) is_due_again: Cell<bool>,
    pub(super) last_used: Cell<Time>,
}

pub(super) enum Tables {
    Absent,
    Reading,
    Ready(Box<FileUnwinder>),
    /// Not to be asked for again before this time.
    Failed(Time),
}

/// Keeps a file open on behalf of the mappings that share this `Rc`.
pub struct OpenFile {
    pub module: Rc<Module>,
    /// Taken away when descriptors run short.
    pub file: RefCell<Option<Arc<HeldFile>>>,
    pub unmapped_since: Cell<Option<Time>>,
}

impl Module {
    pub(super) fn new(info: Arc<FileInfo>, now: Time) -> Self {
        Self {
            info,
            tables: RefCell::new(Tables::Absent),
            killings: Cell::new(0),
            tracing: Tracing::default(),
            names: RefCell::default(),
            starts: RefCell::default(),
            wanted: RefCell::default(),
            naming: Cell::new(0),
            is_due_again: Cell::new(false),
            last_used: Cell::new(now),
        }
    }

    #[inline]
    pub fn simple_rule(&self, offset: FileOffset) -> Option<SimpleRule> {
        let Tables::Ready(unwinder) = &*self.tables.borrow() else { return None };
        unwinder.simple_rule(offset)
    }

    /// Notes that a window will need the name at `offset`.
    pub fn want(&self, offset: FileOffset) {
        let mut names = self.names.borrow_mut();
        let name = names.entry(offset).or_insert(Err(Unnamed::Late));
        if name.is_err() {
            self.function_start(offset);
        }
        if name.as_ref().is_err_and(|reason| reason.may_pass()) {
            self.wanted.borrow_mut().push(offset);
        }
    }

    pub fn name(&self, offset: FileOffset) -> Name {
        self.names.borrow().get(&offset).cloned().unwrap_or(Err(Unnamed::Late))
    }

    /// Once known, it is remembered until the address has a name.
    pub fn function_start(&self, offset: FileOffset) -> Option<ElfAddress> {
        let mut starts = self.starts.borrow_mut();
        if let Some(&start) = starts.get(&offset) {
            return Some(start);
        }
        let Tables::Ready(unwinder) = &*self.tables.borrow() else { return None };
        let start = unwinder.function_start(self.info.elf_address(offset)?)?;
        if starts.len() >= limits::CACHED_ADDRESSES {
            starts.clear();
        }
        starts.insert(offset, start);
        Some(start)
    }

    pub fn is_being_named(&self) -> bool {
        self.naming.get() != 0
    }

    pub(super) fn want_all_again(&self) {
        self.wanted.borrow_mut().extend(self.names.borrow().keys());
    }

    /// For addresses that were wanted again while their names were on the way.
    pub(super) fn drop_answered(&self) {
        let names = self.names.borrow();
        let is_open = |name: &Name| name.as_ref().is_err_and(|reason| reason.may_pass());
        self.wanted.borrow_mut().retain(|offset| names.get(offset).is_none_or(is_open));
    }

    pub(super) fn take_wanted(&self) -> Vec<FileOffset> {
        let mut wanted = self.wanted.take();
        wanted.sort_unstable();
        wanted.dedup();
        wanted
    }

    /// A failure never replaces a name.
    pub(super) fn learn(&self, offset: FileOffset, name: Name) {
        let mut names = self.names.borrow_mut();
        if name.is_ok() {
            self.starts.borrow_mut().remove(&offset);
        }
        if name.is_ok() || !matches!(names.get(&offset), Some(Ok(_))) {
            names.insert(offset, name);
        }
    }

    /// Forgets the names if there are too many, and says so. The caller must want again those
    /// that a window still needs.
    pub fn trim_names(&self, most: usize) -> bool {
        let too_many = self.names.borrow().len() > most;
        if too_many {
            self.names.take();
        }
        too_many
    }

    pub(super) fn table_bytes(&self) -> usize {
        match &*self.tables.borrow() {
            Tables::Ready(unwinder) => unwinder.size(),
            _ => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CfiSection, Segment, UnwindTables};

    /// Tables with one function, of 0x100 bytes at `start`.
    fn tables(start: u32) -> Tables {
        let common = [12, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0, 0, 0];
        let entry = [20, 20, start, 0, 0x100, 0].map(u32::to_le_bytes).concat();
        let (bytes, index) = ([&common, &*entry].concat().into(), vec![(start, 16)]);
        let eh_frame = CfiSection { bytes, index, ..CfiSection::default() };
        let tables = UnwindTables { eh_frame, ..UnwindTables::default() };
        Tables::Ready(Box::new(FileUnwinder::new(tables)))
    }

    /// A parked thread is never unwound again, so its file's tables and names are dropped in time.
    #[test]
    fn an_unnamed_function_is_known_after_its_tables() {
        let segment = Segment { offset: FileOffset(0), address: ElfAddress(0), size: 0x2000 };
        let info = FileInfo { segments: vec![segment], ..FileInfo::default() };
        let (module, parked_at) = (Module::new(info.into(), Time(0)), FileOffset(0x1180));
        module.tables.replace(tables(0x1169));
        module.want(parked_at);
        module.learn(parked_at, Err(Unnamed::Stripped));
        module.tables.replace(Tables::Absent);
        assert!(module.trim_names(0));
        assert_eq!(module.function_start(parked_at), Some(ElfAddress(0x1169)));
    }
}
