//! What has been read of a JVM, and for which samples it holds.
//!
//! An entry counts only once it was read after a sample that had it in a frame. From then on, a blob
//! holds by its [`Sightings`]. A method holds for as long as no class is unloaded; where classes can be
//! redefined, only for a sample that stamped it.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::MAPPING;
use super::blobs::{BlobId, Step};
use super::methods::Method;
use super::reading::{Moment, Reading};
use super::streams::entry_at;
use crate::model::{Described, Function, Name, Time, limits};
use crate::runtimes::sightings::{Proof, Sightings};
use crate::walkers::hotspot::abi::Stamp;

/// A method that has outlived this many unloadings, at an address that was never another's, is
/// trusted between two readings. Else a JVM that unloads all the time would have no names.
const LONG_LIVED: u8 = 8;
/// With the tables' slack and the allocator's.
const ENTRY_BYTES: usize = 320;

/// What the walker saw at a sample.
#[derive(Clone, Copy)]
pub struct Stamps<'a> {
    pub time: Time,
    bytes: &'a [[u8; size_of::<Stamp>()]],
}

impl<'a> Stamps<'a> {
    pub fn new(time: Time, bytes: &'a [u8]) -> Self {
        Self { time, bytes: bytes.as_chunks().0 }
    }

    fn first(&self) -> Option<Stamp> {
        self.bytes.first().map(|&bytes| bytemuck::cast(bytes))
    }

    /// The `offset` and `id` at an address. Stamps are in the order of the stack, so the search
    /// begins at the last one that was found.
    #[inline]
    fn at(&self, address: u64, last_found: &Cell<usize>) -> Option<(u32, u32)> {
        let start = last_found.get().clamp(1, self.bytes.len().max(1));
        let stamp = |index| (index, bytemuck::cast::<_, Stamp>(self.bytes[index]));
        let mut stamps = (start..self.bytes.len()).chain(1..start).map(stamp);
        let (index, found) = stamps.find(|(_, stamp)| stamp.address == address)?;
        last_found.set(index);
        Some((found.offset, found.id))
    }

    /// Whether a class may have been redefined by the later of the sample and a reading.
    fn may_redefine_until(&self, moment: Moment) -> bool {
        moment.may_redefine
            || self.first().map_or(moment.began < self.time, |first| first.offset != 0)
    }

    /// Whether no class was unloaded between the sample and a reading, in whichever order.
    fn saw_no_unloading_until(&self, moment: Moment) -> bool {
        match self.first() {
            Some(first) => first.id == moment.unloadings,
            None => moment.unloadings == 0 && self.time <= moment.began,
        }
    }
}

pub enum Verdict<T> {
    Holds(T),
    Read,
    /// Only its blob has to be seen again.
    Confirm(BlobId),
    /// No later reading can help.
    Doubt,
}

struct Blob {
    id: BlobId,
    first: Moment,
    seen: Sightings,
    is_method: bool,
}

impl Blob {
    /// Says whether it was a method's. The compilers' buffers come and go in any JVM.
    fn mark_gone(&self) -> bool {
        self.seen.is_gone.set(true);
        self.is_method
    }
}

pub struct KnownAddress {
    pub name: Rc<Described>,
    pub step: Step,
    blob: Rc<Blob>,
}

pub struct KnownMethod {
    pub method: Method,
    /// A name without a line, then one for each line.
    names: Box<[OnceCell<Rc<Described>>]>,
    since: Time,
    outlived: u8,
}

impl KnownMethod {
    pub fn name(&self, index: Option<u64>) -> Rc<Described> {
        let entry = index.and_then(|index| entry_at(&self.method.lines, index));
        let describe = || Described::code(MAPPING, Ok(vec![self.method.line(index)]));
        self.names[entry.map_or(0, |it| it + 1)].get_or_init(describe).clone()
    }
}

struct Entry<T> {
    value: Option<T>,
    read: Moment,
    /// A word on the stack that only looked like a frame's may have led to half-made code.
    was_in_frame: Cell<bool>,
    is_in_use: Cell<bool>,
    /// Something else has been at this address.
    is_reused: bool,
}

impl<T> Entry<T> {
    fn new(value: Option<T>, read: Moment, is_reused: bool) -> Self {
        Self { value, read, was_in_frame: false.into(), is_in_use: true.into(), is_reused }
    }

