//! Which runtime a process's generated code is from, by its files' names.

use crate::model::{Architecture, Region};
use crate::runtimes::RUNTIMES;
use crate::runtimes::plugin::Advice;

#[derive(Clone, Copy, Debug)]
pub struct Generator {
    pub name: &'static str,
    pub remedy: &'static str,
    /// The runtime's number, if it is read on this machine. Then it needs no map, unless its build is
    /// one that we do not know.
    pub read_as: Option<u16>,
}

/// Runtimes that write a perf map only when asked, and are not read in any other way.
const WITH_MAPS: [Advice; 5] = [
    Advice { files: &["deno"], name: "Deno", remedy: "run it with --v8-flags=--perf-basic-prof" },
    Advice { files: &["libcoreclr"], name: ".NET", remedy: "set DOTNET_PerfMapEnabled=1" },
    Advice { files: &["beam.smp"], name: "Erlang", remedy: "run it with +JPperf true" },
    Advice { files: &["wasmtime"], name: "Wasmtime", remedy: "run it with --profile=perfmap" },
    Advice { files: &["libjulia"], name: "Julia", remedy: "set ENABLE_JITPROFILING=1" },
];

impl Generator {
    pub fn of(region: &Region) -> Option<Self> {
        let is_its = |start: &&str| {
            region.file_name().strip_prefix(start.as_bytes()).is_some_and(|rest| {
                matches!(rest.first(), None | Some(b'.' | b'-' | b'j' | b'0'..=b'9'))
            })
        };
        let registered = (0..).zip(RUNTIMES).filter_map(|(number, runtime)| {
            let is_read = runtime.architectures.contains(&Architecture::default());
            Some((runtime.advice?, is_read.then_some(number)))
        });
        let mut all = registered.chain(WITH_MAPS.map(|advice| (advice, None)));
        let (Advice { name, remedy, .. }, read_as) =
            all.find(|(it, _)| it.files.iter().any(is_its))?;
        Some(Self { name, remedy, read_as })
    }
}
