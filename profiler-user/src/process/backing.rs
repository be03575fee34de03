//! The file behind a mapping: found, still being looked for, or not to be had.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use super::backoff::Backoff;
use super::module::{Module, OpenFile};
use crate::model::{FileOffset, Handle, HeldFile, Name, Unnamed, limits};
use crate::runtimes::perf_map::MappedDump;

/// Outlives its mapping for as long as a window has frames in it.
pub struct Backing {
    pub(super) module: RefCell<Result<Rc<Module>, Unnamed>>,
    pub(super) hold: RefCell<Option<Rc<OpenFile>>>,
    pub(super) locating: Cell<bool>,
    pub(super) retry: Cell<Backoff>,
    pub(super) mapped: Cell<bool>,
    /// Addresses that were sampled before the file was found.
    pub(super) wanted: RefCell<BTreeSet<FileOffset>>,
}

impl Backing {
    pub fn module(&self) -> Result<Rc<Module>, Unnamed> {
        self.module.borrow().clone()
    }

    pub(super) fn held(&self) -> Option<Arc<HeldFile>> {
        self.hold.borrow().as_ref()?.file.borrow().clone()
    }

    pub fn is_being_located(&self) -> bool {
        self.locating.get()
    }

    /// Whether the file is known to be no ELF file, so that its code was generated.
    pub fn is_not_elf(&self) -> bool {
        matches!(*self.module.borrow(), Err(Unnamed::NotElf))
    }

    pub fn want(&self, offset: FileOffset) {
        match self.module() {
            Ok(module) => module.want(offset),
            Err(reason) if reason.may_pass() => {
                let mut wanted = self.wanted.borrow_mut();
                if wanted.len() < limits::CACHED_ADDRESSES {
                    wanted.insert(offset);
                }
            }
            Err(_) => {}
        }
    }

    pub fn name(&self, offset: FileOffset) -> Name {
        self.module()?.name(offset)
    }
}

/// A backing as mappings share it. When the last of them goes, so does its claim on the file.
pub struct MappedBacking(Rc<Backing>);

impl MappedBacking {
    pub(super) fn new() -> Self {
        Self(Rc::new(Backing {
            module: RefCell::new(Err(Unnamed::Late)),
            hold: RefCell::default(),
            locating: Cell::new(false),
            retry: Cell::default(),
            mapped: Cell::new(true),
            wanted: RefCell::default(),
        }))
    }
}

impl MappedDump for MappedBacking {
    fn is_being_located(&self) -> bool {
        self.0.is_being_located()
    }

    fn handle(&self) -> Option<Handle> {
        Some(self.held()?.file.clone())
    }
}

impl Deref for MappedBacking {
    type Target = Rc<Backing>;

    fn deref(&self) -> &Rc<Backing> {
        &self.0
    }
}

impl Drop for MappedBacking {
    fn drop(&mut self) {
        self.0.mapped.set(false);
        self.0.hold.take();
    }
}
