//! A stand-in for the kernel and the workers. Every address in the file `/NAME` is called `NAME`.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::model::*;
use crate::pipeline::{Finished, Pipeline, Settings};
use crate::process::{Reply, Request};
use crate::runtimes::Answer;
use crate::unwind::stack_at;

pub const APP: u64 = 0x40_0000;
pub const LIBRARY: u64 = 0x7f00_0000_0000;

pub fn region(start: u64, name: &str) -> Region {
    let inode = Inode { number: crc32fast::hash(name.as_bytes()).into(), ..Inode::default() };
    Region {
        range: Address(start)..Address(start + 0x1000),
        offset: FileOffset(0),
        inode,
        path: format!("/{name}").into(),
    }
}

pub fn anonymous(start: u64) -> Region {
    Region { inode: Inode::default(), path: "//anon".into(), ..region(start, "") }
}

pub struct Script {
    pub pipeline: Pipeline,
    now: Time,
    incarnations: HashMap<u32, Incarnation>,
    in_proc: HashMap<Pid, Vec<Region>>,
    files: Vec<Weak<HeldFile>>,
    failure: Option<Unnamed>,
    /// What a comparison finds in memory: the code of the file of this name.
    pub in_memory: &'static str,
    /// What a scan finds beside anonymous code.
    pub neighbours: Vec<(Address, Region)>,
    /// So many more workers are killed for good at jobs of this kind.
    pub killed: (usize, fn(&Request) -> bool),
    pub comparisons: usize,
    pub scans: usize,
    pub searches: usize,
    pub namings: usize,
}

