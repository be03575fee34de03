//! Where `-o` sends a profile.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use engine::page::{Archive, MOST_SLICES};
use engine::query::{Aggregate, Need, Options};
use engine::view::{TableSize, write_csv, write_folded, write_json, write_speedscope};
use tempfile::NamedTempFile;

use super::UsageError;
use super::sudo_user::SudoUser;
use crate::profile::{CodeKept, Detail, LabelsKept, Parsed, Profile};
use crate::{reading, view};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Pprof,
    Pgo,
    Folded,
    Svg,
    Html,
    Speedscope,
    Firefox,
    Json,
    Csv,
}

/// The first that fits holds.
const EXTENSIONS: [(&str, Format); 10] = [
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".folded", Format::Folded),
    (".svg", Format::Svg),
    (".html", Format::Html),
    (".pgo", Format::Pgo),
    (".speedscope.json", Format::Speedscope),
    (".firefox.json.gz", Format::Firefox),
    (".json", Format::Json),
    (".csv", Format::Csv),
];

/// A result, in the forms that [`options_for`] asked for.
pub struct Contents<'a> {
    profile: &'a Profile,
    aggregate: &'a Aggregate,
    size: TableSize,
    /// For a page, and for an SVG.
    archives: [Option<Archive>; 2],
}

impl<'a> Contents<'a> {
    /// A page gets source text from these folders.
    pub fn new(
        profile: &'a Profile,
        aggregate: &'a mut Aggregate,
        size: TableSize,
        folders: &[PathBuf],
    ) -> Self {
        let sources = reading::excerpts(aggregate, folders, true);
        let page =
            Archive::take(aggregate, CodeKept::Lines, false).map(|it| it.with_sources(sources));
        let archives = [page, Archive::take(aggregate, CodeKept::Functions, false)];
        Self { profile, aggregate, size, archives }
    }
}

/// What an aggregate must keep for these outputs.
pub fn options_for(outputs: &[Output]) -> Options {
    let has = |format| outputs.iter().any(|output| output.format == format);
    let page = Detail::in_slices(LabelsKept::All, CodeKept::Lines, MOST_SLICES);
    let picture = Detail::in_slices(LabelsKept::Only(Vec::new()), CodeKept::Functions, 1);
    let needs = [
        (
            has(Format::Pprof) || has(Format::Pgo),
            Need::Pprof { has_every_window: has(Format::Pgo) },
        ),
        (has(Format::Json) || has(Format::Csv), Need::Table),
        (has(Format::Firefox), Need::Tracks),
        (has(Format::Folded), Need::WholeStacks),
        (has(Format::Speedscope) || has(Format::Svg), Need::Stacks),
        (has(Format::Html), Need::Archive(Detail { keeps_times: true, ..page })),
        (has(Format::Svg), Need::Archive(picture)),
    ];
    let needs = needs.into_iter().filter_map(|(is_needed, need)| is_needed.then_some(need));
    Options { keeps_tiers: has(Format::Folded), ..reading::options(needs.collect()) }
}

/// Says whether every output was written. One that fails does not stop the others.
pub fn write_all(outputs: &[Output], contents: &Contents, owner: Option<&SudoUser>) -> bool {
    let mut all_written = true;
    for output in outputs {
        match (output.write(contents, owner), &output.path) {
            (Ok(()), Some(path)) => log::info!("wrote {}", path.display()),
            (Ok(()), None) => {}
            (Err(error), _) => {
                log::error!("{error:#}");
                all_written = false;
            }
        }
    }
    all_written
}

#[derive(Clone, Debug)]
pub struct Output {
    /// Absent for stdout.
    pub path: Option<PathBuf>,
    format: Format,
}

impl TryFrom<PathBuf> for Output {
    type Error = String;

