//! Runtimes that write a perf map only when asked, and how to ask them.

use object::Architecture;

use crate::arch::ARCHITECTURE;
use crate::model::Region;

#[derive(Clone, Copy, Debug)]
pub struct Generator {
    pub name: &'static str,
    pub remedy: &'static str,
    /// It needs no map, unless its build is one that we do not know.
    pub is_read: bool,
}

const READ: [&str; 4] = ["Node.js", "the JVM", "Ruby", "PHP"];
const JVM_REMEDY: &str = match ARCHITECTURE {
    Architecture::X86_64 => "this JVM could not be read; `nsprof doctor -p PID` says why",
    _ => {
        "run it with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or run `jcmd PID Compiler.perfmap`"
    }
};

/// How the name of the runtime's executable or library begins.
const GENERATORS: [(&[&str], &str, &str); 9] = [
    (&["node", "libnode"], "Node.js", "run it with --perf-basic-prof, or --perf-prof for lines"),
    (&["deno"], "Deno", "run it with --v8-flags=--perf-basic-prof"),
    (&["libjvm"], "the JVM", JVM_REMEDY),
    (&["libcoreclr"], ".NET", "set DOTNET_PerfMapEnabled=1"),
    (&["beam.smp"], "Erlang", "run it with +JPperf true"),
    (&["ruby", "libruby"], "Ruby", "run it with --yjit-perf (3.3 or later)"),
    (
        &["php", "libphp"],
        "PHP",
        "these are regular expressions, which PCRE compiles and does not name",
    ),
    (&["wasmtime"], "Wasmtime", "run it with --profile=perfmap"),
    (&["libjulia"], "Julia", "set ENABLE_JITPROFILING=1"),
];

impl Generator {
    pub fn of(region: &Region) -> Option<Self> {
        let is_its = |start: &&str| {
            region.file_name().strip_prefix(start.as_bytes()).is_some_and(|rest| {
                matches!(rest.first(), None | Some(b'.' | b'-' | b'j' | b'0'..=b'9'))
            })
        };
        GENERATORS.iter().find(|(starts, ..)| starts.iter().any(is_its)).map(
            |&(_, name, remedy)| Self {
                name,
                remedy,
                is_read: ARCHITECTURE == Architecture::X86_64 && READ.contains(&name),
            },
        )
    }
}
