//! `--symbols`: where to look for debug files.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{UsageError, values};
use crate::session::{Servers, SymbolSources};

const CACHE_SIZE: &str = "NSPROF_SYMBOL_CACHE_SIZE";
const DEFAULT_CACHE_BYTES: u64 = 2 << 30;

pub fn sources(flags: &[String]) -> Result<SymbolSources> {
    let (urls, folders): (Vec<_>, Vec<_>) = flags.iter().partition(|flag| flag.contains("://"));
    let folder = |path: &String| {
        let folder =
            std::fs::canonicalize(path).with_context(|| format!("cannot use --symbols {path}"))?;
        ensure!(folder.is_dir(), "cannot use --symbols {path}: it is not a folder");
        Ok(folder)
    };
    let url = |url: &String| {
        values::url(url).map_err(|error| UsageError(format!("bad --symbols URL: {error}")))
    };
    let urls: Vec<_> = urls.into_iter().map(url).collect::<Result<_, _>>()?;
    Ok(SymbolSources {
        folders: folders.into_iter().map(folder).collect::<Result<_>>()?,
        servers: if urls.is_empty() {
            None
        } else {
            Some(Servers { urls, cache: cache()?, cache_bytes: cache_bytes()? })
        },
    })
}

fn cache() -> Result<PathBuf> {
    let variable = |name| env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let base = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Ok(std::path::absolute(base.unwrap_or_else(|| "/var/cache".into()).join("nsprof/debuginfod"))?)
}

fn cache_bytes() -> Result<u64> {
    let size = env::var(CACHE_SIZE).ok().filter(|size| !size.is_empty());
    let bytes = size.map_or(Ok(DEFAULT_CACHE_BYTES), |size| values::size(&size));
    Ok(bytes.map_err(|error| UsageError(format!("bad {CACHE_SIZE}: {error}")))?)
}
