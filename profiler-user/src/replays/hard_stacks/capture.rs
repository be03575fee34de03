//! Makes a capture. As root:
//!
//! ```sh
//! NAME=gmp CALLS='main __gmpz_powm' COMMAND='./app' cargo test --lib hard_stacks -- --ignored
//! ```
//!
//! Of the command's whole stacks that have these calls, it keeps the commonest, and one that needs a
//! traced rule if there is any.

use std::collections::HashMap;
use std::process::Command;
use std::{env, fs};

use super::*;
use crate::binary::Elf;
use crate::model::{ElfAddress, Input, Record, TracedFrame, text};
use crate::replays::reducing::{keep_only, write_packed};
use crate::session::replay::Recording;
use crate::symbols::name_addresses;
use crate::unwind::{trace_frames, unwind_tables};

#[test]
#[ignore = "a tool, which writes a fixture"]
fn capture() {
    let [name, calls, script] = ["NAME", "CALLS", "COMMAND"].map(|key| env::var(key).expect(key));
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("exec {script}"));
    let (mut modules, mut stacks) = (Vec::new(), Vec::new());
    Recording::of(command).unwrap().for_each(|event| match event {
        Input::Record(_, Record::Exec { .. }) => (modules, stacks) = Default::default(),
        Input::Record(_, Record::Mmap { region, .. }) => modules.extend(module(region)),
        Input::Sample(sample) => stacks.extend(sample.to_owned().user),
        Input::Record(..) | Input::Lost(..) | Input::Reading(_) => {}
    });
    let files: HashMap<_, _> = modules.iter().map(|it| &it.region).map(file).collect();
    let elf = |region: &Region| Elf::parse(&files[&region.path]).unwrap();
    let trace = |region: &Region, query| trace_frames(&elf(region), vec![query]);

    let mut names = HashMap::new();
    let mut by_callers = HashMap::<_, Vec<_>>::new();
    for stack in &stacks {
        let Some(addresses) = walk(stack, &mut modules, trace) else { continue };
        let place = |address| {
            let module = modules.iter().find(|it| it.region.range.contains(&address)).unwrap();
            (module, module.elf_address(address))
        };
        let named = addresses.iter().map(|&address| {
            let name = names.entry(address).or_insert_with(|| {
                let (module, address) = place(address);
                let name = name_addresses(
                    Some(&elf(&module.region)),
                    None,
                    None,
                    &Default::default(),
                    &[address],
                );
                let function = name[0].as_ref().ok().and_then(|lines| lines.last());
                let fallback = || text::from_bytes(module.region.file_name());
                function.map_or_else(fallback, |line| line.function.name.clone())
            });
            (address, name.clone())
        });
        let frames: Vec<_> = named.collect();
        let (module, leaf) = place(addresses[0]);
        let is_traced =
            |it: &Trace| it.code.contains(&leaf) && it.frame != TracedFrame::AsDescribed;
        if passes_through(&frames, &calls) {
            let key = (module.traces.iter().any(is_traced), addresses[1..].to_vec());
            by_callers.entry(key).or_default().push((stack, frames));
        }
    }
    let best = by_callers.into_iter().max_by_key(|((is_traced, _), all)| (*is_traced, all.len()));
    let (stack, frames) = best.expect("no whole stack has these calls").1.remove(0);
    eprintln!("{frames:#x?}");
    write_packed(&Capture::path(&name), &reduced(stack, frames, modules));
}

fn file(region: &Region) -> (bytes::Bytes, Vec<u8>) {
    (region.path.clone(), fs::read(text::from_bytes(&region.path)).unwrap_or_default())
}

fn module(region: Region) -> Option<Module> {
    let (_, bytes) = file(&region);
    let elf = Elf::parse(&bytes).ok()?;
    let (segments, tables) = (elf.segments().ok()?, unwind_tables(&elf, None).ok()?);
    Some(Module { region, segments, tables, traces: Vec::new() })
}

/// Leaves out whatever the walk can do without.
fn reduced(stack: &UserStack, frames: Vec<(Address, String)>, modules: Vec<Module>) -> Capture {
    let addresses: Vec<_> = frames.iter().map(|(address, _)| *address).collect();
    let words = stack.memory.iter().flat_map(|copy| {
        let words = copy.bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        (copy.start.0..).step_by(8).zip(words).filter(|(_, word)| *word != 0)
    });
    let UserStack { registers, layout, is_on_thread_stack, goroutine, .. } = *stack;
    let mut capture = Capture {
        registers: registers.0.to_vec(),
        layout,
        is_on_thread_stack,
        goroutine,
        stretches: stack.memory.each_ref().map(|copy| (copy.start, copy.bytes.len())),
        words: words.collect(),
        modules: modules.into_iter().filter_map(|module| module.for_frames(&addresses)).collect(),
        frames,
    };
    for (address, word) in capture.words.clone() {
        capture.words.remove(&address);
        let walked = walk(&capture.stack(), &mut capture.modules, |_, _| Vec::new());
        if walked.as_ref() != Some(&addresses) {
            capture.words.insert(address, word);
        }
    }
    capture
}

impl Module {
    fn elf_address(&self, address: Address) -> ElfAddress {
        let file = FileInfo { segments: self.segments.clone(), ..FileInfo::default() };
        file.elf_address(self.region.file_offset(address)).unwrap()
    }

    fn for_frames(mut self, frames: &[Address]) -> Option<Self> {
        let ours = frames.iter().filter(|address| self.region.range.contains(address));
        // A planted return address is looked up by the byte before it.
        let used = ours.flat_map(|it| [Address(it.0 - 1), *it]).map(|it| self.elf_address(it));
        let used: Vec<_> = used.collect();
        self.traces.retain(|trace| used.iter().any(|address| trace.code.contains(address)));
        keep_only(&mut self.tables, &used);
        self.region.path = self.region.file_name().to_vec().into();
        (!used.is_empty()).then_some(self)
    }
}
