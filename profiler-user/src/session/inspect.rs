//! Why one process's frames would or would not be named. It goes the same ways as a recording.

use std::borrow::Cow;
use std::collections::HashSet;
use std::rc::Rc;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::capture::{self, Finder, Found, Way};
use crate::model::{HeldFile, Pid, Region, Scan, Time, Unnamed, WantedFile, text};
use crate::runtimes::perf_map::{Cursor, Generator, JitChange, JitEnd, JitFiles, JitQuery};
use crate::runtimes::{Attached, Loaded, News, Query};
use crate::symbols::Sources;
use crate::workers::Pool;
use crate::workers::jobs::{ListSources, Locate, ReadRuntime, ScanProcess};

#[derive(Serialize)]
pub struct ProcessReport {
    /// From our PID namespace down to its own.
    pub pids: Vec<u32>,
    pub executable: String,
    pub files: Vec<FileReport>,
    pub jit: Option<JitReport>,
    /// The executable's own, if it has one, and then those of the libraries as they were loaded.
    pub interpreter: Option<InterpreterReport>,
    pub other_interpreters: Vec<InterpreterReport>,
}

impl ProcessReport {
    pub fn interpreters(&self) -> impl Iterator<Item = &InterpreterReport> {
        self.interpreter.iter().chain(&self.other_interpreters)
    }
}

#[derive(Serialize)]
pub struct InterpreterReport {
    /// With its version.
    pub name: String,
    pub file: String,
    /// Why its frames are not read.
    pub problem: Option<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub reason: &'static str,
    pub remedy: Cow<'static, str>,
}

#[derive(Default, Serialize)]
pub struct FileReport {
    pub path: String,
    pub found: Option<&'static str>,
    pub verified_by: Vec<&'static str>,
    pub build_id: String,
    pub debug_file: Option<String>,
    #[serde(flatten)]
    pub sources: Sources,
    pub problem: Option<Problem>,
}

#[derive(Default, Serialize)]
pub struct JitReport {
    pub runtime: Option<&'static str>,
    pub perf_map: Option<String>,
    pub jitdump: Option<String>,
    /// Functions described so far.
    pub entries: usize,
    pub problem: Option<Problem>,
}

impl From<Unnamed> for Problem {
    fn from(reason: Unnamed) -> Self {
        let (reason, remedy) = reason.describe();
        Self { reason, remedy: remedy.into() }
    }
}

struct Inspector {
    pid: Pid,
    scan: Scan,
    pool: Rc<Pool>,
    finder: Finder,
    /// Each runtime, and its number in the registry.
    interpreters: Vec<(Option<u16>, InterpreterReport)>,
}

pub async fn inspect(pid: Pid, symbol_folders: Vec<std::path::PathBuf>) -> Result<ProcessReport> {
    let pool = Rc::new(Pool::default());
    let scan = pool.run((), ScanProcess(pid)).await.ok();
    let scan = scan.with_context(|| {
        format!("cannot read the mappings of process {pid}: it is a kernel thread, or has exited")
    })?;
    let (regions, executable) = (scan.regions.clone(), text::from_bytes(&scan.executable));
    let mut inspector = Inspector {
        pid,
        scan,
        pool,
        finder: Finder::new(symbol_folders, usize::MAX),
        interpreters: Vec::new(),
    };
    let (mut files, mut seen) = (Vec::new(), HashSet::new());
    for region in regions.iter().filter(|region| {
        region.has_file() && !region.is_jit_dump() && seen.insert((region.inode, &region.path))
    }) {
        let mut report =
            FileReport { path: text::from_bytes(&region.path), ..FileReport::default() };
        report.problem = inspector.file(region, &mut report).await.err().map(Problem::from);
        files.push(report);
    }
    let generates = regions
        .iter()
        .any(|region| !region.has_file() || region.is_memfd() || region.is_jit_dump());
    let jit = if generates { Some(inspector.jit(&regions).await) } else { None };
    let pids = capture::status_numbers(pid, "NStgid:");
    // Libraries are mapped downwards, and a symbol binds to the first that has it.
    inspector.interpreters.reverse();
    inspector.interpreters.sort_by_key(|(_, it)| it.file != executable);
    let mut interpreters = inspector.interpreters.into_iter().map(|(_, report)| report);
    let (interpreter, other_interpreters) = (interpreters.next(), interpreters.collect());
    Ok(ProcessReport { pids, executable, files, jit, interpreter, other_interpreters })
}

/// Finds and proves the file behind one of our own mappings, and says where it was.
pub async fn find_own(region: Region) -> Result<Way, Unnamed> {
    let mut inspector = Inspector {
        pid: Pid::own(),
        scan: Scan { tid: Pid::own(), time: crate::kernel::now(), ..Scan::default() },
        pool: Rc::default(),
        finder: Finder::new(Vec::new(), usize::MAX),
        interpreters: Vec::new(),
    };
    Ok(inspector.locate(&region).await?.1)
}

