//! The names of kernel addresses: remembered for the kernel's image, and followed over time for
//! code that comes and goes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::kallsyms;
use crate::model::{
    Address, Comm, FileOffset, Function, KernelModule, KernelName, Name, Time, Unnamed, limits,
    text,
};
use crate::process::Request;
use crate::profile::MappedCode;

/// A request that fails for want of time or room is repeated, after pauses that double.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MOST_RETRIES: u32 = 6;

/// How many modules had been loaded under the profiler at some moment. Names are looked up after their
/// samples, and a module names no sample of an era before its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Era(u64);

/// A BPF program or a trampoline.
pub struct GeneratedCode {
    range: Range<Address>,
    name: String,
}

impl GeneratedCode {
    pub fn describe(&self) -> (MappedCode, Name) {
        let module = MappedCode {
            range: self.range.clone(),
            path: kallsyms::GENERATED.into(),
            ..MappedCode::default()
        };
        (module, Ok(vec![Function::called(&self.name).into()]))
    }
}

#[derive(Default)]
pub struct KernelNames {
    generated: BTreeMap<Address, Rc<GeneratedCode>>,
    /// Records of generated code were lost or forgotten up to this time, if ever.
    incomplete_until: Option<Time>,
    /// Addresses that generated code has come to while they waited for their names.
    overtaken: HashSet<Address>,
    /// With the era in which each was asked for.
    known: HashMap<Address, (KernelName, Era)>,
    era: Era,
    /// The last loading of each module, and of one whose name is not known.
    loadings: HashMap<Comm, Era>,
    unknown_loading: Era,
    /// By the open window, and by closed ones.
    wanted: Vec<Address>,
    due: Vec<Address>,
    /// Of the request under way.
    in_request: (Vec<Address>, Era),
    /// How many windows have closed, how many the request under way is for, and how many have
    /// had their answers.
    closed: u64,
    asked: Option<u64>,
    answered: u64,
    /// Requests that have failed in a row, and when the next may go.
    failures: u32,
    retry_at: Time,
}

impl KernelNames {
    pub fn module_loaded(&mut self, name: Option<Comm>) {
        self.era.0 += 1;
        match name.filter(|_| self.loadings.len() < limits::CACHED_FILES) {
            Some(name) => _ = self.loadings.insert(short_name(text::until_nul(&name)), self.era),
            None => self.unknown_loading = self.era,
        }
    }

    /// For a frame that is sampled now. The kernel's image is the same in every era.
    pub fn era_of(&self, address: Address) -> Era {
        if self.era == Era(0) || self.is_settled(address) { Era(0) } else { self.era }
    }

    /// Any program may have been replaced meanwhile.
    pub fn records_lost(&mut self, until: Time) {
        self.generated.clear();
        self.module_loaded(Some(record_name(kallsyms::GENERATED)));
        self.incomplete_until = self.incomplete_until.max(Some(until));
    }

    pub fn generated(&mut self, time: Time, range: Range<Address>, name: String, loaded: bool) {
        let is_older = self.incomplete_until.is_none() && self.generated_at(range.start).is_none();
        while let Some((&start, _)) = self
            .generated
            .range(..range.end)
            .next_back()
            .filter(|(_, old)| old.range.end > range.start)
        {
            self.generated.remove(&start);
        }
        if self.generated.len() >= limits::CACHED_ADDRESSES {
            self.records_lost(time);
        }
        if loaded {
            self.overtaken.extend(self.awaiting_names(&range));
            if Some(time) >= self.incomplete_until {
                self.generated.insert(range.start, Rc::new(GeneratedCode { range, name }));
            }
        } else if is_older {
            self.name_unloaded(range, name);
        }
    }

    fn awaiting_names(&self, range: &Range<Address>) -> Vec<Address> {
        let all = [&self.wanted, &self.due, &self.in_request.0].into_iter().flatten();
        all.filter(|address| range.contains(address)).copied().collect()
    }

