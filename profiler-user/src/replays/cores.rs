//! Makes a capture of core dumps, for `cargo xtask capture`. They may be of the other architecture.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use bytemuck::Zeroable;
use object::Endianness;
use object::elf::{EM_AARCH64, NT_ARM_TLS, NT_PRSTATUS};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use procfs::FromRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMaps, Stat};

use super::capture::{BLOCK, Capture, File, read_blocks};
use super::player::{Files, Thread, play};
use super::reducing::keep_only;
use crate::binary::{Elf, MappedFile};
use crate::capture::ReadMemory;
use crate::model::*;
use crate::{abi, runtimes, symbols, unwind};

/// Where a thread's status has its id and its registers, and which of x86-64's is the thread pointer.
const STATUS_TID: usize = 32;
const STATUS_REGISTERS: usize = 112;
const FS_BASE: usize = 21;

/// `DUMPS` has a folder for each story, as `tests/replays/dump.sh` leaves it. `ROOT` has the files.
#[test]
#[ignore = "a tool, which writes a capture"]
fn capture() {
    let [name, dumps, root] = ["NAME", "DUMPS", "ROOT"].map(|key| env::var(key).expect(key));
    let (mut disk, mut capture) = (Disk::default(), Capture::default());
    let (mut used, mut expected) = (BTreeMap::<String, Vec<ElfAddress>>::new(), String::new());
    let mut stories: Vec<_> = fs::read_dir(dumps).unwrap().map(|it| it.unwrap().path()).collect();
    stories.sort();
    for folder in stories {
        let story = folder.file_name().unwrap().to_str().unwrap();
        let core = MappedFile::open(&folder.join("core")).unwrap();
        let (file, regions) = (ElfFile64::parse(&*core).unwrap(), disk.regions(&folder, &root));
        let code = regions.iter().filter_map(|it| disk.code_in(it)).flatten().collect();
        let memory = Core { file, code, read: RefCell::default() };
        let thread = memory.thread(&folder, regions);
        expected += &play(story, &thread, &memory, &mut disk);

        // Any word that was read may be a return address.
        let blocks = memory.read.take();
        let words =
            blocks.values().flat_map(|it| it.as_chunks().0).map(|&it| u64::from_le_bytes(it));
        for address in words.chain(thread.state.iter().copied()).map(Address) {
            let Some(region) = thread.regions.iter().find(|it| it.range.contains(&address)) else {
                continue;
            };
            let file = text::from_bytes(region.file_name());
            let inside = disk
                .known
                .get(&file)
                .and_then(|it| it.info.elf_address(region.file_offset(address)));
            used.entry(file).or_default().extend(inside);
        }
        let mut bytes = Vec::from_iter(blocks.values().flatten().copied());
        blank(&mut bytes);
        let blocks =
            blocks.into_keys().zip(bytes.chunks(BLOCK as usize).map(|it| capture.hold(it.into())));
        let held = (thread, blocks.collect());
        capture.stories.insert(story.into(), held);
    }
    for (name, mut file) in disk.known {
        keep_only(&mut file.tables, used.get(&name).map_or(&[], Vec::as_slice));
        let mut bytes = std::mem::take(&mut file.tables.eh_frame.bytes).to_vec();
        bytes.resize(bytes.len().next_multiple_of(BLOCK as usize), 0);
        let blocks = (0..).step_by(BLOCK as usize).zip(bytes.chunks(BLOCK as usize));
        let blocks = blocks.filter(|(_, block)| **block != [0; BLOCK as usize]);
        file.eh_frame = blocks.map(|(start, block)| (start, capture.hold(block.into()))).collect();
        capture.files.insert(name, file);
    }
    capture.save(&name);
    assert_eq!(Capture::load(&name).replay(), expected, "the capture has lost something");
    fs::write(super::folder().join(format!("{name}.txt")), expected).unwrap();
}

/// Blanks what is not ours to keep: scripts' sources, of which only the ends of lines are read, and
/// the home folder, which an installer may have written into a runtime.
fn blank(bytes: &mut [u8]) {
    const LONGEST_NAME: usize = 100;
    let texts = bytes.split_mut(|it| !(it.is_ascii_graphic() || it.is_ascii_whitespace()));
    let sources = texts.filter(|text| text.len() > LONGEST_NAME && text.contains(&b'\n'));
    sources.flatten().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    let home = format!("{}/", env::var("HOME").unwrap());
    for start in Vec::from_iter(memchr::memmem::find_iter(bytes, &home)) {
        bytes[start..].iter_mut().take_while(|it| it.is_ascii_graphic()).for_each(|it| *it = b' ');
    }
}

struct Core<'a> {
    file: ElfFile64<'a, Endianness>,
    /// Where files have their code, of which a capture holds none.
    code: Vec<Range<u64>>,
    /// By address, the blocks that have been read.
    read: RefCell<BTreeMap<u64, Vec<u8>>>,
}

impl ReadMemory for Core<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        let (endian, data) = (self.file.endian(), self.file.data());
        read_blocks(address, into, |start| {
            (!self.code.iter().any(|code| code.contains(&start))).then_some(())?;
            let mut segments = self.file.elf_program_headers().iter();
            let block =
                segments.find_map(|it| it.data_range(endian, data, start, BLOCK).ok()?)?;
            Some(self.read.borrow_mut().entry(start).or_insert(block.into()).clone())
        })
    }
}

