//! Where `-o` sends a profile.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use super::UsageError;
use super::invoker::Invoker;
use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Pprof,
    Pgo,
}

const EXTENSIONS: [(&str, Format); 3] =
    [(".pb.gz", Format::Pprof), (".pprof", Format::Pprof), (".pgo", Format::Pgo)];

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
    pub fn write(&self, profile: &Profile, owner: Option<&Invoker>) -> Result<()> {
        let Some(path) = &self.path else {
            return self.encode(profile, io::stdout().lock()).context("cannot write to stdout");
        };
        let write = || {
            let draft = draft(path)?;
            self.encode(profile, draft.as_file())?;
            // Some filesystems have no owners, and the profile matters more.
            if let Some(Invoker { credentials, .. }) = owner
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

    fn encode(&self, profile: &Profile, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        match self.format {
            Format::Pprof => profile.write_gzipped(&mut output)?,
            Format::Pgo => profile.for_pgo().write_gzipped(&mut output)?,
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
pub fn rescue(profile: &Profile, owner: Option<&Invoker>) -> Result<PathBuf> {
    let path =
        tempfile::Builder::new().prefix("nsprof-").suffix(".pb.gz").tempfile()?.into_temp_path();
    Output { path: Some(path.to_owned()), format: Format::Pprof }.write(profile, owner)?;
    Ok(path.keep()?)
}
