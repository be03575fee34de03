//! A running `nsprof agent`, and the folder that it writes.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use crate::{Cmd, Output, Process, Profile, Scene, Signal, eventually, pprof};

pub struct Agent {
    pub process: Process,
    /// The scene's `store` folder, as the test reaches it.
    pub store: PathBuf,
    greeting: String,
}

/// One file of a store.
pub struct Window {
    pub path: PathBuf,
    pub first: u64,
    pub last: u64,
    /// Since 1970.
    pub start: Duration,
    pub profile: Profile,
}

pub struct Response {
    pub status: u16,
    /// In lower case.
    pub head: String,
    pub body: Vec<u8>,
}

impl Cmd {
    /// `nsprof agent` with fast sampling, short windows in `store`, and metrics on a free port.
    pub fn agent(flags: &str) -> Self {
        Self::nsprof("agent -F 997 --interval 300ms --dir store --listen 127.0.0.1:0").words(flags)
    }
}

impl Scene {
    /// Starts [`Cmd::agent`], and waits until it samples.
    #[track_caller]
    pub fn start_agent(&self, flags: &str) -> Agent {
        Agent::start(self, Cmd::agent(flags))
    }
}

impl Agent {
    #[track_caller]
    pub fn start(scene: &Scene, cmd: Cmd) -> Self {
        let mut process = scene.start(cmd);
        let greeting = process.await_output("sampling", Output::began_sampling).stderr;
        Self { process, store: scene.reach(&scene.path("store")), greeting }
    }

    /// Where it said that it serves `metrics` or `profiles`.
    #[track_caller]
    pub fn address(&self, of: &str) -> &str {
        let rest = self.greeting.split_once(&format!("{of} at http://"));
        let address = rest.and_then(|(_, rest)| rest.split('/').next());
        address.unwrap_or_else(|| panic!("no address for {of} in {}", self.greeting))
    }

    pub fn token(&self) -> String {
        fs::read_to_string(self.store.join("nsprof-token")).expect("the token of --web")
    }

    /// The address of the web page, with the token.
    pub fn page(&self) -> String {
        format!("http://{}/?token={}", self.address("profiles"), self.token())
    }

    /// From `--web`, with the token.
    pub fn ask(&self, path: &str) -> Response {
        let headers = format!("Host: localhost\r\nAuthorization: Bearer {}", self.token());
        Response::get_with(self.address("profiles"), &headers, path)
    }

    /// From `--listen`.
    pub fn get(&self, path: &str) -> Response {
        Response::get(self.address("metrics"), "localhost", path)
    }

    /// The sum of the series that begin with `name` and hold each word of `labels`.
    #[track_caller]
    pub fn metric(&self, name: &str, labels: &str) -> f64 {
        let value = |line: &str| {
            let (series, value) = line.rsplit_once(' ')?;
            let is_wanted = series.split('{').next() == Some(name)
                && labels.split_whitespace().all(|word| series.contains(word));
            is_wanted.then(|| value.parse::<f64>().expect("a metric's value is a number"))
        };
        self.get("/metrics").text().lines().filter_map(value).sum()
    }

    #[track_caller]
    pub fn await_metric(&self, name: &str, labels: &str, at_least: f64) {
        let reached = eventually(|| {
            std::thread::sleep(Duration::from_millis(25));
            self.metric(name, labels) >= at_least
        });
        assert!(
            reached,
            "{name} {labels} stays below {at_least} in\n{}",
            self.get("/metrics").text()
        );
    }

    /// Waits until `count` more windows are stored.
    #[track_caller]
    pub fn await_windows(&self, count: u32) {
        let name = "nsprof_windows_stored_total";
        self.await_metric(name, "", self.metric(name, "") + f64::from(count));
    }

    /// Sends SIGTERM, and expects a clean exit.
    #[track_caller]
    pub fn stop(self) -> Output {
        self.process.signal(Signal::TERM);
        let output = self.process.finish().exited_with(0);
        // The test runner shows this only if the test fails.
        eprint!("{}", output.stderr);
        output
    }
}

impl Scene {
    /// What is in `store`, oldest first. No agent should be deleting from it.
    #[track_caller]
    pub fn windows(&self) -> Vec<Window> {
        Window::all_in(&self.reach(&self.path("store")))
    }

    /// All of [`Self::windows`] as one profile.
    #[track_caller]
    pub fn stored(&self) -> Profile {
        Window::sum(self.windows())
    }
}

impl Window {
    #[track_caller]
    pub fn sum(windows: Vec<Self>) -> Profile {
        let add = |mut sum: Profile, profile: Profile| {
            sum.samples.extend(profile.samples);
            sum.comments.extend(profile.comments);
            sum.services.extend(profile.services);
            sum.duration += profile.duration;
            sum
        };
        windows.into_iter().map(|window| window.profile).reduce(add).expect("a stored window")
    }

    #[track_caller]
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder).expect("the store's folder").flatten();
        let mut windows: Vec<_> = entries.filter_map(|entry| Self::read(entry.path())).collect();
        windows.sort_by_key(|window| window.first);
        windows
    }

    fn read(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(".pb.gz")?;
        let (first, last) = name.split_once('_')?.0.split_once('-')?;
        let (first, last) = (first.parse().ok()?, last.parse().ok()?);
        let bytes = fs::read(&path).expect("a stored file");
        let start = Duration::from_nanos(pprof::decode(&bytes).time_nanos as u64);
        Some(Self { path, first, last, start, profile: Profile::decode(&bytes) })
    }

    pub fn end(&self) -> Duration {
        self.start + self.profile.duration
    }

    pub fn age(&self) -> Duration {
        (UNIX_EPOCH + self.end()).elapsed().unwrap_or_default()
    }
}

impl Response {
    pub fn get(address: &str, host: &str, path: &str) -> Self {
        Self::get_with(address, &format!("Host: {host}"), path)
    }

    pub fn get_with(address: &str, headers: &str, path: &str) -> Self {
        let mut stream = TcpStream::connect(address).expect("the agent listens");
        stream.set_read_timeout(Some(Duration::from_secs(60))).expect("a socket");
        let request = format!("GET {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).expect("the agent reads a request");
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).expect("the agent answers");
        let blank = bytes.windows(4).position(|four| four == b"\r\n\r\n").expect("an HTTP head");
        let head = String::from_utf8_lossy(&bytes[..blank]).to_lowercase();
        let status = head.split(' ').nth(1).and_then(|code| code.parse().ok()).expect("a status");
        Self { status, head, body: bytes.split_off(blank + 4) }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}
