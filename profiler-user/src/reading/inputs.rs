//! Finds the profiles in files, folders and stores.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::model::{limits, text};
use crate::profile::{Grade, Parsed, Section, SumFile, TooCostly};
use crate::store;

/// In a folder, other files are passed over.
const EXTENSIONS: [&str; 4] = [".pb.gz", ".pprof", ".pb", ".prof"];

/// A file or a folder, as the user named it.
#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    /// A pipe's bytes, since it can be read only once.
    contents: Option<Bytes>,
}

/// One profile.
pub struct Input {
    source: Source,
    /// The same however the user spelled its path.
    pub identity: PathBuf,
    /// A faulty file in a folder is passed over, and does not end the query.
    pub is_in_folder: bool,
    pub stored: Option<Stored>,
}

/// What a stored file's name says, and its store's summaries.
pub struct Stored {
    span: Range<i64>,
    pub number: u64,
    /// Absent for a pprof file.
    pub grade: Option<Grade>,
    pub summarised: Arc<store::Summarised>,
}

impl Stored {
    fn of(name: store::Name, summarised: Arc<store::Summarised>) -> Self {
        Self { span: name.span(), number: name.first, grade: name.grade, summarised }
    }
}

impl Source {
    /// `-` is stdin.
    pub fn open(path: &Path) -> Result<Self> {
        let contents = || -> Result<_> {
            if path == Path::new("-") {
                return read_bounded(io::stdin(), 0).map(Some);
            }
            let status = fs::metadata(path)?;
            let is_pipe = !status.is_dir() && !status.is_file();
            is_pipe.then(|| read_bounded(File::open(path)?, 0)).transpose()
        };
        let contents = contents().with_context(|| cannot_read(path))?;
        Ok(Self { path: path.to_owned(), contents })
    }

    /// A folder's profiles include those of the folders in it, so that one can hold many stores.
    pub fn list(&self, inputs: &mut Vec<Input>, notes: &mut Vec<String>) -> Result<()> {
        if self.contents.is_some() || !self.path.is_dir() {
            let identity = self.path.canonicalize().unwrap_or_else(|_| self.path.clone());
            let name = identity.file_name().and_then(|it| store::Name::parse(it.to_str()?));
            let history = name.filter(|name| name.grade.is_some());
            inputs.push(Input {
                source: self.clone(),
                identity,
                is_in_folder: false,
                stored: history.map(|name| Stored::of(name, Arc::default())),
            });
            return Ok(());
        }
        let walk = walkdir::WalkDir::new(&self.path).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| entry.file_type().is_dir()) {
            let (depth, listed) = match entry {
                Ok(folder) => (folder.depth(), list_folder(folder.path(), inputs)),
                Err(error) => {
                    let context = cannot_read(error.path().unwrap_or(&self.path));
                    let depth = error.depth();
                    let cause = error.into_io_error().unwrap_or(io::Error::other("a link loops"));
                    (depth, Err(anyhow::Error::from(cause).context(context)))
                }
            };
            match listed {
                Err(error) if depth > 0 => notes.push(format!("{error:#}")),
                listed => listed?,
            }
        }
        Ok(())
    }

    pub fn is_folder(&self) -> bool {
        self.path.is_dir()
    }

    pub fn shown(&self) -> String {
        text::printable(&self.path.to_string_lossy())
    }
}

fn list_folder(folder: &Path, inputs: &mut Vec<Input>) -> Result<()> {
    let listing = store::Listing::read(folder).with_context(|| cannot_read(folder))?;
    let others = listing.others.into_iter().filter(|name| {
        !name.starts_with('.') && EXTENSIONS.iter().any(|extension| name.ends_with(extension))
    });
    let real = folder.canonicalize().with_context(|| cannot_read(folder))?;
    let summarised = Arc::new(listing.summarised);
    let stored = listing
        .stored
        .into_iter()
        .map(|it| (it.to_string(), Some(Stored::of(it, summarised.clone()))));
    for (name, stored) in stored.chain(others.map(|name| (name, None))) {
        let source = Source { path: folder.join(&name), contents: None };
        inputs.push(Input { source, identity: real.join(name), is_in_folder: true, stored });
    }
    Ok(())
}

impl Input {
    pub fn span(&self) -> Option<&Range<i64>> {
        self.stored.as_ref().map(|stored| &stored.span)
    }

    /// Stands for its store, or else for itself.
    pub fn origin(&self) -> u32 {
        let store = self.identity.parent().filter(|_| self.stored.is_some());
        crc32fast::hash(store.unwrap_or(&self.identity).as_os_str().as_encoded_bytes())
    }

    /// The path of another file in its folder.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.source.path.with_file_name(name)
    }

    pub fn bytes(&self) -> u64 {
        fs::metadata(&self.source.path).map_or(0, |status| status.len())
    }

    pub fn grade(&self) -> Option<Grade> {
        self.stored.as_ref()?.grade
    }

    pub fn read_history(&self) -> Result<SumFile> {
        SumFile::open(&self.source.path, Section::Stacks)
    }

    pub fn read(&self, memory: usize) -> Result<Parsed> {
        ensure!(self.bytes() <= memory as u64, TooCostly(memory));
        let contents =
            self.source.contents.clone().map_or_else(|| read_file(&self.source.path), Ok)?;
        Parsed::read_within(&contents, limits::PROFILE_BYTES, memory)
    }

    pub fn cannot_read(&self) -> String {
        cannot_read(&self.source.path)
    }
}

pub fn read_file(path: &Path) -> Result<Bytes> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    read_bounded(file, length)
}

pub fn cannot_read(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        "-" => "cannot read stdin".into(),
        path => format!("cannot read {}", text::printable(path)),
    }
}

fn read_bounded(file: impl Read, expected: u64) -> Result<Bytes> {
    let too_large = || format!("it has more than {} bytes", limits::PROFILE_BYTES);
    ensure!(expected <= limits::PROFILE_BYTES, too_large());
    let mut contents = Vec::with_capacity(expected as usize);
    file.take(limits::PROFILE_BYTES + 1).read_to_end(&mut contents)?;
    ensure!(contents.len() as u64 <= limits::PROFILE_BYTES, too_large());
    Ok(contents.into())
}
