//! Code that a program has copied from its file to other memory at the same address, as is done to
//! put it on huge pages: which file it may be from, and whether it is.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rangemap::RangeSet;

use super::{OpenFiles, maps};
use crate::model::{
    Address, Comparison, FileOffset, Pid, Region, Segment, TextQuery, Unnamed, limits,
};

const READ_BYTES: u64 = 1 << 20;
/// A copy can be in pieces, with the file's next segment after the last of them.
const MOST_PIECES: usize = 16;

fn page_bytes() -> u64 {
    rustix::param::page_size() as u64
}

/// Picks the mappings of files out of which a stretch of other code seems to have been cut.
#[derive(Default)]
pub struct Neighbours {
    /// With the start of that code.
    pub found: Vec<(Address, Region)>,
    /// The last file's mapping, if code can come next in that file, and how far code has followed
    /// it without a gap.
    before: Option<(Region, Address)>,
    /// Code since the last file's mapping.
    pieces: VecDeque<Region>,
}

impl Neighbours {
    /// Takes a process's mappings, lowest first.
    pub fn see(&mut self, region: &Region, is_executable: bool) {
        let is_file = region.has_file() && !region.is_anonymous();
        if is_executable && region.may_be_copy() {
            if let Some((file, end)) = self.before.as_mut().filter(|it| it.1 == region.range.start)
            {
                *end = region.range.end;
                add(&mut self.found, region, file);
            }
            if self.pieces.len() == MOST_PIECES {
                self.pieces.pop_front();
            }
            self.pieces.push_back(region.clone());
        } else if is_file {
            // A mapping from offset 0 begins another file.
            for piece in self.pieces.drain(..).filter(|_| region.offset > FileOffset(0)) {
                add(&mut self.found, &piece, region);
            }
        }
        if is_file && !(is_executable && region.may_be_copy()) {
            let precedes_code = is_executable || region.offset == FileOffset(0);
            self.before = precedes_code.then(|| (region.clone(), region.range.end));
        }
    }
}

fn add(found: &mut Vec<(Address, Region)>, code: &Region, file: &Region) {
    if found.len() < limits::NEIGHBOURS && code.inode != file.inode {
        found.push((code.range.start, file.clone()));
    }
}

/// Compares page by page, so that a breakpoint or a patch costs only its own page's names.
pub fn compare_text(query: &TextQuery) -> Result<Comparison, Unnamed> {
    let TextQuery { pid, tid, range, original, .. } = query;
    if !query.sampled.is_empty() {
        return Ok(Comparison { patched: patched_pages(query)?, ..Comparison::default() });
    }
    let doubted = doubted(query)?;
    if doubted.is_empty() {
        let same = vec![as_mapping(original, range.clone())];
        return Ok(Comparison { same, is_in_place: true, ..Comparison::default() });
    }
    let memory = open_memory(*pid, *tid)?;
    let files = OpenFiles::open(&query.file)?;
    let bytes = files.bytes().ok_or(Unnamed::NotFound)?;

    let mut comparison = Comparison::default();
    for loaded in loaded_code(query, &files)? {
        let shared = loaded.range.start.max(range.start)..loaded.range.end.min(range.end);
        let mut same = RangeSet::new();
        for part in doubted.overlapping(range).filter(|_| !shared.is_empty()) {
            let part = part.start.max(shared.start)..part.end.min(shared.end);
            comparison.differs |= compare(&memory, bytes, &as_mapping(&loaded, part), &mut same)?;
        }
        if !shared.is_empty() {
            same.extend(doubted.gaps(&shared));
        }
        // Mappings are of whole pages, and so are these, though the code may not fill them.
        let whole_pages = |part: Range<Address>| {
            let start = Address(part.start.0 - part.start.0 % page_bytes()).max(range.start);
            let end = part.end.0.checked_next_multiple_of(page_bytes()).map_or(part.end, Address);
            as_mapping(&loaded, start..end.min(range.end))
        };
        let room = limits::COPIED_PARTS - comparison.same.len();
        comparison.same.extend(same.into_iter().take(room).map(whole_pages));
    }
    Ok(comparison)
}

/// A page that cannot be read, as of a process that has ended, says nothing.
fn patched_pages(query: &TextQuery) -> Result<Vec<(Pid, Address)>, Unnamed> {
    let files = OpenFiles::open(&query.file)?;
    let (bytes, mut patched) = (files.bytes().ok_or(Unnamed::NotFound)?, Vec::new());
    let mut code = loaded_code(query, &files)?;
    code.retain(|loaded| loaded.file_offset(query.range.start) == query.original.offset);
    for pages in query.sampled.chunk_by(|one, next| one.0 == next.0) {
        let Ok(memory) = open_memory(pages[0].0, pages[0].1) else { continue };
        for &(pid, _, page) in pages {
            let end = Address(page.0.saturating_add(page_bytes()));
            let differs = |loaded: &Region| {
                let part =
                    as_mapping(loaded, page.max(loaded.range.start)..end.min(loaded.range.end));
                compare(&memory, bytes, &part, &mut RangeSet::new()) == Ok(true)
            };
            patched.extend(code.iter().any(differs).then_some((pid, page)));
        }
    }
    Ok(patched)
}

