//! Memory that may hold a copy of a file's code, as when a program puts its text on huge pages.
//! Such memory takes the file's names only where its bytes are proven to be the file's.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::backing::MappedBacking;
use super::backoff::Backoff;
use super::mappings::{Mapping, Mappings};
use super::{AddressSpace, CopiedCode, Files, Request};
use crate::model::{
    Address, Comparison, FileOffset, Inode, Pid, Region, TextQuery, Ticket, Time, Unnamed,
    WantedFile, limits,
};

/// Every size of huge page is a multiple of this.
const HUGE_PAGE: u64 = 2 << 20;
/// A program that maps more anonymous code than this is a JIT, and `mremap` is no longer looked for.
const MOST_STAGED: usize = 16;
/// How often mappings are looked at again, ever more rarely, after a move may have begun.
const LOOKS: u8 = 8;
/// Memory that has been found this often not to be a file's is no longer compared with it.
const MOST_REFUTED: u8 = 16;
/// Pages that are found patched after this many findings only lose their names.
const MOST_REVISIONS: usize = 16;

/// A mapping, past or present, of a file whose code may have been copied.
#[derive(Clone)]
pub struct Original {
    pub region: Region,
    pub backing: Rc<MappedBacking>,
}

impl Original {
    /// From a scan's neighbours. One mapping of a file is enough for each copy.
    pub fn by_copy(neighbours: Vec<(Address, Region)>) -> HashMap<Address, Vec<Self>> {
        let (mut backings, mut all) = (HashMap::default(), HashMap::<_, Vec<Self>>::default());
        for (copy, region) in neighbours {
            let backing = backings.entry((region.inode, region.path.clone()));
            let backing = backing.or_insert_with(|| Rc::new(MappedBacking::new())).clone();
            Self { region, backing }.add_to(all.entry(copy).or_default());
        }
        all
    }

    fn add_to(self, originals: &mut Vec<Self>) {
        let is_known = originals.iter().any(|known| Rc::ptr_eq(&known.backing, &self.backing));
        if !is_known && originals.len() < limits::ORIGINALS {
            originals.push(self);
        }
    }

    fn of(mapping: &Mapping) -> Option<Self> {
        let backing = mapping.backing.clone().filter(|_| !mapping.is_generated())?;
        (!mapping.region.is_anonymous()).then(|| Self { region: mapping.region.clone(), backing })
    }
}

/// What is suspected of one mapping, and what has been proven.
#[derive(Default)]
pub struct MovedText {
    originals: Vec<Original>,
    /// The mapping is its own original by the kernel's records, which `mremap` is not in.
    is_on_record: bool,
    /// Comparisons that found other bytes at this place, in earlier mappings too.
    refuted: Cell<u8>,
    differs: Cell<bool>,
    is_in_place: Cell<bool>,
    /// How many of the originals have been compared, and the parts that were theirs.
    compared: Cell<usize>,
    parts: RefCell<Vec<Rc<Mapping>>>,
    is_asked: Cell<bool>,
    retry: Cell<Backoff>,
    /// A try is under way. The next after a failure has to wait for `retry`.
    has_turn: Cell<bool>,
    proven: OnceCell<Proof>,
}

struct Proof {
    /// All of the mapping, in parts that are a file's and parts that are not.
    parts: Mappings,
    /// Takes its place once more pages have been found patched.
    revised: OnceCell<Box<Proof>>,
}

impl MovedText {
    pub fn of(originals: Vec<Original>) -> Option<Self> {
        (!originals.is_empty()).then(|| Self { originals, ..Self::default() })
    }

    /// The same suspicion, with nothing proven.
    pub fn afresh(&self) -> Self {
        let (originals, refuted) = (self.originals.clone(), self.refuted.clone());
        Self { originals, refuted, is_on_record: self.is_on_record, ..Self::default() }
    }

    pub fn proven_at(&self, address: Address) -> Option<&Rc<Mapping>> {
        self.proofs().last()?.parts.find(address)
    }

    fn proofs(&self) -> impl Iterator<Item = &Proof> {
        std::iter::successors(self.proven.get(), |proof| proof.revised.get().map(Box::as_ref))
    }

