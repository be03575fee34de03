//! An address space at one moment: what the kernel's records say, over what `/proc` said.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use super::mappings::{Mapping, Mappings};
use crate::model::{Address, Time, Unnamed};
use crate::runtimes::perf_map::Generator;

/// Cheap to clone. A clone does not see later records, but does see a scan that it was waiting for.
#[derive(Clone, Default)]
pub struct AddressSpace {
    pub(super) recorded: Mappings,
    /// Absent when the records go back to the exec.
    pub(super) baseline: Option<Rc<Baseline>>,
}

/// The mappings from before the records begin. Processes that fork share it, so that a scan of
/// any one of them serves all.
#[derive(Default)]
pub(super) struct Baseline {
    pub scanned: OnceCell<Mappings>,
    pub scans_awaited: Cell<u32>,
    /// Records were lost up to this time, so a scan does not show how things were before it.
    pub gap_end: Time,
    /// What was known before the loss. A mapping that is still there has been there all along.
    pub before_gap: RefCell<Mappings>,
}

pub enum Lookup<'a> {
    Found(&'a Rc<Mapping>),
    /// A scan is under way.
    Pending,
    Missing(Unnamed),
}

impl AddressSpace {
    /// The space of a process of which nothing is known before `gap_end`.
    pub(super) fn unknown(gap_end: Time) -> Self {
        Self {
            recorded: Mappings::default(),
            baseline: Some(Rc::new(Baseline { gap_end, ..Baseline::default() })),
        }
    }

    pub fn find(&self, address: Address, time: Time) -> Lookup<'_> {
        match (self.as_reported(address), self.unscanned()) {
            (Some(mapping), _) if mapping.since <= time => {
                let proven = mapping.moved.as_ref().and_then(|moved| moved.proven_at(address));
                Lookup::Found(proven.unwrap_or(mapping))
            }
            (Some(_), _) => Lookup::Missing(Unnamed::RecordsLost),
            (None, Some(baseline)) if baseline.scans_awaited.get() > 0 => Lookup::Pending,
            (None, Some(baseline)) if time < baseline.gap_end => {
                Lookup::Missing(Unnamed::RecordsLost)
            }
            (None, _) => Lookup::Missing(Unnamed::Unmapped),
        }
    }

    /// The mapping as a record or a scan gave it, whatever its bytes have shown since.
    #[inline]
    pub(super) fn as_reported(&self, address: Address) -> Option<&Rc<Mapping>> {
        self.layers().find_map(|layer| layer.find(address))
    }

    /// The newer first.
    #[inline]
    pub(super) fn layers(&self) -> impl Iterator<Item = &Mappings> {
        let scanned = self.baseline.as_ref().and_then(|baseline| baseline.scanned.get());
        std::iter::once(&self.recorded).chain(scanned)
    }

    pub fn generator(&self) -> Option<(Generator, &Rc<Mapping>)> {
        let mut mappings = self.layers().flat_map(Mappings::iter);
        mappings.find_map(|mapping| Some((Generator::of(&mapping.region)?, mapping)))
    }

    pub fn needs_scan(&self) -> bool {
        self.unscanned().is_some()
    }

    pub(super) fn unscanned(&self) -> Option<&Rc<Baseline>> {
        self.baseline.as_ref().filter(|baseline| baseline.scanned.get().is_none())
    }

    /// Everything known or once known, as one layer.
    pub(super) fn flattened(&self) -> Mappings {
        let Some(baseline) = &self.baseline else { return self.recorded.clone() };
        let mut all =
            baseline.scanned.get().cloned().unwrap_or_else(|| baseline.before_gap.borrow().clone());
        for mapping in self.recorded.iter() {
            all.insert(mapping.clone());
        }
        all
    }

    /// Trusts nothing until a scan confirms it.
    pub(super) fn doubt(&mut self, gap_end: Time) {
        let baseline =
            Baseline { gap_end, before_gap: self.flattened().into(), ..Baseline::default() };
        *self = Self { recorded: Mappings::default(), baseline: Some(Rc::new(baseline)) };
    }

    /// Keeps what is known, and lets a scan fill in what is not: `mremap` leaves no record.
    pub(super) fn reopen(&mut self) {
        *self = Self { recorded: self.flattened(), baseline: Some(Rc::default()) };
    }
}