impl Inspector {
    async fn locate(
        &mut self,
        region: &Region,
    ) -> Result<(HeldFile, Way, Vec<&'static str>), Unnamed> {
        let wanted = WantedFile::older(self.pid, self.scan.tid, region, self.scan.time);
        let Found::Search(search) = self.finder.find(wanted) else { return Err(Unnamed::NotFound) };
        let located = self.pool.run(search.filesystems(), Locate(search)).await?;
        let proofs = located.proofs();
        Ok((located.file, located.way, proofs))
    }

    async fn file(&mut self, region: &Region, report: &mut FileReport) -> Result<(), Unnamed> {
        let (file, way, proofs) = self.locate(region).await?;
        (report.found, report.verified_by) = (Some(way.describe()), proofs);
        report.build_id.clone_from(&file.info.identity.build_id);
        if let Some(loaded) = file.info.runtime.as_ref().and_then(|it| Loaded::new(it, region)) {
            self.interpreters.push((loaded.number(), self.interpreter(loaded, region).await));
        }
        report.debug_file = file
            .debug
            .as_ref()
            .and_then(|debug| std::fs::read_link(debug.path()).ok())
            .map(|path| path.display().to_string());
        report.sources = self.pool.run(region.inode, ListSources(file.into())).await?;
        if report.sources.names_all_functions || way == Way::Vdso {
            Ok(())
        } else {
            Err(Unnamed::Stripped)
        }
    }

    /// Has the runtime read what it would before its first sample.
    async fn interpreter(&self, loaded: Loaded, region: &Region) -> InterpreterReport {
        let Attached { loaded, reader } = Attached::new(self.pid, loaded);
        let mut status = loaded.readable().map(|_| String::new()).map_err(|it| (it, String::new()));
        if let Some(reader) = reader {
            if let Some(query) = reader.advance(self.scan.time).query {
                let answer = self.pool.run((), ReadRuntime(Box::new(query))).await;
                reader.tell(News::Answer(answer.map(|answer| *answer)));
            }
            status = reader.status();
        }
        let title = loaded.title();
        let (name, problem) = match status {
            Ok(release) => (format!("{title} {release}").trim_end().into(), None),
            Err((reason, detail)) if detail.is_empty() => (title.into(), Some(reason.describe())),
            Err((reason, detail)) => (format!("{title} ({detail})"), Some(reason.describe())),
        };
        let problem = problem.map(|(reason, remedy)| Problem { reason, remedy: remedy.into() });
        InterpreterReport { name, file: text::from_bytes(&region.path), problem }
    }

    async fn jit(&mut self, regions: &[Region]) -> JitReport {
        let runtime = regions.iter().find_map(Generator::of);
        let mut report =
            JitReport { runtime: runtime.map(|runtime| runtime.name), ..JitReport::default() };
        let (mut files, mut problem) = (JitFiles::default(), None);
        if let Some(dump) = regions.iter().find(|region| region.is_jit_dump()) {
            report.jitdump = Some(text::from_bytes(&dump.path));
            match self.locate(dump).await {
                Ok((held, ..)) => files.dump = Some(Cursor::at_start(held.file)),
                Err(reason) => problem = Some(reason),
            }
        }
        loop {
            let query = JitQuery {
                pid: self.pid,
                tid: self.scan.tid,
                born: Time(0),
                end: JitEnd::Running,
                files,
                hold_only: false,
                to_trace: Vec::new(),
            };
            let update = self.pool.run((), ReadRuntime(Box::new(Query::PerfMap(query)))).await;
            let update = update.and_then(|answer| answer.into_perf_map());
            problem = problem
                .or(update.as_ref().map_or_else(|&reason| Some(reason), |update| update.problem));
            let update = update.unwrap_or_default();
            let entries = |change: &JitChange| match change {
                JitChange::Lines(lines, _) => lines.ranges.len(),
                _ => 1,
            };
            report.entries += update.map.iter().chain(&update.dump).map(entries).sum::<usize>();
            files = update.files;
            if !update.has_more {
                break;
            }
        }
        report.perf_map = files.map.and(files.ns_pid).map(|pid| format!("/tmp/perf-{}.map", pid.0));
        let no_map = Problem::from(Unnamed::Anonymous);
        let no_map = Problem {
            remedy: runtime.map_or(no_map.remedy, |runtime| runtime.remedy.into()),
            ..no_map
        };
        let is_read = runtime.and_then(|it| it.read_as).is_some_and(|wanted| {
            self.interpreters
                .iter()
                .any(|(number, it)| *number == Some(wanted) && it.problem.is_none())
        });
        JitReport {
            problem: problem
                .map(Problem::from)
                .or((report.entries == 0 && !is_read).then_some(no_map)),
            ..report
        }
    }
}