impl Script {
    pub fn new() -> Self {
        let settings = Settings {
            events: vec![EventKind::Cpu],
            period: Duration::from_millis(1),
            most_held_files: 100,
            ..Settings::default()
        };
        let now = Time(1_000_000_000);
        let mut pipeline = Pipeline::new(settings, now, 0);
        pipeline.reply(Reply::Surveyed);
        Self {
            pipeline,
            now,
            incarnations: HashMap::new(),
            in_proc: HashMap::new(),
            files: Vec::new(),
            failure: None,
            in_memory: "",
            neighbours: Vec::new(),
            killed: (0, |_| false),
            comparisons: 0,
            scans: 0,
            searches: 0,
            namings: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.now
    }

    fn tick(&mut self) -> Time {
        self.now = self.now + Duration::from_micros(1);
        self.now
    }

    pub fn record(&mut self, record: Record) {
        let time = self.tick();
        self.pipeline.push(Input::Record(time, record));
    }

    pub fn reply(&mut self, reply: Reply) {
        self.pipeline.reply(reply);
    }

    pub fn fork(&mut self, parent: u32, child: u32) {
        let inherited = self.incarnations.get(&parent).copied().unwrap_or_default();
        self.incarnations.insert(child, Incarnation { started: self.now, ..inherited });
        self.record(Record::Fork { parent: Pid(parent), child: Pid(child) });
    }

    pub fn exec_unrecorded(&mut self, pid: u32) {
        self.incarnations.entry(pid).or_default().execs += 1;
    }

    pub fn exec(&mut self, pid: u32, name: &str) {
        self.exec_unrecorded(pid);
        self.record(Record::Exec { pid: Pid(pid) });
        self.map(pid, APP, name);
        for part in [LaunchPart::Arguments, LaunchPart::Environment] {
            self.record(Record::Launch { pid: Pid(pid), part, text: Secret::default() });
        }
    }

    pub fn launch(&mut self, pid: u32, name: &str) {
        self.fork(0, pid);
        self.exec(pid, name);
    }

    pub fn map(&mut self, pid: u32, start: u64, name: &str) {
        self.record(Record::Mmap { pid: Pid(pid), tid: Pid(pid), region: region(start, name) });
    }

    pub fn map_anonymous(&mut self, pid: u32, start: u64) {
        self.record(Record::Mmap { pid: Pid(pid), tid: Pid(pid), region: anonymous(start) });
    }

    pub fn sample(&mut self, pid: u32, address: u64) {
        self.sample_in_kernel(pid, address, &[]);
    }

    /// With `address` 0, the process has no memory left.
    pub fn sample_in_kernel(&mut self, pid: u32, address: u64, kernel_stack: &[u64]) {
        let incarnation = self.incarnations.get(&pid).copied().unwrap_or_default();
        let user = (address != 0).then(|| stack_at(address, 0, 0, &[]));
        let sample = Sample {
            time: self.tick(),
            pid: Pid(pid),
            tid: Pid(pid),
            incarnation,
            user,
            kernel_stack: kernel_stack.into(),
            ..Sample::default()
        };
        self.pipeline.push(Input::Sample(&sample));
    }

    pub fn reading(&mut self, pid: u32, ending: Option<Ending>) -> ProcessReading {
        let incarnation = self.incarnations.get(&pid).copied().unwrap_or_default();
        ProcessReading {
            time: self.tick(),
            pid: Pid(pid),
            incarnation,
            ending,
            ..Default::default()
        }
    }

    /// The first neighbour, or else the first region, is the executable's.
    pub fn proc_shows(&mut self, pid: u32, regions: &[Region]) {
        self.in_proc.insert(Pid(pid), regions.to_vec());
    }

    pub fn fail_next_search(&mut self, reason: Unnamed) {
        self.failure = Some(reason);
    }

    pub fn open_files(&self) -> usize {
        self.files.iter().filter(|file| file.strong_count() > 0).count()
    }

    /// Lets milliseconds go by, with every request answered.
    pub fn pass(&mut self, milliseconds: u64) {
        for _ in 0..milliseconds / 10 {
            self.now = self.now + Duration::from_millis(10);
            self.serve();
        }
    }

    /// Closes a window and looks at the view half a second later, with no request answered.
    pub fn close_and_review(&mut self) -> Vec<(u64, u64)> {
        self.pipeline.close_window(self.now, 0);
        self.now = self.now + Duration::from_millis(500);
        self.pipeline.advance(self.now);
        self.review()
    }

    pub fn close_window(&mut self) {
        self.pipeline.close_window(self.now, 0);
    }

    /// Lets seconds go by with no request answered, and gives the unnamed frames of the window
    /// that an agent would then store.
    pub fn stored_after(&mut self, seconds: u64) -> Option<u64> {
        self.now = self.now + Duration::from_secs(seconds);
        self.pipeline.advance(self.now);
        let finished = self.pipeline.take_finished(Duration::from_secs(3))?;
        Some(finished.counts.unnamed.values().sum())
    }

    /// The number of each window that is shown anew, and its unnamed frames.
    pub fn review(&mut self) -> Vec<(u64, u64)> {
        let changed = self.pipeline.review(10).into_iter();
        changed.map(|(number, shown)| (number, shown.counts.unnamed.values().sum())).collect()
    }

    pub fn serve(&mut self) {
        loop {
            self.pipeline.advance(self.now);
            let requests = self.pipeline.take_requests();
            if requests.is_empty() {
                return;
            }
            for request in requests {
                if let Some(reply) = self.answer(request) {
                    self.reply(reply);
                }
            }
        }
    }

    fn answer(&mut self, request: Request) -> Option<Reply> {
        self.searches += usize::from(matches!(request, Request::Locate(..)));
        self.namings += usize::from(matches!(request, Request::Name(..)));
        let is_killed = self.killed.0 > 0 && self.killed.1(&request);
        self.killed.0 -= usize::from(is_killed);
        let outcome = if is_killed { Err(Unnamed::WorkerKilled) } else { Ok(()) };
        Some(match request {
            Request::NameKernel(addresses) => {
                let range = Address(0)..Address(u64::MAX);
                let module = KernelModule { name: "[module]".into(), range, build_id: "".into() };
                let name = KernelName { name: Ok(vec![Function::called("kernel").into()]), module };
                let names = vec![name; addresses.len()];
                Reply::KernelNamed(addresses, outcome.map(|()| names))
            }
            Request::ReadRuntime(ticket, ..) => {
                let answer = Answer::PerfMap(Default::default());
                Reply::RuntimeRead(ticket, outcome.map(|()| Box::new(answer)))
            }
            Request::CompareText(ticket, query) => {
                self.comparisons += usize::from(query.sampled.is_empty());
                let differs = query.file.info.identity.build_id != self.in_memory;
                let sampled = query.sampled.iter().map(|&(pid, _, page)| (pid, page));
                let patched = sampled.filter(|_| differs).collect();
                let whole = Region { range: query.range, offset: FileOffset(0), ..query.original };
                let same = Vec::from_iter((!differs).then_some(whole));
                Reply::TextCompared(
                    ticket,
                    outcome.map(|()| Comparison { same, differs, is_in_place: false, patched }),
                )
            }
            Request::Scan(pid) => {
                self.scans += 1;
                self.now = self.now + Duration::from_millis(1);
                let time = self.now;
                let scan = |regions: &Vec<Region>| Scan {
                    tid: pid,
                    executable: self
                        .neighbours
                        .first()
                        .map_or(&regions[0], |it| &it.1)
                        .path
                        .clone(),
                    neighbours: self.neighbours.clone(),
                    regions: regions.clone(),
                    time,
                    ..Scan::default()
                };
                Reply::Scanned(pid, self.in_proc.get(&pid).map(scan))
            }
            Request::Locate(ticket, wanted) => Reply::Located(
                ticket,
                self.failure.take().map_or_else(|| Ok(self.file(&wanted.region)), Err),
            ),
            Request::ReadTables(ticket, _) => {
                Reply::Tables(ticket, outcome.map(|()| UnwindTables::default()))
            }
            Request::Trace(ticket, ..) => Reply::Traced(ticket, Err(Unnamed::NotFound)),
            Request::Name(ticket, info, _, addresses) => {
                let name = Ok(vec![Function::called(&info.identity.build_id).into()]);
                Reply::Named(ticket, outcome.map(|()| vec![name; addresses.len()]))
            }
            _ => return None,
        })
    }

    fn file(&mut self, region: &Region) -> Arc<HeldFile> {
        let identity = FileIdentity {
            build_id: text::from_bytes(&region.path[1..]),
            ..FileIdentity::default()
        };
        let segments =
            vec![Segment { offset: FileOffset(0), address: ElfAddress(0), size: 0x1000 }];
        let info = Arc::new(FileInfo { identity, segments, ..FileInfo::default() });
        let file = HeldFile::without_contents(info);
        self.files.push(Arc::downgrade(&file));
        file
    }

    /// Closes the open window, and drops those before it.
    pub fn last_window(&mut self) -> Finished {
        self.close_window();
        self.serve();
        let finished = std::iter::from_fn(|| self.pipeline.take_finished(Duration::MAX));
        finished.last().expect("every request was answered")
    }

    /// Each stack's leaf as `PID EXE: NAME xCOUNT`, sorted. An unnamed leaf shows the reason.
    pub fn finish(mut self) -> Vec<String> {
        self.serve();
        assert!(!self.pipeline.has_waiting_samples());
        self.pipeline.close_window(self.now, 0);
        self.serve();
        let finished =
            self.pipeline.take_finished(Duration::MAX).expect("every request was answered");
        let profile = &finished.profile;
        let mut stacks = BTreeMap::<String, i64>::new();
        for sample in &profile.sample {
            let label = |key| sample.label.iter().find(|label| profile.string(label.key) == key);
            let exe = label("exe").map_or("", |label| profile.string(label.str));
            let name = match profile.location[sample.location_id[0] as usize - 1].line.first() {
                Some(line) => {
                    profile.string(profile.function(line.function_id).unwrap().name).to_owned()
                }
                None => format!("[{}]", finished.counts.unnamed.keys().next().unwrap().0.code()),
            };
            *stacks.entry(format!("{} {exe}: {name}", label("pid").unwrap().num)).or_default() +=
                sample.value[0];
        }
        stacks.into_iter().map(|(stack, count)| format!("{stack} x{count}")).collect()
    }
}