    /// A part of the mapping that is no file's code.
    fn unproven(&self, mapping: &Mapping, range: Range<Address>) -> Rc<Mapping> {
        let Mapping { region, since, backing, .. } = mapping;
        Rc::new(if self.is_on_record {
            let (offset, inode) = (FileOffset(0), Inode::default());
            Mapping::new(Region { range, offset, inode, path: "//anon".into() }, *since, None)
        } else {
            let offset =
                if backing.is_some() { region.file_offset(range.start) } else { region.offset };
            Mapping::new(Region { range, offset, ..region.clone() }, *since, backing.clone())
        })
    }

    fn conclude(&self, mapping: &Mapping) {
        let (rest, mut parts) =
            (self.unproven(mapping, mapping.region.range.clone()), Mappings::default());
        std::iter::once(rest).chain(self.parts.take()).for_each(|part| parts.insert(part));
        self.refuted.update(|refuted| refuted.saturating_add(self.differs.get().into()));
        self.proven.get_or_init(|| Proof { parts, revised: OnceCell::new() });
    }

    /// Later samples take these pages for generated code, and unwind them as such.
    fn revise(&self, mapping: &Mapping, patched: Vec<Range<Address>>) {
        let latest = self.proofs().take(MOST_REVISIONS).find(|it| it.revised.get().is_none());
        if let Some(latest) = latest.filter(|_| !patched.is_empty()) {
            let mut parts = latest.parts.clone();
            patched.into_iter().for_each(|page| parts.insert(self.unproven(mapping, page)));
            latest.revised.get_or_init(|| Box::new(Proof { parts, revised: OnceCell::new() }));
        }
    }
}

/// One program's signs that it is moving code.
#[derive(Clone, Default)]
pub struct Moves {
    /// The length of each anonymous mapping that could be a copy on its way to `mremap`.
    staged: Vec<u64>,
    looks_left: u8,
    pause: Backoff,
    /// When the latest sign came.
    since: Time,
}

impl Moves {
    /// Takes a new mapping, before it replaces anything, and says what it may be a copy of.
    pub fn mapped(
        &mut self,
        region: &Region,
        space: &AddressSpace,
        now: Time,
    ) -> Option<MovedText> {
        if !region.may_be_copy() || region.path == "[stack]" {
            return None;
        }
        let (mut originals, mut refuted) = (Vec::new(), 0);
        let replaced = space.layers().flat_map(|layer| layer.overlapping(&region.range).take(16));
        for old in replaced.filter(|old| old.region.inode != region.inode || !region.has_file()) {
            let earlier = old.moved.iter().flat_map(|moved| moved.originals.iter().cloned());
            earlier.chain(Original::of(old)).for_each(|original| original.add_to(&mut originals));
            refuted = refuted.max(old.moved.as_ref().map_or(0, |moved| moved.refuted.get()));
        }
        if self.staged.len() < MOST_STAGED && (!region.has_file() || region.is_memfd()) {
            self.staged.push(length(region));
            (self.looks_left, self.pause, self.since) = (LOOKS, Backoff::default(), now);
        }
        let moved = MovedText::of(originals).filter(|_| refuted < MOST_REFUTED)?;
        moved.refuted.set(refuted);
        Some(moved)
    }

    /// For a while after a sign, has the next sample check the mappings that `mremap` may have
    /// replaced, and those that may have been caught in mid-copy.
    #[inline]
    pub fn look_again(&mut self, space: &mut AddressSpace, now: Time) {
        if self.looks_left > 0 && !space.needs_scan() && self.pause.take_turn(now) {
            self.looks_left -= 1;
            for mapping in space.flattened().iter() {
                if let Some(moved) = self.doubt(mapping) {
                    let Mapping { region, since, backing, .. } = &**mapping;
                    let doubted = Mapping::new(region.clone(), *since, backing.clone());
                    space.recorded.insert(Rc::new(doubted.suspected(Some(moved))));
                }
            }
        }
    }

    fn doubt(&self, mapping: &Mapping) -> Option<MovedText> {
        // A memfd counts as generated only once it has been looked at, and a sample can come first.
        let is_copy = mapping.is_generated() || mapping.region.is_memfd();
        if let Some(moved) = mapping.moved.as_deref().filter(|it| it.is_on_record || is_copy) {
            let is_open = moved.differs.get() || moved.is_in_place.get();
            return (moved.proven.get().is_some() && is_open).then(|| moved.afresh());
        }
        let text = length(&mapping.region);
        let huge_page = (rustix::param::page_size() as u64).pow(2) / 8;
        let fits = |&staged: &u64| {
            staged == text
                || (staged % HUGE_PAGE == 0 && staged < text.saturating_add(2 * huge_page))
        };
        if mapping.since > self.since || !self.staged.iter().any(fits) {
            return None;
        }
        let originals = vec![Original::of(mapping)?];
        Some(MovedText { originals, is_on_record: true, ..MovedText::default() })
    }
}