    /// Code that is older than the profiler has now left `/proc/kallsyms`, so this is the last
    /// chance to name its samples.
    fn name_unloaded(&mut self, range: Range<Address>, name: String) {
        let module = KernelModule {
            name: kallsyms::GENERATED.into(),
            range: range.clone(),
            build_id: String::new(),
        };
        let known = KernelName { name: Ok(vec![Function::called(name).into()]), module };
        for addresses in [&mut self.wanted, &mut self.due] {
            let within = addresses.extract_if(.., |address| range.contains(address));
            self.known.extend(within.map(|address| (address, (known.clone(), self.era))));
        }
    }

    pub fn generated_at(&self, address: Address) -> Option<&Rc<GeneratedCode>> {
        self.generated
            .range(..=address)
            .next_back()
            .map(|(_, code)| code)
            .filter(|code| code.range.contains(&address))
    }

    /// Only the kernel's image stays put, so any other address is looked up for each window.
    fn is_settled(&self, address: Address) -> bool {
        self.known.get(&address).is_some_and(|(known, _)| is_in_image(known))
    }

    pub fn want(&mut self, address: Address) {
        if !self.is_settled(address) {
            self.wanted.push(address);
        }
    }

    pub fn close_window(&mut self) {
        self.closed += 1;
        self.due.append(&mut self.wanted);
        self.due.sort_unstable();
        self.due.dedup();
    }

    /// One request goes at a time: each leaves what it has read for the next.
    pub fn due_request(&mut self, now: Time) -> Option<Request> {
        if self.asked.is_some() || self.due.is_empty() || now < self.retry_at {
            return None;
        }
        self.asked = Some(self.closed);
        self.in_request = (self.due.clone(), self.era);
        Some(Request::NameKernel(std::mem::take(&mut self.due)))
    }

    /// Whether names may still come for the closed window of this number.
    pub fn is_naming(&self, window: u64) -> bool {
        window >= self.answered && (self.asked.is_some() || !self.due.is_empty())
    }

    pub fn learn(
        &mut self,
        addresses: Vec<Address>,
        result: Result<Vec<KernelName>, Unnamed>,
        now: Time,
    ) {
        use Unnamed::{Overloaded, Stalled, WorkerKilled};
        let asked = self.asked.take().unwrap_or(self.answered);
        if matches!(result, Err(Overloaded | Stalled | WorkerKilled))
            && self.failures < MOST_RETRIES
        {
            self.retry_at = now + FIRST_PAUSE * (1 << self.failures);
            self.failures += 1;
            self.due.extend(&addresses);
        } else {
            (self.answered, self.failures) = (asked, 0);
        }
        let names = result.unwrap_or_else(|reason| vec![unnamed(reason); addresses.len()]);
        let (_, era) = std::mem::take(&mut self.in_request);
        for (address, name) in addresses.into_iter().zip(names) {
            if !self.is_settled(address) {
                let is_another = self.overtaken.contains(&address);
                let name = if is_another { unnamed(Unnamed::NoSymbol) } else { name };
                self.known.insert(address, (name, era));
            }
        }
        self.overtaken.retain(|it| self.wanted.contains(it) || self.due.contains(it));
    }

    /// Whether the module that is there now may have come after a sample of this era.
    fn is_newer(&self, module: &KernelModule, era: Era) -> bool {
        let name = record_name(&module.name);
        self.unknown_loading.max(self.loadings.get(&name).copied().unwrap_or_default()) > era
    }

    pub fn describe(&self, address: Address, era: Era) -> (MappedCode, Name) {
        let KernelName { name, module } = match self.known.get(&address) {
            Some((known, _)) if known.module.name == kallsyms::IMAGE => known.clone(),
            Some((known, _)) if self.is_newer(&known.module, era) => unnamed(Unnamed::NoSymbol),
            Some((known, asked)) if era <= *asked => known.clone(),
            _ => unnamed(Unnamed::Late),
        };
        let KernelModule { name: path, range, build_id } = module;
        (MappedCode { range, offset: FileOffset(0), path, build_id }, name)
    }
}

