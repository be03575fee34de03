//! HotSpot, the JVM of OpenJDK, from JDK 8 on.
//!
//! Its frames are on the native stack, so they are unwound with the rest, from what a worker reads
//! of the JVM's code cache and methods while the sample waits.

mod blobs;
#[cfg(any(test, feature = "fuzzing"))]
mod hostile;
mod jvm;
mod known;
mod launch;
mod layout;
mod machine;
mod methods;
mod monitors;
mod reading;
mod streams;
mod tables;
mod waits;
mod walk;
mod x86_64;

#[cfg(feature = "fuzzing")]
pub use hostile::read_any_jvm;

use super::plugin::Advice;
use super::reader::Unwinding;
use super::{Frames, Library, Runtime};
use crate::binary::Elf;
use crate::launch::Launcher;
use crate::model::{Architecture, ElfAddress, Readable, Recognised, Uninterpreted};

const MAPPING: &str = "[jvm]";

pub const RUNTIME: Runtime = Runtime {
    mapping: MAPPING,
    architectures: &[Architecture::X86_64],
    recognise,
    frames: Frames::Unwound(Unwinding::by::<jvm::Jvm>()),
    launcher: Launcher::new(&["java"], launch::app),
    advice: Some(Advice {
        files: &["libjvm"],
        name: "the JVM",
        remedy: match cfg!(target_arch = "x86_64") {
            true => "this JVM could not be read; `nsprof doctor -p PID` says why",
            false => {
                "run it with -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or run `jcmd PID Compiler.perfmap`"
            }
        },
    }),
    library: Library {
        machinery_files: &["jvm"],
        glue: &[
            "call_stub",
            "$$Lambda",
            "Runtime1 stub",
            "C1 Runtime ",
            "C2 Runtime ",
            "_monitor_locking",
        ],
        standard_files: &["jvm", "jli", "java"],
        standard_packages: &["java.", "javax.", "jdk.", "sun.", "com.sun."],
        ..Library::NONE
    },
    waits: waits::JAVA,
    native_waits: waits::NATIVE,
    blocked_threads: Some(monitors::blocked_threads),
};

fn recognise(file: &Elf) -> Option<Recognised> {
    let symbol = |name| file.exported(&format!("gHotSpotVM{name}")).map(ElfAddress);
    let base = symbol(tables::SYMBOLS[0])?;
    let symbols: Option<_> = tables::SYMBOLS.into_iter().map(symbol).collect();
    let readable = symbols.map(|symbols| Readable { base, symbols, ..Readable::default() });
    Some(Recognised {
        title: "HotSpot".into(),
        readable: readable.ok_or(Uninterpreted::UnknownBuild),
    })
}
