//! Samples of real programs whose stacks are hard to unwind, replayed with no kernel and no timing.
//!
//! A capture holds the registers, the few words of stack that matter, and for each file the unwind
//! entries and traced rules of its frames. It holds no code. `capture.rs` says how to add one.

mod capture;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{
    Address, Architecture, FileInfo, Goroutine, ProgramBounds, Region, SavedRegisters, Segment,
    StackBytes, Trace, TraceQuery, UnwindTables, UserStack,
};
use crate::unwind::{Answer, Code, End, FileUnwinder, Site, unwind};

#[derive(Clone, Serialize, Deserialize)]
struct Capture {
    registers: Vec<u64>,
    layout: ProgramBounds,
    is_on_thread_stack: bool,
    goroutine: Option<Goroutine>,
    /// Each stretch's start and length. It is zeros but for `words`.
    stretches: [(Address, usize); 2],
    words: BTreeMap<u64, u64>,
    modules: Vec<Module>,
    /// The frames' addresses and names, leaf first.
    frames: Vec<(Address, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Module {
    region: Region,
    segments: Vec<Segment>,
    tables: UnwindTables,
    traces: Vec<Trace>,
}

impl Capture {
    fn path(name: &str) -> PathBuf {
        format!("{}/../tests/fixtures/stacks/{name}.json.gz", env!("CARGO_MANIFEST_DIR")).into()
    }

    fn stack(&self) -> UserStack<'static> {
        let memory = self.stretches.map(|(start, length)| {
            let mut bytes = vec![0; length];
            for (address, word) in self.words.range(start.0..start.0 + length as u64) {
                bytes[(address - start.0) as usize..][..8].copy_from_slice(&word.to_ne_bytes());
            }
            StackBytes { start, bytes: bytes.into(), holes: 0 }
        });
        let registers = SavedRegisters(std::array::from_fn(|word| {
            self.registers.get(word).map_or(0, |it| *it)
        }));
        let Self { layout, is_on_thread_stack, goroutine, .. } = *self;
        let architecture = Architecture::X86_64;
        UserStack {
            architecture,
            registers,
            layout,
            is_on_thread_stack,
            goroutine,
            memory,
            ..Default::default()
        }
    }
}

/// The frames of a whole stack. `trace` is for what the modules' own traces leave open.
fn walk(
    stack: &UserStack,
    modules: &mut [Module],
    trace: impl Fn(&Region, TraceQuery) -> Vec<Trace>,
) -> Option<Vec<Address>> {
    let mut frames = Vec::new();
    let end = unwind(stack, &mut frames, &mut |site: Site| {
        let Some(module) = modules.iter_mut().find(|it| it.region.range.contains(&site.address))
        else {
            return Code::Unmapped;
        };
        let file = FileInfo { segments: module.segments.clone(), ..FileInfo::default() };
        let offset = module.region.file_offset(site.address);
        let mut unwinder = FileUnwinder::new(module.tables.clone());
        unwinder.learn(module.traces.clone());
        if let Answer::Unproven(_, query) = unwinder.rule(&file, offset, site) {
            module.traces.extend(trace(&module.region, query));
            unwinder.learn(module.traces.clone());
        }
        let (Answer::Rule(rule) | Answer::Unproven(rule, _)) = unwinder.rule(&file, offset, site);
        Code::Mapped(rule)
    });
    (end == End::Root).then(|| frames.iter().map(|frame| frame.address).collect())
}

/// Whether `calls`, outermost first, are among the names in that order.
fn passes_through(frames: &[(Address, String)], calls: &str) -> bool {
    let mut names = frames.iter().rev().map(|(_, name)| name);
    calls.split_whitespace().all(|call| names.any(|name| name.starts_with(call)))
}

fn load(name: &str) -> Capture {
    let file = flate2::read::GzDecoder::new(File::open(Capture::path(name)).unwrap());
    serde_json::from_reader(BufReader::new(file)).unwrap()
}

#[track_caller]
fn assert_replays(name: &str, calls: &str) {
    let mut capture = load(name);
    assert!(passes_through(&capture.frames, calls), "{:x?}", capture.frames);
    let expected = capture.frames.iter().map(|(address, _)| *address).collect();
    assert_eq!(walk(&capture.stack(), &mut capture.modules, |_, _| Vec::new()), Some(expected));
}

/// A caller's CFA is in rax, which its callee keeps.
#[test]
fn openssl_aes_gcm() {
    assert_replays("aes_gcm", "_start main encrypt_buffer libcrypto");
}

/// No tables, and rbp used for counting.
#[test]
fn gmp() {
    assert_replays("gmp", "_start main raise_to_power __gmpz_powm __gmpn");
}

/// An empty unwind entry, in a function that has a frame.
#[test]
fn openblas() {
    assert_replays("openblas", "_start main multiply_matrices dgemm_kernel");
}

/// No tables and no symbols, on a realigned stack.
#[test]
fn codecs() {
    assert_replays("libjpeg_turbo", "tjbench tjCompress2 libturbojpeg");
    assert_replays("x264", "ffmpeg x264_encoder_encode libx264");
}

/// Each begins where its first function would return to.
#[test]
fn fibers() {
    assert_replays("makecontext", "libc fiber_main spin_hot");
    assert_replays("boost_context", "make_fcontext boost_entry spin_hot");
}

/// Each goes from one of a thread's stacks to another, some of them several times.
#[test]
fn go() {
    let round_trip = "runtime.asmcgocall c_caller runtime.cgocallback main.exported";
    assert_replays("go_callback", &format!("main.callBack {round_trip} {round_trip} c_spin"));
    assert_replays("go_c_thread", "c_thread_main runtime.cgocallback main.spin");
    assert_replays("go_morestack", "main.growStack runtime.morestack runtime.copystack");
    assert_replays("go_signal", "main.signalSelf runtime.sigtramp runtime.sighandler");
}

/// The stack that is growing has callers, even if its goroutine could not be read.
#[test]
fn morestack_is_no_root_without_the_scheduler() {
    let mut capture = load("go_morestack");
    let mut stack = capture.stack();
    stack.goroutine = None;
    assert_eq!(walk(&stack, &mut capture.modules, |_, _| Vec::new()), None);
}
