//! A page's data: sums of windows, with all that the query which chose them learnt and was told.
//!
//! It is read only by the engine of the same build, which is in the same file or from the same agent.

use std::io::{self, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::profile::{CodeKept, Part, Sum};
use crate::query::{Aggregate, Libraries, Scale, Sources, Survey, name_of};

/// All that WebAssembly can address, but for some room to work in.
const MOST_MEMORY: usize = 3 << 30;

#[derive(Serialize, Deserialize)]
pub struct Archive<Sums = Part> {
    /// The current side's, and then those of a base.
    pub(super) sides: Vec<Vec<Sums>>,
    pub(super) settings: Settings,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    /// Whether it has just what the page's view selects.
    pub is_selected: bool,
    pub has_lines: bool,
    pub survey: Survey,
    pub libraries: Libraries,
    /// The event that was shown, and whether that was asked for.
    pub event: String,
    pub is_event_given: bool,
    pub scale: Option<Scale>,
    pub has_wakers: bool,
    pub keeps_native: bool,
    pub keeps_tiers: bool,
    pub sources: Sources,
}

pub(super) type Opened = Archive<Sum>;

impl Archive {
    /// Takes the sums of a [`crate::query::Need::Archive`] that keeps this much of the code.
    pub fn take(aggregate: &mut Aggregate, code: CodeKept, is_selected: bool) -> Option<Self> {
        let summers = aggregate.archives.iter_mut().find(|it| it[0].detail.code == code)?;
        let summers = summers.iter_mut().take(1 + usize::from(aggregate.base.is_some()));
        let (sides, options) =
            (summers.map(|summer| summer.take_parts()).collect(), &aggregate.options);
        let has_lines = code == CodeKept::Lines;
        let settings = Settings {
            is_selected,
            has_lines,
            survey: aggregate.survey.clone(),
            libraries: options.libraries.clone(),
            event: name_of(&aggregate.measure()).to_owned(),
            is_event_given: options.event.is_some(),
            scale: options.scale,
            has_wakers: options.has_wakers,
            keeps_native: options.keeps_native,
            keeps_tiers: options.keeps_tiers,
            sources: Sources::new(),
        };
        Some(Self { sides, settings })
    }

    pub fn with_sources(mut self, sources: Sources) -> Self {
        self.settings.sources = sources;
        self
    }

    /// As [`super::Page::load`] takes it.
    pub fn encode(&self) -> io::Result<Vec<u8>> {
        postcard::to_stdvec(self).map_err(io::Error::other)
    }

    pub fn write_gzipped(&self, output: impl Write) -> io::Result<()> {
        let mut packer = GzEncoder::new(output, Compression::default());
        packer.write_all(&self.encode()?)?;
        packer.finish()?.flush()
    }
}

impl Opened {
    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        let Archive::<Part> { sides, settings } = postcard::from_bytes(bytes)?;
        anyhow::ensure!((1..=2).contains(&sides.len()), "it has no side");
        let open =
            |parts: Vec<Part>| parts.into_iter().map(|part| Sum::of(part, MOST_MEMORY)).collect();
        Ok(Self { sides: sides.into_iter().map(open).collect::<Result<_>>()?, settings })
    }

    pub(super) fn has_base(&self) -> bool {
        self.sides.len() > 1
    }

    pub(super) fn event<'a>(&'a self, asked: &'a str) -> &'a str {
        if asked.is_empty() { &self.settings.event } else { asked }
    }
}