fn open_memory(pid: Pid, tid: Pid) -> std::io::Result<File> {
    let open = |task| File::open(format!("/proc/{task}/mem"));
    open(tid).or_else(|_| open(pid))
}

/// Each of the file's segments of code, wherever it may have been loaded.
fn loaded_code(query: &TextQuery, files: &OpenFiles) -> Result<Vec<Region>, Unnamed> {
    let [elf, ..] = files.parse()?;
    let (elf, info) = (elf.ok_or(Unnamed::NotFound)?, &query.file.info);
    let start = info.identity.member.as_ref().map_or(0, |member| member.bytes.start);
    let place = |mut code: Segment| {
        code.offset.0 = code.offset.0.saturating_add(start);
        placements(code, &info.segments, &query.original)
    };
    Ok(elf.code_segments().flat_map(place).collect())
}

/// The parts of the range that the kernel does not vouch for.
fn doubted(query: &TextQuery) -> Result<RangeSet<Address>, Unnamed> {
    let TextQuery { pid, tid, range, original, is_on_record, .. } = query;
    if !is_on_record {
        return Ok(RangeSet::from_iter([range.clone()]));
    }
    let mut regions = maps::read(tid).or_else(|_| maps::read(pid))?.peekable();
    // A process that has ended has no mappings to tell by.
    regions.peek().ok_or(Unnamed::NotFound)?;
    let below_end = regions.map(|(region, _)| region).take_while(|it| it.range.start < range.end);
    let is_replacement = |region: &Region| {
        region.range.end > range.start
            && region.may_be_copy()
            && region.inode.number != original.inode.number
    };
    Ok(below_end.filter(is_replacement).map(|region| region.range).collect())
}

/// Where the code may have been loaded, given one mapping of its file. Two segments can share a
/// page of the file, so that mapping may be of either; the bytes will tell.
fn placements(code: Segment, segments: &[Segment], mapped: &Region) -> Vec<Region> {
    let end = mapped.file_offset(mapped.range.end);
    let is_mapped =
        |it: &&Segment| it.offset < end && mapped.offset.0 < it.offset.0.saturating_add(it.size);
    let mut starts: Vec<_> = (segments.iter().filter(is_mapped))
        .map(|it| mapped.address(it.offset).0.wrapping_sub(it.address.0))
        .map(|bias| bias.wrapping_add(code.address.0))
        .collect();
    starts.dedup();
    let loaded = |start: u64| {
        let range = Address(start)..Address(start.checked_add(code.size)?);
        Some(Region { range, offset: code.offset, ..mapped.clone() })
    };
    starts.into_iter().take(limits::ORIGINALS).filter_map(loaded).collect()
}

fn as_mapping(whole: &Region, range: Range<Address>) -> Region {
    Region { offset: whole.file_offset(range.start), range, ..whole.clone() }
}

/// Adds the pages of `part` that are the file's to `same`, and says whether any is not.
fn compare(
    memory: &File,
    file: &[u8],
    part: &Region,
    same: &mut RangeSet<Address>,
) -> Result<bool, Unnamed> {
    let (mut buffer, mut differs) = (Vec::new(), false);
    for piece in split(part.range.start.0..part.range.end.0, READ_BYTES) {
        buffer.resize((piece.end - piece.start) as usize, 0);
        memory.read_exact_at(&mut buffer, piece.start)?;
        for page in split(piece.clone(), page_bytes()) {
            let length = (page.end - page.start) as usize;
            let (in_buffer, in_file) =
                (page.start - piece.start, part.file_offset(Address(page.start)).0);
            let found = buffer.get(in_buffer as usize..).and_then(|rest| rest.get(..length));
            if file.get(in_file as usize..).and_then(|rest| rest.get(..length)) == found {
                same.insert(Address(page.start)..Address(page.end));
            } else {
                differs = true;
            }
        }
    }
    Ok(differs)
}

/// Cuts a range at each multiple of `size`.
fn split(mut rest: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = Some(rest.start).filter(|_| !rest.is_empty())?;
        rest.start = (start - start % size).saturating_add(size).min(rest.end);
        Some(start..rest.start)
    })
}
