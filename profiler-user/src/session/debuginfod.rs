//! Downloads debug files from debuginfod servers, on a thread of its own, into a bounded cache.

use std::cell::RefCell;
use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use reqwest::{Client, StatusCode, Url};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::kernel::privileges;

const AT_ONCE: usize = 4;
const MOST_REMEMBERED: usize = 16 << 10;
const ASK_AGAIN: Duration = Duration::from_secs(600);
const CONNECTING: Duration = Duration::from_secs(5);
/// A server may have to unpack a whole package before it can answer.
const SILENCE: Duration = Duration::from_secs(90);
const LONGEST_DOWNLOAD: Duration = Duration::from_secs(1800);

#[derive(Clone, Debug)]
pub struct Servers {
    pub urls: Vec<Url>,
    pub cache: PathBuf,
    pub cache_bytes: u64,
}

enum State {
    Asked,
    Present,
    Absent(Instant),
}

pub struct Debuginfod {
    shared: Arc<Downloader>,
    runtime: Option<Runtime>,
    states: RefCell<HashMap<String, State>>,
}

struct Downloader {
    servers: Servers,
    client: Client,
    turns: Semaphore,
}

impl Debuginfod {
    pub fn start(servers: Servers) -> Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&servers.cache);
        created.with_context(|| {
            format!("cannot make the debug file cache {}", servers.cache.display())
        })?;
        let client = Client::builder()
            // After a redirect, that header would give a key in the query to another server.
            .referer(false)
            .connect_timeout(CONNECTING)
            .read_timeout(SILENCE)
            .timeout(LONGEST_DOWNLOAD)
            .build()?;
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("debuginfod")
            .on_thread_start(|| privileges::keep_only(privileges::WRITING))
            .enable_all()
            .build()?;
        Ok(Self {
            shared: Arc::new(Downloader { servers, client, turns: Semaphore::new(AT_ONCE) }),
            runtime: Some(runtime),
            states: RefCell::default(),
        })
    }

    /// Where the debug file is, if it has arrived.
    pub fn path(&self, build_id: &str) -> Option<PathBuf> {
        matches!(self.states.borrow().get(build_id), Some(State::Present))
            .then(|| self.shared.path(build_id))
    }

    pub fn is_downloading(&self) -> bool {
        self.states.borrow().values().any(|state| matches!(state, State::Asked))
    }

    /// Says whether a download should begin. [`Self::download`] must then follow.
    pub fn claim(&self, build_id: &str) -> bool {
        let mut states = self.states.borrow_mut();
        if states.len() >= MOST_REMEMBERED {
            states.retain(|_, state| matches!(state, State::Asked));
        }
        let is_due = match states.get(build_id) {
            Some(State::Asked) => false,
            Some(State::Absent(since)) => since.elapsed() > ASK_AGAIN,
            // Asking again finds it in the cache, unless it was evicted.
            Some(State::Present) | None => !build_id.is_empty() && states.len() < MOST_REMEMBERED,
        };
        if is_due {
            states.insert(build_id.to_owned(), State::Asked);
        }
        is_due
    }

    pub async fn download(&self, build_id: &str) -> bool {
        self.download_all([build_id]).await;
        self.path(build_id).is_some()
    }

    /// Several at a time. Returns when each has arrived or failed.
    pub async fn download_all(&self, build_ids: impl IntoIterator<Item = &str>) {
        let Some(runtime) = &self.runtime else { return };
        let begin =
            |id: &str| (id.to_owned(), runtime.spawn(self.shared.clone().find(id.to_owned())));
        for (build_id, search) in build_ids.into_iter().map(begin).collect::<Vec<_>>() {
            let found = search.await.unwrap_or(false);
            let state = if found { State::Present } else { State::Absent(Instant::now()) };
            self.states.borrow_mut().insert(build_id, state);
        }
    }
}

impl Drop for Debuginfod {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Downloader {
    fn path(&self, build_id: &str) -> PathBuf {
        self.servers.cache.join(format!("{build_id}.debug"))
    }

    async fn find(self: Arc<Self>, build_id: String) -> bool {
        if File::open(self.path(&build_id))
            .and_then(|cached| cached.set_modified(SystemTime::now()))
            .is_ok()
        {
            return true;
        }
        let _turn = self.turns.acquire().await;
        for url in &self.servers.urls {
            match self.fetch(url, &build_id).await {
                Ok(true) => return true,
                Ok(false) => {}
                Err(error) => {
                    // The query may hold a key.
                    let server = url.origin().ascii_serialization() + url.path();
                    log::warn!("cannot get the debug file {build_id} from {server}: {error:#}")
                }
            }
        }
        false
    }

    async fn fetch(&self, server: &Url, build_id: &str) -> Result<bool> {
        let (mut url, path) = (server.clone(), server.path().trim_end_matches('/'));
        url.set_path(&format!("{path}/buildid/{build_id}/debuginfo"));
        let response = self.client.get(url).send().await.map_err(reqwest::Error::without_url)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(false);
        }
        let mut response = response.error_for_status().map_err(reqwest::Error::without_url)?;
        // It has no name until it is whole, so nothing is left behind if we are killed.
        let mut draft = tempfile::tempfile_in(&self.servers.cache)?;
        let mut size = 0;
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            size += chunk.len() as u64;
            ensure!(
                size.max(response.content_length().unwrap_or(0)) <= self.servers.cache_bytes,
                "it is larger than the cache"
            );
            draft.write_all(&chunk)?;
        }
        let mut magic = [0; 4];
        ensure!(
            std::os::unix::fs::FileExt::read_exact_at(&draft, &mut magic, 0).is_ok()
                && magic == object::elf::ELFMAG,
            "it is not an ELF file"
        );
        draft.sync_data()?;
        shrink(&self.servers.cache, self.servers.cache_bytes - size)?;
        let (draft, here) = (crate::model::Handle::new(draft), rustix::fs::CWD);
        match rustix::fs::linkat(
            here,
            draft.path(),
            here,
            self.path(build_id),
            rustix::fs::AtFlags::SYMLINK_FOLLOW,
        ) {
            Ok(()) | Err(rustix::io::Errno::EXIST) => Ok(true),
            Err(error) => Err(error.into()),
        }
    }
}

/// Deletes the debug files that were used longest ago, until the rest fit in `bytes`.
fn shrink(cache: &Path, bytes: u64) -> Result<()> {
    let is_ours = |path: &Path| {
        path.extension().is_some_and(|end| end == "debug")
            && path.file_stem().is_some_and(|id| hex::decode(id.as_encoded_bytes()).is_ok())
    };
    let entries = fs::read_dir(cache)?.flatten().filter(|entry| is_ours(&entry.path()));
    let mut files: Vec<_> = entries
        .filter_map(|entry| {
            entry
                .metadata()
                .and_then(|status| Ok((status.modified()?, status.len(), entry.path())))
                .ok()
        })
        .collect();
    files.sort_unstable();
    let mut kept = 0;
    for (_, size, path) in files.into_iter().rev() {
        kept += size;
        if kept > bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
