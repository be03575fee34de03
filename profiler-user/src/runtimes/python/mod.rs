//! CPython 3.8 to 3.15.

mod build;
mod launch;
#[rustfmt::skip]
mod layouts;
mod lines;
mod reader;
mod trampolines;
mod waits;

use super::interpreter::Interpreter;
use super::{Frames, Library, Runtime};
use crate::launch::Launcher;
use crate::model::Architecture;
use crate::walkers::python::abi;

pub const RUNTIME: Runtime = Runtime {
    mapping: "[python]",
    architectures: &[Architecture::X86_64, Architecture::Aarch64],
    recognise: build::recognise,
    frames: Frames::Woven(Interpreter {
        read: |settings, bytes, names, calls| {
            reader::read(minor_version(settings), bytes, names, calls)
        },
        claim: trampolines::claim,
        reconcile: None,
    }),
    launcher: Launcher {
        names: &["python", "platform-python", "pypy"],
        app: launch::app,
        app_in_title: launch::app_in_title,
    },
    advice: None,
    library: Library {
        machinery_files: &["python", "platform-python"],
        glue: &["PyObject_", "_PyEval_EvalFrame"],
        standard_files: &["python"],
        standard_sources: &["/lib/python3.", "/lib64/python3.", "<frozen "],
        installed_sources: &["-packages/"],
        ..Library::NONE
    },
    waits: waits::SCRIPTS,
    native_waits: waits::NATIVE,
    blocked_threads: None,
};

fn minor_version(settings: &[u8]) -> u32 {
    let layout = bytemuck::try_pod_read_unaligned::<abi::Layout>(settings);
    layout.map_or(0, |it| it.offsets[abi::Field::Minor as usize])
}