    fn holds(&self, value: impl FnOnce(&T) -> Verdict<()>, time: Time) -> Verdict<&T> {
        let is_fresh = time <= self.read.began;
        let found = self.value.as_ref().filter(|_| is_fresh || self.was_in_frame.get());
        match found.map(|found| (found, value(found))) {
            Some((found, Verdict::Holds(()))) => Verdict::Holds(found),
            Some((_, Verdict::Confirm(blob))) => Verdict::Confirm(blob),
            _ if is_fresh => Verdict::Doubt,
            _ => Verdict::Read,
        }
    }

    /// For a frame that the walk has come to.
    fn used<'a>(&self, verdict: Verdict<&'a T>) -> Verdict<&'a T> {
        self.is_in_use.set(true);
        self.was_in_frame.update(|was| was || matches!(verdict, Verdict::Holds(_)));
        verdict
    }
}

/// Why an address is asked about.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Leaf,
    Return,
    /// It is on the stack, and may be a frame's or a leftover.
    Guess,
}

#[derive(Default)]
pub struct Known {
    places: HashMap<u64, Entry<KnownAddress>>,
    methods: HashMap<u64, Entry<KnownMethod>>,
    /// By block.
    blobs: HashMap<u64, Rc<Blob>>,
    functions: HashSet<Arc<Function>>,
    /// The index of the stamp that was last looked up.
    last_stamp: Cell<usize>,
    /// Some method's code has been found gone.
    has_freed_code: bool,
    pub bytes: usize,
}

impl Known {
    #[inline]
    pub fn place(&self, address: u64, stamps: Stamps, usage: Use) -> Verdict<&KnownAddress> {
        let Some(entry) = self.places.get(&address) else { return Verdict::Read };
        let judge = |KnownAddress { blob, step, .. }: &KnownAddress| {
            let stamp = || {
                let (offset, id) = stamps.at(address, &self.last_stamp)?;
                Some(
                    (address.wrapping_sub(offset.into()), id)
                        == (blob.id.block, blob.id.compile_id),
                )
            };
            let holds = match blob.seen.prove(stamps.time, stamp) {
                Proof::Proven => true,
                Proof::NotYet if !blob.seen.is_gone.get() => return Verdict::Confirm(blob.id),
                Proof::NotYet | Proof::Refuted => false,
                // The JVM was not attached yet, or the frame is past the stamps' reach. Code that took
                // another's place would need a call that returns to this very byte.
                Proof::TooLate => {
                    !(entry.is_reused || self.has_freed_code)
                        && stamps.saw_no_unloading_until(blob.first)
                        && match step {
                            Step::InMethod(_) => false,
                            Step::AtCall { .. } | Step::AfterCall(_) => usage != Use::Leaf,
                            _ => true,
                        }
                }
            };
            if holds { Verdict::Holds(()) } else { Verdict::Doubt }
        };
        let verdict = entry.holds(judge, stamps.time);
        if usage == Use::Guess { verdict } else { entry.used(verdict) }
    }

    #[inline]
    pub fn method(
        &self,
        address: u64,
        stamps: Stamps,
        usage: Use,
        fits: impl FnOnce(&Method) -> bool,
    ) -> Verdict<&KnownMethod> {
        let Some(entry) = self.methods.get(&address) else { return Verdict::Read };
        let judge = |known: &KnownMethod| {
            let is_between =
                !entry.is_reused && (known.since..=entry.read.began).contains(&stamps.time);
            let is_loaded = (is_between && known.outlived >= LONG_LIVED)
                || stamps.saw_no_unloading_until(entry.read);
            let is_stamped =
                || stamps.at(address, &self.last_stamp).map(|it| it == known.method.stamp);
            let holds = is_loaded
                && (!stamps.may_redefine_until(entry.read) || is_stamped().unwrap_or(is_between));
            if holds && fits(&known.method) { Verdict::Holds(()) } else { Verdict::Doubt }
        };
        let verdict = entry.holds(judge, stamps.time);
        if usage == Use::Guess { verdict } else { entry.used(verdict) }
    }

    /// Whether the address was read once, and no frame has had a use for it.
    pub fn is_leftover(&self, address: u64) -> bool {
        let place = self.places.get(&address).map(|it| &it.was_in_frame);
        place
            .or_else(|| Some(&self.methods.get(&address)?.was_in_frame))
            .is_some_and(|it| !it.get())
    }