    fn try_from(path: PathBuf) -> Result<Self, String> {
        if path == Path::new("-") {
            return Ok(Self { path: None, format: Format::Pprof });
        }
        let known =
            EXTENSIONS.iter().find(|(extension, _)| path.to_string_lossy().ends_with(extension));
        let extensions = || EXTENSIONS.map(|(extension, _)| extension).join(", ");
        let &(_, format) = known.ok_or_else(|| {
            format!("the name must end in one of {}, or be - for stdout", extensions())
        })?;
        Ok(Self { path: Some(path), format })
    }
}

impl Output {
    pub fn is_for_compiler(&self) -> bool {
        self.format == Format::Pgo
    }

    pub fn has_tracks(&self) -> bool {
        self.format == Format::Firefox
    }

    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub fn has_timeline(&self) -> bool {
        self.format == Format::Html
    }

    /// Fails now if writing would fail later.
    pub fn check(&self) -> Result<()> {
        let Some(path) = &self.path else {
            if io::stdout().is_terminal() {
                bail!(UsageError(
                    "-o - would write binary data to a terminal; redirect it, or name a file"
                        .into()
                ));
            }
            return Ok(());
        };
        let check = || {
            ensure!(
                fs::metadata(path).map_or(true, |status| status.is_file()),
                "it is not a regular file"
            );
            Ok(draft(path)?.write_all(b"is there room?")?)
        };
        check().with_context(|| format!("cannot write {}", path.display()))
    }

    /// A file appears whole or not at all.
    fn write(&self, contents: &Contents, owner: Option<&SudoUser>) -> Result<()> {
        let Some(path) = &self.path else {
            return self.encode(contents, io::stdout().lock()).context("cannot write to stdout");
        };
        let write = || {
            let draft = draft(path)?;
            self.encode(contents, draft.as_file())?;
            // Some filesystems have no owners, and the profile matters more.
            if let Some(SudoUser { credentials, .. }) = owner
                && let Err(error) = std::os::unix::fs::fchown(
                    draft.as_file(),
                    Some(credentials.uid),
                    Some(credentials.gid),
                )
            {
                log::warn!("cannot give {} to the user who ran sudo: {error}", path.display());
            }
            draft.as_file().sync_data()?;
            draft.persist(path).map(drop).map_err(io::Error::from)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    fn encode(
        &self,
        &Contents { profile, aggregate, size, ref archives }: &Contents,
        output: impl Write,
    ) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        let [for_page, for_svg] =
            archives.each_ref().map(|it| it.as_ref().ok_or(io::ErrorKind::InvalidInput));
        match self.format {
            Format::Pprof => profile.write_gzipped(&mut output)?,
            Format::Pgo => (Parsed::of(profile).map_err(io::Error::other)?.for_pgo())
                .ok_or(io::Error::other("a .pgo file needs CPU profiles"))?
                .write_gzipped(&mut output)?,
            Format::Folded => write_folded(aggregate, &mut output)?,
            Format::Svg => view::write_svg(aggregate, for_svg?, &mut output)?,
            Format::Speedscope => write_speedscope(aggregate, &mut output)?,
            Format::Firefox => view::write_firefox(aggregate, &mut output)?,
            Format::Json => write_json(aggregate, size, &mut output)?,
            Format::Csv => write_csv(aggregate, size, &mut output)?,
            Format::Html => view::page::write(for_page?, &mut output)?,
        }
        output.flush()
    }
}

fn draft(path: &Path) -> io::Result<NamedTempFile> {
    let folder =
        path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new()
        .prefix(".nsprof-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

/// Keeps a profile that could not be written where it was meant to go.
pub fn rescue(mut profile: Profile, owner: Option<&SudoUser>) -> Result<PathBuf> {
    profile.conceal_addresses();
    let path =
        tempfile::Builder::new().prefix("nsprof-").suffix(".pb.gz").tempfile()?.into_temp_path();
    let mut nothing = Aggregate::default();
    let contents = Contents::new(&profile, &mut nothing, TableSize::ALL, &[]);
    Output { path: Some(path.to_owned()), format: Format::Pprof }.write(&contents, owner)?;
    Ok(path.keep()?)
}