fn is_in_image(known: &KernelName) -> bool {
    known.name.is_ok() && known.module.name == kallsyms::IMAGE
}

fn unnamed(reason: Unnamed) -> KernelName {
    KernelName { name: Err(reason), module: kallsyms::image() }
}

fn record_name(in_brackets: &str) -> Comm {
    short_name(in_brackets.trim_matches(['[', ']']).as_bytes())
}

/// As much of a module's name as the record of its loading has.
fn short_name(name: &[u8]) -> Comm {
    std::array::from_fn(|index| name.get(index).copied().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: Address = Address(0x1010);
    const CODE: Range<Address> = Address(0x1000)..Address(0x2000);

    fn sample(names: &mut KernelNames) -> Era {
        names.want(PLACE);
        names.era_of(PLACE)
    }

    fn load(names: &mut KernelNames, module: &str) {
        names.module_loaded(Some(short_name(module.as_bytes())));
    }

    /// Closes a window, and answers with what is at the place by then.
    fn look_up(names: &mut KernelNames, module: &str) {
        names.close_window();
        if let Some(Request::NameKernel(addresses)) = names.due_request(Time(0)) {
            let name = Ok(vec![Function::called(module).into()]);
            let module =
                KernelModule { name: format!("[{module}]"), range: CODE, build_id: "".into() };
            names.learn(addresses, Ok(vec![KernelName { name, module }]), Time(0));
        }
    }

    fn name(names: &KernelNames, era: Era) -> Option<String> {
        Some(names.describe(PLACE, era).1.ok()?[0].function.name.clone())
    }

    /// Two modules come to one place within a window. The second names only its own samples, also
    /// if the record of its loading is lost, and a module elsewhere costs no name.
    #[test]
    fn a_module_names_nothing_from_before_it() {
        let long = "a_module_with_a_long_name";
        for recorded in [Some(short_name(long.as_bytes())), None] {
            let mut names = KernelNames::default();
            load(&mut names, "first");
            let in_first = sample(&mut names);
            names.module_loaded(recorded);
            let in_second = sample(&mut names);
            load(&mut names, "elsewhere");
            look_up(&mut names, long);
            assert_eq!(
                [in_first, in_second].map(|era| name(&names, era)),
                [None, Some(long.into())]
            );
        }
    }

    /// What was looked up for one window does not name a later module's samples.
    #[test]
    fn a_module_names_nothing_from_after_it() {
        let mut names = KernelNames::default();
        let in_first = sample(&mut names);
        look_up(&mut names, "first");
        load(&mut names, "second");
        let in_second = sample(&mut names);
        assert_eq!(
            [in_first, in_second].map(|era| name(&names, era)),
            [Some("first".into()), None]
        );
    }

    /// A program that comes after a sample does not name it, whether it stays or goes again.
    #[test]
    fn a_program_names_nothing_from_before_it() {
        for events in [&[true][..], &[true, false]] {
            let mut names = KernelNames::default();
            let era = sample(&mut names);
            events.iter().for_each(|&it| names.generated(Time(1), CODE, "later".into(), it));
            look_up(&mut names, "bpf");
            assert_eq!(name(&names, era), None);
        }
    }

    /// A program may have been replaced while records were lost.
    #[test]
    fn lost_records_end_a_programs_name() {
        let mut names = KernelNames::default();
        names.generated(Time(1), CODE, "before".into(), true);
        names.records_lost(Time(5));
        assert!(names.generated_at(PLACE).is_none());
        names.generated(Time(4), CODE, "meanwhile".into(), true);
        assert!(names.generated_at(PLACE).is_none());
        names.generated(Time(6), CODE, "after".into(), true);
        assert!(names.generated_at(PLACE).is_some());
    }
}
