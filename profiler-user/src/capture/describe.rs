//! Reads what the pipeline needs to know of a proven file, and finds its debug files.

use std::io::Read;
use std::sync::Arc;

use super::debug_files::DebugSearch;
use super::locate::{Located, Recogniser, Search, Way};
use super::paths::{Candidate, Root};
use crate::binary::{Elf, MappedFile, zip_member_at};
use crate::kernel::{self, sys};
use crate::model::{FileIdentity, FileInfo, FileOffset, HeldFile, Member, Unnamed, limits};

/// A file that was written within this many nanoseconds may be written again, as in
/// `cp new app; ./app`.
const FRESH: i64 = 10_000_000_000;

pub(super) fn describe(
    (search, recognise): (&Search, Recogniser),
    host: &Root,
    mapped: MappedFile,
    file: Candidate,
    way: Way,
    numbers_are_unique: bool,
) -> Result<Located, Unnamed> {
    let root = search.root.as_ref().map(|root| root.id);
    if search.wanted.region.is_jit_dump() {
        let info = Arc::new(FileInfo {
            identity: FileIdentity { stamp: file.stamp, ..FileIdentity::default() },
            ..FileInfo::default()
        });
        let file = HeldFile::alone(info, file.handle);
        return Ok(Located { file, way, root, numbers_are_unique });
    }
    let member = member_at(&mapped, search.wanted.region.offset);
    let mapped = mapped.narrowed_to(member.as_ref())?;
    let elf = Elf::parse(&mapped)?;
    let is_fresh = kernel::wall_clock(kernel::now()).saturating_sub(file.stamp.changed) < FRESH;
    let should_copy =
        search.may_copy && way != Way::Vdso && is_fresh && file.stamp.size <= limits::COPY_BYTES;
    let copy = should_copy
        .then(|| sys::private_copy((&mapped.file).take(limits::COPY_BYTES)).ok())
        .flatten();
    let (mut segments, build_id) = (elf.segments()?, elf.build_id());
    let mut runtime = recognise(&elf);
    let start = member.as_ref().map_or(0, |member| member.bytes.start);
    for segment in segments.iter_mut().chain(runtime.iter_mut().flat_map(|it| &mut it.code)) {
        segment.offset.0 = segment.offset.0.saturating_add(start);
    }
    let now = Candidate::of(file.handle.clone())?.stamp;
    if (now.size, now.modified) != (file.stamp.size, file.stamp.modified) {
        return Err(Unnamed::Changed);
    }

    let path = search.wanted.region.path_before_deletion();
    let places = DebugSearch {
        root: search.root.as_ref(),
        host,
        is_on_host: way == Way::Host,
        folders: &search.symbol_folders,
        path,
    };
    let debug = places.find(&elf);
    let debug_root = search.root.as_ref().filter(|_| debug.is_from_root);
    let stamp = |file: &Option<Candidate>| file.as_ref().map(|file| file.stamp);
    let identity = FileIdentity {
        stamp: file.stamp,
        build_id,
        debug: stamp(&debug.file),
        supplement: stamp(&debug.supplement),
        overlay: None,
        member,
        split_dwarf_root: debug.split_dwarf.as_ref().and(debug_root).map(|root| root.id.numbers()),
    };
    let file = HeldFile {
        info: Arc::new(FileInfo {
            identity,
            segments,
            has_dwarf: debug.has_dwarf,
            runtime: runtime.map(Arc::new),
        }),
        file: file.handle,
        copy,
        debug: debug.file.map(|file| file.handle),
        supplement: debug.supplement.map(|file| file.handle),
        debug_root: debug_root.map(|root| root.directory.clone()),
        split_dwarf: debug.split_dwarf,
    };
    Ok(Located { file, way, root, numbers_are_unique })
}

/// An archive may follow an ELF program that launches it, so the first bytes do not settle this.
fn member_at(file: &[u8], offset: FileOffset) -> Option<Member> {
    let segments = Elf::parse(file).and_then(|elf| elf.segments()).unwrap_or_default();
    let is_outside = segments.iter().all(|it| it.offset.0.saturating_add(it.size) <= offset.0);
    is_outside.then(|| zip_member_at(file, offset)).flatten()
}