impl Core<'_> {
    fn thread(&self, folder: &Path, regions: Vec<Region>) -> Thread {
        let (endian, stat) = (self.file.endian(), Stat::from_file(folder.join("stat")).unwrap());
        let tid: u32 = fs::read_to_string(folder.join("tid")).unwrap().trim().parse().unwrap();
        let is_arm64 = self.file.elf_header().e_machine(endian) == EM_AARCH64;
        let segments = self.file.elf_program_headers().iter();
        let notes = segments.filter_map(|it| it.notes(endian, self.file.data()).unwrap());
        let notes = notes.flatten().map(Result::unwrap).map(|it| (it.n_type(endian), it.desc()));
        let is_ours = |(kind, desc): &(u32, &[u8])| {
            *kind == NT_PRSTATUS && desc[STATUS_TID..].starts_with(&tid.to_le_bytes())
        };
        let mut notes = notes.skip_while(|note| !is_ours(note));
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)))
        };

        let registers =
            words(&notes.next().expect("the thread is in the core").1[STATUS_REGISTERS..]);
        let mut state = abi::Thread { start_stack: stat.startstack, ..Zeroable::zeroed() };
        state.registers.iter_mut().zip(&registers).for_each(|(place, word)| *place = *word);
        state.thread_pointer = match is_arm64 {
            true => words(notes.find(|(kind, _)| *kind == NT_ARM_TLS).unwrap().1)[0],
            false => registers[FS_BASE],
        };
        let state = words(bytemuck::bytes_of(&state));
        Thread { is_arm64, pid: Pid(stat.pid as u32), tid: Pid(tid), state, regions }
    }
}

/// The files themselves, and what has been read of them.
#[derive(Default)]
struct Disk {
    paths: BTreeMap<String, PathBuf>,
    known: BTreeMap<String, File>,
}

impl Disk {
    fn regions(&mut self, folder: &Path, root: &str) -> Vec<Region> {
        let maps = MemoryMaps::from_file(folder.join("maps")).unwrap().0.into_iter();
        let region = |map: procfs::process::MemoryMap| {
            let (range, offset) =
                (Address(map.address.0)..Address(map.address.1), FileOffset(map.offset));
            let MMapPath::Path(path) = map.pathname else {
                return Region {
                    range,
                    offset: FileOffset(0),
                    inode: Inode::default(),
                    path: "//anon".into(),
                };
            };
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            let inode =
                Inode { number: crc32fast::hash(name.as_bytes()).into(), ..Inode::default() };
            let places = [Path::new(root).join(&name), path.clone()];
            self.paths.insert(
                name.clone(),
                places.into_iter().find(|it| it.exists()).unwrap_or_default(),
            );
            let kept = if path.starts_with("/dev") {
                path.display().to_string()
            } else {
                format!("/{name}")
            };
            Region { range, offset, inode, path: kept.into() }
        };
        let is_code = |it: &procfs::process::MemoryMap| it.perms.contains(MMPermissions::EXECUTE);
        maps.filter(is_code).map(region).collect()
    }

    /// A mapping of code may have constants too.
    fn code_in(&self, region: &Region) -> Option<Vec<Range<u64>>> {
        self.with_elf(&text::from_bytes(region.file_name()), |elf| {
            let segment = elf.code_segments().next()?;
            let bias = region.address(segment.offset).0.wrapping_sub(segment.address.0);
            let mapped =
                |at: u64| at.wrapping_add(bias).clamp(region.range.start.0, region.range.end.0);
            Some(elf.code_sections().map(|it| mapped(it.start)..mapped(it.end)).collect())
        })?
    }

    fn with_elf<T>(&self, file: &str, read: impl FnOnce(&Elf) -> T) -> Option<T> {
        Some(read(&Elf::parse(&MappedFile::open(self.paths.get(file)?).ok()?).ok()?))
    }
}

impl Files for Disk {
    fn info(&mut self, file: &str) -> Option<Arc<FileInfo>> {
        if !self.known.contains_key(file) {
            // The name stands in the build ID's place, so that a request says which file it is about.
            let identity = FileIdentity { build_id: file.into(), ..FileIdentity::default() };
            let info = self.with_elf(file, |elf| {
                let (segments, runtime) =
                    (elf.segments().unwrap(), runtimes::recognise(elf).map(Arc::new));
                Arc::new(FileInfo { identity, segments, runtime, has_dwarf: false })
            })?;
            self.known.insert(file.into(), File { info, ..File::default() });
        }
        Some(self.known[file].info.clone())
    }

    fn tables(&mut self, file: &str) -> UnwindTables {
        if self.known[file].tables.size() == 0 {
            let tables =
                self.with_elf(file, |elf| unwind::unwind_tables(elf, None).unwrap()).unwrap();
            self.known.get_mut(file).unwrap().tables = tables;
        }
        self.known[file].tables.clone()
    }

    fn traces(&mut self, file: &str, queries: Vec<TraceQuery>) -> Vec<Trace> {
        let traces = self.with_elf(file, |elf| unwind::trace_frames(elf, queries)).unwrap();
        self.known.get_mut(file).unwrap().traces.extend(traces.clone());
        traces
    }

    fn names(&mut self, file: &str, addresses: &[ElfAddress]) -> Vec<Name> {
        let known = &self.known[file].names;
        let mut new = addresses.to_vec();
        new.retain(|address| known.iter().all(|(it, _)| it != address));
        if !new.is_empty() {
            let name = |elf: &Elf| {
                symbols::name_addresses(Some(elf), None, None, &Default::default(), &new)
            };
            let names = self.with_elf(file, name).unwrap().into_iter().map(without_paths);
            self.known.get_mut(file).unwrap().names.extend(new.iter().copied().zip(names));
        }
        let known = &self.known[file].names;
        addresses
            .iter()
            .map(|at| known.iter().find(|(it, _)| it == at).unwrap().1.clone())
            .collect()
    }
}

/// The outermost function is enough to show a native frame's place.
fn without_paths(name: Name) -> Name {
    Ok(Vec::from_iter(name?.last().map(|line| Function::called(&line.function.name).into())))
}