fn length(region: &Region) -> u64 {
    region.range.end.0.saturating_sub(region.range.start.0)
}

impl Files {
    /// Has a sampled mapping compared with the files that it may be a copy of. Says whether the
    /// sample should wait for that.
    #[inline]
    pub fn examine(&mut self, mapping: &Rc<Mapping>, task: (Pid, Pid), now: Time) -> bool {
        let moved = mapping.moved.as_deref();
        moved.is_some_and(|moved| self.ask_about(mapping, moved, task, now))
    }

    fn ask_about(
        &mut self,
        mapping: &Rc<Mapping>,
        moved: &MovedText,
        (pid, tid): (Pid, Pid),
        now: Time,
    ) -> bool {
        if moved.is_asked.get() {
            return true;
        }
        // A deleted file may well be a program in its own right.
        if !moved.is_on_record && !mapping.is_generated() {
            return false;
        }
        let mut retry = moved.retry.get();
        if !moved.has_turn.get() && !retry.take_turn(now) {
            return false;
        }
        moved.retry.set(retry);
        moved.has_turn.set(true);
        while let Some(Original { region, backing }) = moved.originals.get(moved.compared.get()) {
            if let Some(file) = backing.held() {
                let (range, original) = (mapping.region.range.clone(), region.clone());
                let is_on_record = moved.is_on_record;
                let sampled = Vec::new();
                let query = TextQuery { pid, tid, range, file, original, is_on_record, sampled };
                let ticket = self.outbox.ask(|it| Request::CompareText(it, Box::new(query)));
                self.comparing.insert(ticket, (mapping.clone(), pid));
                moved.is_asked.set(true);
                return true;
            }
            let may_come = backing.module().err().is_none_or(Unnamed::may_pass);
            if moved.is_on_record || (may_come && moved.parts.borrow().is_empty()) {
                // The file's own names and tables need finding just as much, and see to that.
                if !moved.is_on_record {
                    let wanted = || WantedFile::older(pid, tid, region, now);
                    self.locate(backing, wanted, now);
                }
                moved.has_turn.set(backing.is_being_located());
                return backing.is_being_located();
            }
            moved.compared.update(|count| count + 1);
        }
        moved.conclude(mapping);
        // The sample has to look its addresses up again.
        true
    }

    /// `has_kept` says whether the process still has the mapping: if not, the bytes that were read
    /// may be another's.
    pub fn compared(
        &mut self,
        ticket: Ticket,
        result: Result<Comparison, Unnamed>,
        has_kept: impl Fn(Pid, &Rc<Mapping>) -> bool,
    ) {
        if let Some(copy) = self.checking.remove(&ticket) {
            let (whole, mut found) = (copy.whole.upgrade(), result.unwrap_or_default().patched);
            found.retain(|&(pid, _)| whole.as_ref().is_some_and(|whole| has_kept(pid, whole)));
            let patched = copy.checked(found.into_iter().map(|(_, page)| page));
            if let Some((whole, moved)) =
                whole.as_ref().and_then(|it| Some((it, it.moved.as_ref()?)))
            {
                moved.revise(whole, patched);
            }
            return;
        }
        let Some((mapping, pid)) = self.comparing.remove(&ticket) else { return };
        let Some(moved) = &mapping.moved else { return };
        moved.is_asked.set(false);
        let comparison = result.ok().filter(|_| has_kept(pid, &mapping));
        let Some((Comparison { same, differs, is_in_place, .. }, original)) =
            comparison.zip(moved.originals.get(moved.compared.get()))
        else {
            return moved.has_turn.set(false);
        };
        let part = |region: Region| {
            let copy = || CopiedCode::new(region.clone(), Rc::clone(&original.backing), &mapping);
            let copy = (!is_in_place).then(copy).map(Rc::new);
            Mapping { copy, ..Mapping::new(region, mapping.since, Some(original.backing.clone())) }
        };
        moved.parts.borrow_mut().extend(same.into_iter().map(part).map(Rc::new));
        moved.is_in_place.set(is_in_place);
        moved.differs.update(|earlier| earlier || differs);
        moved.compared.update(|count| count + 1);
        if moved.compared.get() == moved.originals.len() {
            moved.conclude(&mapping);
        }
    }
}
