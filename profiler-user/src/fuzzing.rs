//! What the targets in `fuzz/` call. Each function takes any bytes through a parser and on to the
//! code that uses its results. `None` means that the parser refused them.

use std::io::sink;

use engine::page::{Archive, Page, Purpose};
use engine::query::{Aggregate, Need, Options, Selection, Side, Sides};
use engine::view::{TableSize, tables, write_folded};

use crate::binary::{Elf, zip_member_at};
use crate::capture::SplitDwarf;
pub use crate::kernel::read_any_thread as parked;
pub use crate::launch::read_any_launch as launch;
use crate::model::{
    Address, Claim, ElfAddress, FileInfo, FileOffset, Goroutine, Pid, Sample, Time, TraceQuery,
    UserStack,
};
pub use crate::profile::read_any_sum as summary;
use crate::profile::{CodeKept, Detail, LabelsKept, Parsed};
pub use crate::runtimes::hotspot::read_any_jvm as jvm;
use crate::runtimes::perf_map::{DumpClock, DumpHeader, Jit, JitChange, JitUpdate, parse_perf_map};
pub use crate::runtimes::v8::read_any_heap as v8;
pub use crate::runtimes::weave_any_frames as interpreter;
use crate::runtimes::{self, Instance, News};
use crate::unwind::{self, Answer, Code, FileUnwinder, Site, stack_at};
use crate::{reading, symbols, view};

const STACK: u64 = 0x7000;

/// Headers, symbols, stubs, unwind tables and interpreters, in a file or an archive.
pub fn elf(bytes: &[u8]) -> Option<()> {
    zip_member_at(bytes, FileOffset(bytes.len() as u64 / 4));
    let elf = Elf::parse(bytes).ok()?;
    let addresses = addresses_in(&elf);
    symbols::name_addresses(Some(&elf), None, None, &SplitDwarf::default(), &addresses);
    elf.code_layout().address(FileOffset(0x1100), FileOffset(0x1000), 0x1000);
    _ = (elf.build_id(), symbols::unpack(&elf), runtimes::recognise(&elf));
    let file = FileInfo { segments: elf.segments().ok()?, ..FileInfo::default() };
    let mut unwinder = FileUnwinder::new(unwind::unwind_tables(&elf, None).ok()?);
    let segment = elf.code_segments().next()?;
    let offset = |at: u64| at.wrapping_sub(segment.address.0).wrapping_add(segment.offset.0);
    let words: Vec<_> = addresses.iter().map(|address| address.0).collect();
    for &address in &words {
        walk(&stack_at(address, STACK, STACK + 16, &words), |site| {
            match unwinder.rule(&file, FileOffset(offset(site.address.0)), site) {
                Answer::Rule(rule) => Code::Mapped(rule),
                Answer::Unproven(rule, query) => {
                    unwinder.learn(unwind::trace_frames(&elf, vec![query]));
                    Code::Mapped(rule)
                }
            }
        });
    }
    Some(())
}

/// The file is also its own supplement, so that references into one lead somewhere.
pub fn dwarf(bytes: &[u8]) -> Option<()> {
    let (elf, split) = (Elf::parse(bytes).ok()?, SplitDwarf::default());
    symbols::name_addresses(None, Some(&elf), Some(&elf), &split, &addresses_in(&elf));
    Some(())
}

pub fn demangle(symbol: &[u8]) {
    assert!(symbols::demangled(symbol).name.len() <= 3 * crate::model::limits::NAME_BYTES);
}

/// Instructions, as a generated function and as undescribed code in a file.
pub fn machine_code(code: &[u8]) {
    unwind::plain_code(code);
    // The headers of a file with one executable segment, at 0x1000.
    let size = code.len() as u64;
    let header = [0x0001_0102_464c_457f, 0, 0x1_003e_0002, 0, 64, 0, 56 << 48 | 64 << 32, 1];
    let words = [&header[..], &[5 << 32 | 1, 120, 0x1000, 0, size, size, 1]].concat();
    let file = [bytemuck::cast_slice(&words), code].concat();
    let elf = Elf::parse(&file).expect("the headers are ours");
    let whole = ElfAddress(0x1000)..ElfAddress(0x1000 + size);
    for claim in [Claim::Nothing, Claim::FunctionStart, Claim::Frameless(whole)] {
        for (address, is_return_address) in [(0x1000, false), (0x1005, true)] {
            let (address, claim) = (ElfAddress(address), claim.clone());
            unwind::trace_frames(&elf, vec![TraceQuery { address, is_return_address, claim }]);
        }
    }
}