    pub fn learn(&mut self, reading: Reading) {
        let Reading { moment, addresses, names, methods, blobs, .. } = reading;
        if self.bytes > limits::JVM_BYTES {
            self.shrink(limits::JVM_BYTES * 3 / 4);
        }
        for (id, is_there) in blobs {
            match self.blobs.get(&id.block).filter(|blob| blob.id == id) {
                Some(blob) if is_there => blob.seen.extend_to(moment.began),
                Some(blob) => self.has_freed_code |= blob.mark_gone(),
                None => {}
            }
        }
        for ((address, found), name) in addresses.into_iter().zip(Vec::<Name>::from(names)) {
            let place = found.zip(name.ok()).map(|((id, step), mut lines)| {
                lines.iter_mut().for_each(|line| self.share(&mut line.function));
                let blob =
                    self.blob(id, moment, !matches!(step, Step::Stub { .. } | Step::Adapter));
                KnownAddress { name: Described::code(MAPPING, Ok(lines)), step, blob }
            });
            let old = self.places.remove(&address);
            self.bytes -= old.as_ref().map_or(0, place_bytes);
            let is_reused = old.is_some_and(|Entry { value: old, is_reused, .. }| {
                is_reused
                    || old
                        .is_some_and(|old| Some(old.blob.id) != place.as_ref().map(|it| it.blob.id))
            });
            let entry = Entry::new(place, moment, is_reused);
            self.bytes += place_bytes(&entry);
            self.places.insert(address, entry);
        }
        for (address, method) in methods {
            self.learn_method(address, method, moment);
        }
    }

    fn learn_method(&mut self, address: u64, method: Option<Method>, moment: Moment) {
        let old = self.methods.remove(&address);
        self.bytes -= old.as_ref().map_or(0, method_bytes);
        let entry = match (old, method) {
            (Some(Entry { value: Some(mut known), read, is_reused, .. }), Some(method))
                if known.method == method =>
            {
                let has_outlived = read.unloadings != moment.unloadings;
                known.outlived = known.outlived.saturating_add(has_outlived.into());
                Entry::new(Some(known), moment, is_reused)
            }
            (old, method) => {
                let known = method.map(|mut method| {
                    self.share(&mut method.function);
                    let names = vec![OnceCell::new(); method.lines.len() + 1].into();
                    KnownMethod { method, names, since: moment.ended, outlived: 0 }
                });
                Entry::new(known, moment, old.is_some_and(|it| it.is_reused || it.value.is_some()))
            }
        };
        self.bytes += method_bytes(&entry);
        self.methods.insert(address, entry);
    }

    fn blob(&mut self, id: BlobId, moment: Moment, is_method: bool) -> Rc<Blob> {
        let known =
            self.blobs.get(&id.block).filter(|it| it.id == id && !it.seen.is_gone.get()).cloned();
        let blob = known.unwrap_or_else(|| {
            let seen = Sightings::new(moment.began, moment.ended);
            let blob = Rc::new(Blob { id, first: moment, seen, is_method });
            let old = self.blobs.insert(id.block, blob.clone());
            self.has_freed_code |= old.is_some_and(|old| old.mark_gone());
            blob
        });
        blob.seen.extend_to(moment.began);
        blob
    }

    fn share(&mut self, function: &mut Arc<Function>) {
        match self.functions.get(function) {
            Some(known) => *function = known.clone(),
            None => {
                self.bytes += function.bytes();
                self.functions.insert(function.clone());
            }
        }
    }

    /// Forgets what has not been used since the last time, or else everything. It can be read again.
    pub fn shrink(&mut self, bytes: usize) {
        self.places.retain(|_, it| it.is_in_use.take() && it.was_in_frame.get());
        self.methods.retain(|_, it| it.is_in_use.take() && it.was_in_frame.get());
        self.blobs.retain(|_, blob| Rc::strong_count(blob) > 1);
        let of_places =
            self.places.values().flat_map(|it| &it.value).flat_map(|it| it.name.lines());
        let of_methods =
            self.methods.values().flat_map(|it| &it.value).map(|it| &it.method.function);
        self.functions = of_places.map(|line| &line.function).chain(of_methods).cloned().collect();
        self.bytes = self.places.values().map(place_bytes).sum::<usize>()
            + self.methods.values().map(method_bytes).sum::<usize>()
            + self.functions.iter().map(|function| function.bytes()).sum::<usize>();
        if self.bytes > bytes {
            *self = Self { has_freed_code: self.has_freed_code, ..Self::default() };
        }
    }
}

fn place_bytes(entry: &Entry<KnownAddress>) -> usize {
    ENTRY_BYTES + entry.value.as_ref().map_or(0, |it| size_of_val(it.name.lines()))
}

/// A few of its lines get a name.
fn method_bytes(entry: &Entry<KnownMethod>) -> usize {
    2 * ENTRY_BYTES + entry.value.as_ref().map_or(0, |it| it.names.len() * 12)
}
