//! What a process has printed, and how it ended if it has.

use std::fmt;
use std::process::ExitStatus;

use crate::Burn;

pub struct Output {
    pub(crate) name: String,
    pub(crate) status: Option<ExitStatus>,
    pub stdout_bytes: Vec<u8>,
    pub stderr: String,
}

impl Output {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.stdout_bytes).into_owned()
    }

    pub fn began_sampling(&self) -> bool {
        self.stderr.lines().any(|line| line.starts_with("nsprof: sampling"))
    }

    pub fn all_burns(&self) -> Vec<Burn> {
        Burn::all_in(&self.stdout())
    }

    /// Exactly `N` reports, in the order in which the burns ended.
    #[track_caller]
    pub fn burns<const N: usize>(&self) -> [Burn; N] {
        self.all_burns().try_into().unwrap_or_else(|_| panic!("expected {N} burns from {self}"))
    }

    #[track_caller]
    pub fn burn(&self) -> Burn {
        let [only] = self.burns();
        only
    }

    #[track_caller]
    pub fn exited_with(self, code: i32) -> Self {
        let actual = self.status.and_then(|status| status.code());
        assert!(actual == Some(code), "expected exit status {code} from {self}");
        self
    }

    /// Asserts that stderr holds `text`, in either case.
    #[track_caller]
    pub fn said(self, text: &str) -> Self {
        let found = self.stderr.to_lowercase().contains(&text.to_lowercase());
        assert!(found, "expected {text:?} on the stderr of {self}");
        self
    }

    /// Asserts that nsprof gave up with this status before it sampled or ran anything.
    #[track_caller]
    pub fn refused_with(self, code: i32) -> Self {
        assert!(!self.began_sampling(), "expected no sampling from {self}");
        assert!(self.stdout_bytes.is_empty(), "expected nothing on the stdout of {self}");
        self.exited_with(code)
    }
}

impl fmt::Display for Output {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let status = self.status.map_or("still running".to_owned(), |status| status.to_string());
        writeln!(formatter, "`{:.400}` ({status})", self.name)?;
        write!(formatter, "--- stdout\n{:.4000}--- stderr\n{}", self.stdout(), self.stderr)
    }
}
