//! The names of kernel addresses: remembered for the kernel's image, and followed over time for
//! code that comes and goes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::kallsyms;
use crate::model::{
    Address, FileOffset, Function, KernelModule, KernelName, Name, Request, Unnamed, limits,
};
use crate::profile::Module;

/// A BPF program or a trampoline.
pub struct GeneratedCode {
    range: Range<Address>,
    name: String,
}

impl GeneratedCode {
    pub fn describe(&self) -> (Module, Name) {
        let module = Module {
            range: self.range.clone(),
            path: kallsyms::GENERATED.into(),
            ..Module::default()
        };
        (module, Ok(vec![Function::called(&self.name).into()]))
    }
}

#[derive(Default)]
pub struct KernelNames {
    generated: BTreeMap<Address, Rc<GeneratedCode>>,
    known: HashMap<Address, KernelName>,
    wanted: Vec<Address>,
    requests: u32,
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
        let within = self.wanted.extract_if(.., |address| range.contains(address));
        self.known.extend(within.map(|address| (address, known.clone())));
    }

    pub fn generated_at(&self, address: Address) -> Option<&Rc<GeneratedCode>> {
        self.generated
            .range(..=address)
            .next_back()
            .map(|(_, code)| code)
            .filter(|code| code.range.contains(&address))
    }

    /// Only the kernel's image stays put, so any other address is looked up for each window.
    pub fn want(&mut self, address: Address) {
        if !self
            .known
            .get(&address)
            .is_some_and(|known| known.name.is_ok() && known.module.name == kallsyms::IMAGE)
        {
            self.wanted.push(address);
        }
    }

    pub fn take_request(&mut self) -> Option<Request> {
        let wanted = Some(std::mem::take(&mut self.wanted)).filter(|wanted| !wanted.is_empty())?;
        self.requests += 1;
        Some(Request::NameKernel(wanted))
    }

    pub fn is_being_named(&self) -> bool {
        self.requests > 0
    }

    pub fn learn(&mut self, addresses: Vec<Address>, result: Result<Vec<KernelName>, Unnamed>) {
        self.requests = self.requests.saturating_sub(1);
        let names = result.unwrap_or_else(|reason| {
            vec![KernelName { name: Err(reason), module: kallsyms::image() }; addresses.len()]
        });
        self.known.extend(addresses.into_iter().zip(names));
    }

    pub fn describe(&self, address: Address) -> (Module, Name) {
        let unknown = || KernelName { name: Err(Unnamed::Late), module: kallsyms::image() };
        let KernelName { name, module } = self.known.get(&address).cloned().unwrap_or_else(unknown);
        let KernelModule { name: path, range, build_id } = module;
        (Module { range, offset: FileOffset(0), path, build_id }, name)
    }
}
