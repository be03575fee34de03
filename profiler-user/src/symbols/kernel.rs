//! The names of kernel addresses: remembered for the kernel's image, and followed over time for
//! code that comes and goes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use foldhash::HashMap;

use super::kallsyms;
use crate::model::{
    Address, FileOffset, Function, KernelModule, KernelName, Name, Time, Unnamed, limits,
};
use crate::process::Request;
use crate::profile::MappedCode;

/// A request that fails for want of time or room is repeated, after pauses that double.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MOST_RETRIES: u32 = 6;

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
    known: HashMap<Address, KernelName>,
    /// By the open window, and by closed ones.
    wanted: Vec<Address>,
    due: Vec<Address>,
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
    pub fn generated(&mut self, range: Range<Address>, name: String, loaded: bool) {
        while let Some((&start, _)) = self
            .generated
            .range(..range.end)
            .next_back()
            .filter(|(_, old)| old.range.end > range.start)
        {
            self.generated.remove(&start);
        }
        if self.generated.len() >= limits::CACHED_ADDRESSES {
            self.generated.clear();
        }
        if loaded {
            self.generated.insert(range.start, Rc::new(GeneratedCode { range, name }));
        } else {
            self.name_unloaded(range, name);
        }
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
            self.known.extend(within.map(|address| (address, known.clone())));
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
        let known = self.known.get(&address);
        known.is_some_and(|known| known.name.is_ok() && known.module.name == kallsyms::IMAGE)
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
        let names = result.unwrap_or_else(|reason| {
            vec![KernelName { name: Err(reason), module: kallsyms::image() }; addresses.len()]
        });
        for (address, name) in addresses.into_iter().zip(names) {
            if !self.is_settled(address) {
                self.known.insert(address, name);
            }
        }
    }

    pub fn describe(&self, address: Address) -> (MappedCode, Name) {
        let unknown = || KernelName { name: Err(Unnamed::Late), module: kallsyms::image() };
        let KernelName { name, module } = self.known.get(&address).cloned().unwrap_or_else(unknown);
        let KernelModule { name: path, range, build_id } = module;
        (MappedCode { range, offset: FileOffset(0), path, build_id }, name)
    }
}
