//! One isolate: what its samples need to have read.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;

use super::known::{Known, Need};
use super::layout::Layout;
use super::reading::{Reading, Wanted, read_patiently};
use super::walk::{Markers, Stamps, Walk, function_of};
use crate::capture::ReadMemory;
use crate::model::{Attachment, Time, Uninterpreted, limits};
use crate::runtimes::reader::{Joined, Learnt, Refusal, SampledFrame, Unwinder, Waiters};
use crate::unwind::Code;
use crate::walkers::v8::abi::LOOSE_STAMPS;

/// How long an address at which no code was found is left alone. Most are no code at all.
const AFTER_NO_CODE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Isolate {
    layout: Layout,
    known: Known,
    markers: Markers,
    scripts_root: Option<u64>,
    wanted: Wanted,
    /// The wanted addresses at which a sample saw code. If there is none now, it was thrown away.
    stamped_code: BTreeSet<u64>,
    /// The other addresses in the reading under way.
    guesses: Vec<u64>,
    /// When each of those was last found to have no code.
    without_code: HashMap<u64, Time>,
}

impl Unwinder for Isolate {
    type Question = (Vec<u8>, Wanted);
    type Reading = Reading;
    const IS_PER_THREAD: bool = true;
    const CLAIMS_ALL_CODE: bool = true;

    fn new(attachment: &Attachment) -> Self {
        let layout = bytemuck::try_pod_read_unaligned(&attachment.settings).unwrap_or_default();
        Self { layout, ..Self::default() }
    }

    fn frame(&mut self, frame: &SampledFrame, waiters: &mut Waiters) -> Option<Code> {
        let (&SampledFrame { site, time, stack, .. }, stamps) = (frame, Stamps::new(frame.stamps));
        // A sample's first reading brings all of its functions, but only guesses at its code.
        let may_ask = |need| {
            let most_readings = match need {
                Need::Function => 1,
                Need::Code(at)
                    if self.without_code.get(&at).is_some_and(|&it| time < it + AFTER_NO_CODE) =>
                {
                    0
                }
                Need::Code(_) => 3,
                Need::Compilation(_) => 5,
            };
            waiters.may_join(time) && waiters.readings(time) < most_readings
        };
        let Self { layout, known, markers, .. } = &*self;
        let walk = Walk { layout, known, markers, stack, stamps, time, may_ask: &may_ask };
        let need = match if frame.is_in_file { walk.builtin(site) } else { walk.generated(site) } {
            Ok(code) => return Some(code),
            Err(need) => need,
        };
        let joined = waiters.join(time);
        if joined != Joined::BeingRead {
            self.wanted.root_register = site.runtime_register.unwrap_or(0);
            self.wanted.add(need);
        }
        if joined == Joined::First {
            self.guess_needs(stamps, time);
        }
        Some(Code::Pending)
    }

    fn question(&mut self) -> (Self::Question, bool) {
        let mut wanted =
            Wanted { scripts_root: self.scripts_root, ..std::mem::take(&mut self.wanted) };
        self.guesses =
            wanted.addresses.difference(&std::mem::take(&mut self.stamped_code)).copied().collect();
        let is_of_new_code = wanted.has_new_code();
        if is_of_new_code {
            wanted.known_scripts = self.known.scripts.keys().copied().collect();
        }
        ((bytemuck::bytes_of(&self.layout).to_vec(), wanted), is_of_new_code)
    }

    fn read(memory: &impl ReadMemory, (layout, wanted): Self::Question) -> Option<Reading> {
        Some(read_patiently(memory, &bytemuck::try_pod_read_unaligned(&layout).ok()?, &wanted))
    }

    fn learn(&mut self, reading: Reading) -> Result<Learnt, Refusal> {
        let no_scripts = || (Uninterpreted::NotAttached, "its scripts were not found".into());
        self.scripts_root = Some(reading.scripts_root.ok_or_else(no_scripts)?);
        let is_cut = reading.is_cut;
        if self.without_code.len() > limits::CACHED_ADDRESSES / 16 {
            self.without_code.clear();
        }
        let in_vain = self
            .guesses
            .iter()
            .filter(|&&at| !is_cut && !reading.code.iter().any(|it| it.covers(at)));
        self.without_code.extend(in_vain.map(|&address| (address, reading.began)));
        if self.known.bytes > limits::V8_BYTES {
            self.known.shrink(limits::V8_BYTES * 3 / 4);
        }
        self.known.learn(reading);
        Ok(Learnt { is_cut, ..Learnt::default() })
    }

    fn bytes(&self) -> usize {
        self.known.bytes
    }

    fn shrink(&mut self, bytes: usize) {
        self.known.shrink(bytes);
    }
}

impl Isolate {
    fn guess_needs(&mut self, stamps: Stamps, time: Time) {
        let wanted = &mut self.wanted;
        for (index, stamp) in stamps.all().enumerate() {
            let code = self.known.code(&stamp);
            if code.is_none() && stamp.compilation != 0 {
                wanted.addresses.insert(stamp.address);
                self.stamped_code.insert(stamp.address);
            }
            if let Some(need @ Need::Compilation(_)) = code.and_then(|it| it.need(&stamp, time)) {
                wanted.add(need);
            }
            // The loose ones are mostly junk, and optimised code brings its own function.
            let Some(id) = function_of(&stamp).filter(|_| index >= LOOSE_STAMPS) else { continue };
            if !self.known.functions.contains_key(&id) {
                wanted.functions.insert(id, stamp.script);
            }
            if index > LOOSE_STAMPS
                && code.is_none()
                && !self.without_code.contains_key(&stamp.address)
            {
                wanted.addresses.insert(stamp.address);
            }
        }
    }
}
