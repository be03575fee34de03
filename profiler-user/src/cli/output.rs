//! Where `-o` sends a profile.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use super::UsageError;
use super::sudo_user::SudoUser;
use crate::profile::{Parsed, Profile};
use crate::query::{Aggregate, AggregateOptions, Detail, LabelsKept};
use crate::view::{self, TableSize};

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

/// A result, in the forms that [`aggregate_options`] asked for.
pub struct Contents<'a> {
    pub profile: &'a Profile,
    pub aggregate: &'a Aggregate,
    pub size: TableSize<'a>,
}

/// What an aggregate must keep for these outputs.
pub fn aggregate_options(outputs: &[Output], by: &[String]) -> AggregateOptions {
    let any = |formats: &[Format]| outputs.iter().any(|output| formats.contains(&output.format));
    let has_times = any(&[Format::Html]);
    let labels = if has_times { LabelsKept::All } else { LabelsKept::Only(by.to_vec()) };
    let has_stack_table = any(&[Format::Speedscope, Format::Svg, Format::Html]);
    AggregateOptions {
        every_event: any(&[Format::Pgo, Format::Html]),
        pprof: any(&[Format::Pprof, Format::Pgo, Format::Html]),
        totals: any(&[Format::Json, Format::Csv]),
        by_function: any(&[Format::Json, Format::Csv]),
        by: by.to_vec(),
        tracks: any(&[Format::Firefox]),
        whole_stacks: any(&[Format::Folded]),
        lines: "".parse().ok().filter(|_| any(&[Format::Html])),
        keeps_tiers: any(&[Format::Folded]),
        stack_table: has_stack_table.then_some(Detail { labels, has_stacks: true, has_times }),
        ..AggregateOptions::default()
    }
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
        &Contents { profile, aggregate, size }: &Contents,
        output: impl Write,
    ) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        match self.format {
            Format::Pprof => profile.write_gzipped(&mut output)?,
            Format::Pgo => (Parsed::of(profile).map_err(io::Error::other)?.for_pgo())
                .ok_or(io::Error::other("a .pgo file needs CPU profiles"))?
                .write_gzipped(&mut output)?,
            Format::Folded => view::write_folded(aggregate, &mut output)?,
            Format::Svg => view::write_svg(aggregate, &mut output)?,
            Format::Speedscope => view::write_speedscope(aggregate, &mut output)?,
            Format::Firefox => view::write_firefox(aggregate, &mut output)?,
            Format::Json => view::write_json(aggregate, size, &mut output)?,
            Format::Csv => view::write_csv(aggregate, size, &mut output)?,
            Format::Html => view::page::write((aggregate, size.sources), profile, &mut output)?,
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
    let profile = &profile;
    let path =
        tempfile::Builder::new().prefix("nsprof-").suffix(".pb.gz").tempfile()?.into_temp_path();
    let contents = Contents { profile, aggregate: &Aggregate::default(), size: TableSize::ALL };
    Output { path: Some(path.to_owned()), format: Format::Pprof }.write(&contents, owner)?;
    Ok(path.keep()?)
}
