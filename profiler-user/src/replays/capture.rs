//! What was read of one build's processes and files, and no more.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::player::{Files, Thread, play};
use crate::capture::ReadMemory;
use crate::model::{ElfAddress, FileInfo, Name, Trace, TraceQuery, Unnamed, UnwindTables};

/// Memory is kept in these units, so that a walker may come to read a little more of an object.
pub const BLOCK: u64 = 256;

#[derive(Default, Serialize, Deserialize)]
pub struct Capture {
    /// By their names, without folders.
    pub files: BTreeMap<String, File>,
    pub stories: BTreeMap<String, (Thread, Blocks)>,
    /// In hex. Stories share many.
    blocks: Vec<String>,
    #[serde(skip)]
    numbers: IndexSet<Vec<u8>>,
}

/// By address, the index of each block that is held.
pub type Blocks = BTreeMap<u64, usize>;

#[derive(Default, Serialize, Deserialize)]
pub struct File {
    pub info: Arc<FileInfo>,
    /// The bytes of its `.eh_frame`, which are mostly left out, stand apart.
    pub tables: UnwindTables,
    pub eh_frame: Blocks,
    pub traces: Vec<Trace>,
    pub names: Vec<(ElfAddress, Name)>,
}

impl Capture {
    pub fn load(name: &str) -> Self {
        let packed = std::fs::File::open(super::folder().join(format!("{name}.json.gz"))).unwrap();
        let json = std::io::read_to_string(flate2::read::GzDecoder::new(packed)).unwrap();
        let mut capture: Self = serde_json::from_str(&json).unwrap();
        capture.numbers = capture.blocks.iter().map(|it| hex::decode(it).unwrap()).collect();
        capture
    }

    pub fn save(&self, name: &str) {
        super::reducing::write_packed(&super::folder().join(format!("{name}.json.gz")), self);
    }

    pub fn hold(&mut self, block: Vec<u8>) -> usize {
        let (index, is_new) = self.numbers.insert_full(block);
        self.blocks.extend(is_new.then(|| hex::encode(&self.numbers[index])));
        index
    }

    /// The stacks of all its stories.
    pub fn replay(&self) -> String {
        let story = |(name, (thread, blocks)): (&String, _)| {
            play(name, thread, &Held { capture: self, blocks }, &mut &*self)
        };
        self.stories
            .iter()
            .map(|(name, (thread, blocks))| story((name, (thread, blocks))))
            .collect()
    }
}

struct Held<'a> {
    capture: &'a Capture,
    blocks: &'a Blocks,
}

impl ReadMemory for Held<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> Option<()> {
        read_blocks(address, into, |start| {
            Some(self.capture.numbers[*self.blocks.get(&start)?].clone())
        })
    }
}

/// Fills `into` from the blocks that it lies in.
pub fn read_blocks(
    mut address: u64,
    mut into: &mut [u8],
    block: impl Fn(u64) -> Option<Vec<u8>>,
) -> Option<()> {
    while !into.is_empty() {
        let within = address % BLOCK;
        let part = into.split_off_mut(..into.len().min((BLOCK - within) as usize))?;
        part.copy_from_slice(&block(address - within)?[within as usize..][..part.len()]);
        address = address.checked_add(BLOCK - within)?;
    }
    Some(())
}

impl Files for &Capture {
    fn info(&mut self, file: &str) -> Option<Arc<FileInfo>> {
        Some(self.files.get(file)?.info.clone())
    }

    fn tables(&mut self, file: &str) -> UnwindTables {
        let File { tables, eh_frame, .. } = &self.files[file];
        let mut bytes = vec![0; eh_frame.keys().last().map_or(0, |last| last + BLOCK) as usize];
        for (&start, &index) in eh_frame {
            bytes[start as usize..][..BLOCK as usize].copy_from_slice(&self.numbers[index]);
        }
        let mut tables = tables.clone();
        tables.eh_frame.bytes = bytes.into();
        tables
    }

    fn traces(&mut self, file: &str, _: Vec<TraceQuery>) -> Vec<Trace> {
        self.files[file].traces.clone()
    }

    fn names(&mut self, file: &str, addresses: &[ElfAddress]) -> Vec<Name> {
        let name = |address| self.files[file].names.iter().find(|(it, _)| it == address);
        addresses
            .iter()
            .map(|it| name(it).map_or(Err(Unnamed::NotFound), |it| it.1.clone()))
            .collect()
    }
}