/// An `.eh_frame`, and then 32 words that are a goroutine, two registers and a stack.
pub fn unwind(bytes: &[u8]) -> Option<()> {
    let (eh_frame, words) = bytes.split_last_chunk::<256>()?;
    let [address, low, high, saved_sp, saved, link, ip, fp, words @ ..]: [u64; 32] =
        bytemuck::pod_read_unaligned(words);
    let goroutine = Some(Goroutine {
        address: Address(address),
        stack_low: Address(low),
        stack_high: Address(high),
        saved_stack_pointer: Address(saved_sp),
        saved_address: Address(saved),
        saved_link: Address(link),
    });
    let tables = unwind::described_code(eh_frame)?;
    walk(&UserStack { goroutine, ..stack_at(ip, STACK, fp, &words) }, |site| {
        Code::Mapped(unwind::generated_rule(Some(&tables), site.address.0 % 0x1000))
    });
    Some(())
}

pub fn perf_map(bytes: &[u8]) {
    use_generated_code(JitUpdate { map: parse_perf_map(bytes).changes, ..JitUpdate::default() });
}

pub fn jitdump(bytes: &[u8]) -> Option<()> {
    let (header, records) = bytes.split_first_chunk()?;
    let clock = |(DumpClock::Nanoseconds(time) | DumpClock::Cycles(time))| Time(time);
    let dump = DumpHeader::parse(header)?.parse_records(records, clock).changes;
    use_generated_code(JitUpdate { dump, ..JitUpdate::default() });
    Some(())
}

/// A profile or folded stacks, added to itself and compared with itself, in each view.
pub fn pprof(bytes: &[u8]) -> Option<()> {
    let mut profile = Parsed::read_within(bytes, 16 << 20, 64 << 20).ok()?;
    let archive = Need::Archive(Detail::in_slices(LabelsKept::All, CodeKept::Lines, 2));
    let mut needs = vec![Need::Table, Need::Stacks, Need::WholeStacks, Need::Tracks, archive];
    needs.push(Need::Pprof { has_every_window: true });
    needs.extend(".".parse().ok().map(Need::Calls).filter(|_| bytes.len().is_multiple_of(2)));
    for last in [Side::Current, Side::Base] {
        let sides = Sides::new(Selection::default(), Selection::default(), last == Side::Base);
        let mut sum = Aggregate::new(Options {
            sides,
            by: vec!["comm".into()],
            ..reading::options(needs.clone())
        });
        [Side::Current, last].into_iter().try_for_each(|side| sum.add(&mut profile, side)).ok()?;
        sum.finish();
        view::heading(&sum);
        tables(
            &sum,
            TableSize { rows: 5, name_columns: 20, ..TableSize::ALL },
            &jiff::tz::TimeZone::UTC,
        );
        let archive = Archive::take(&mut sum, CodeKept::Lines, false)?;
        _ = (write_folded(&sum, sink()), view::write_firefox(&sum, sink()));
        _ = view::write_svg(&sum, &archive, sink());
        Parsed::of(&sum.take_profile().ok()??).expect("what we write, we can read");
        let mut page = Page::default();
        page.load(&archive.encode().ok()?, Purpose::Stacks).ok()?;
        for ask in ["select", "timeline", "tables", "flame"] {
            let rest = r#""view": {}, "rows": {}, "columns": 40, "zoom": "", "pixels": 400"#;
            page.ask(format!(r#"{{"ask": "{ask}", {rest}}}"#).as_bytes()).ok()?;
        }
    }
    profile.for_pgo();
    profile.split_off_base();
    profile.conceal_addresses();
    Some(())
}

/// Some addresses from all over a file's code.
fn addresses_in(elf: &Elf) -> Vec<ElfAddress> {
    let spread = |code: std::ops::Range<u64>| {
        let step = (code.end - code.start) as usize / 16;
        code.step_by(step.max(1)).map(ElfAddress)
    };
    elf.code_sections().take(4).flat_map(spread).chain([ElfAddress(elf.entry())]).collect()
}

fn walk(stack: &UserStack, mut code: impl FnMut(Site) -> Code) {
    unwind::unwind(stack, &mut Vec::new(), &mut code);
}

/// Takes in a process's code, names and unwinds it, and then has to give up half of it.
fn use_generated_code(update: JitUpdate) {
    let place = |change: &JitChange| match change {
        JitChange::Lines(lines, _) => (lines.ranges[0].start, Time(1)),
        JitChange::Load { range, time, .. } | JitChange::Move { to: range, time, .. } => {
            (Address(range.start.0.midpoint(range.end.0)), *time)
        }
    };
    let places: Vec<_> = update.map.iter().chain(&update.dump).map(place).collect();
    let jit = Jit::new(Pid(1), Time(0));
    jit.tell(News::Answer(Ok(runtimes::Answer::PerfMap(Box::new(update)))));
    for time in [Time(2), Time(u64::MAX)] {
        while jit.has_work() {
            jit.work();
        }
        for &(address, time) in &places {
            _ = jit.at(address, time).map(|function| function.line_at(address));
            jit.rule(address, &Sample { time, ..Sample::default() });
        }
        jit.tell(News::ForgetBefore(time));
        jit.shrink(jit.bytes() / 2);
    }
}
