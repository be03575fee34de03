//! Stands in for the kernel and the workers, and takes one stopped thread through the pipeline.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::abi::{self, SampleHeader};
use crate::capture::ReadMemory;
use crate::kernel::{self, ParkedThread};
use crate::model::*;
use crate::pipeline::{Finished, Pipeline, Settings};
use crate::process::{Reply, Request};
use crate::runtimes::{self, Answer, Query};

#[derive(Serialize, Deserialize)]
pub struct Thread {
    pub is_arm64: bool,
    pub pid: Pid,
    pub tid: Pid,
    /// The words of an [`abi::Thread`].
    pub state: Vec<u64>,
    /// Its process's code, the executable's first. A file's path is only its name.
    pub regions: Vec<Region>,
}

/// What a worker would read of the process's files, by their names.
pub trait Files {
    fn info(&mut self, file: &str) -> Option<Arc<FileInfo>>;
    fn tables(&mut self, file: &str) -> UnwindTables;
    fn traces(&mut self, file: &str, queries: Vec<TraceQuery>) -> Vec<Trace>;
    fn names(&mut self, file: &str, addresses: &[ElfAddress]) -> Vec<Name>;
}

struct Player<'a> {
    pipeline: Pipeline,
    now: Time,
    memory: &'a dyn ReadMemory,
    files: &'a mut dyn Files,
    attachments: BTreeMap<Address, abi::Attachment>,
}

/// The thread's stack, under the story's name.
pub fn play(
    story: &str,
    thread: &Thread,
    memory: &dyn ReadMemory,
    files: &mut dyn Files,
) -> String {
    let settings = Settings {
        events: vec![EventKind::Cpu],
        period: Duration::from_millis(1),
        most_held_files: 1000,
        ..Settings::default()
    };
    // Readings go by the real clock, and have to come after the sample.
    let (start, pid) = (Time(kernel::now().0 / 2), thread.pid);
    let mut pipeline = Pipeline::new(settings, start, 0);
    pipeline.reply(Reply::Surveyed);
    let mapped = thread.regions.iter().map(|it| Record::Mmap { pid, tid: pid, region: it.clone() });
    let launched = [LaunchPart::Arguments, LaunchPart::Environment];
    let launched = launched.map(|part| Record::Launch { pid, part, text: Secret::default() });
    let born = [Record::Fork { parent: Pid(0), child: pid }, Record::Exec { pid }];
    for record in born.into_iter().chain(mapped).chain(launched) {
        pipeline.push(Input::Record(start, record));
    }
    let mut player = Player { pipeline, now: start, memory, files, attachments: BTreeMap::new() };
    player.serve_until(|_| Some(()));
    player.sample(thread);
    player.serve_until(|pipeline| (!pipeline.has_waiting_samples()).then_some(()));
    player.pipeline.close_window(player.now, 0);
    let finished = player.serve_until(|pipeline| pipeline.take_finished(Duration::MAX));
    format!("# {story}\n{}\n", describe(&finished))
}

impl Player<'_> {
    fn sample(&mut self, &Thread { is_arm64, pid, tid, ref state, .. }: &Thread) {
        let architecture = if is_arm64 { Architecture::Aarch64 } else { Architecture::X86_64 };
        let (pid, tid, time) = (pid.0, tid.0, self.now.0);
        let header = SampleHeader { pid, ns_pid: pid, tid, time, weight: 1, ..Zeroable::zeroed() };
        let state = bytemuck::pod_read_unaligned(bytemuck::cast_slice(state));
        let mut thread = ParkedThread::new(header, state, [0; 2]);
        let attachments = Vec::from_iter(self.attachments.values().copied());
        let read = |address, into: &mut [u8]| self.memory.read(address, into);
        thread.complete(architecture, bytemuck::cast_slice(&attachments), &read).unwrap();
        let mut sample = thread.with_sample(|it| it.to_owned()).unwrap();
        sample.user.as_mut().unwrap().architecture = architecture;
        self.pipeline.push(Input::Sample(&sample));
    }

    fn serve_until<T>(&mut self, done: impl Fn(&mut Pipeline) -> Option<T>) -> T {
        for _ in 0..1000 {
            self.now = self.now + Duration::from_millis(10);
            self.pipeline.advance(self.now);
            let requests = self.pipeline.take_requests();
            if let Some(result) = requests.is_empty().then(|| done(&mut self.pipeline)).flatten() {
                return result;
            }
            let replies: Vec<_> = requests.into_iter().filter_map(|it| self.answer(it)).collect();
            replies.into_iter().for_each(|reply| self.pipeline.reply(reply));
        }
        panic!("the pipeline never stops asking");
    }

    fn answer(&mut self, request: Request) -> Option<Reply> {
        let name = |info: &FileInfo| info.identity.build_id.clone();
        Some(match request {
            Request::Attach(_, attachment) => {
                self.attachments.insert(attachment.base, kernel::attachment_entry(&attachment));
                return None;
            }
            Request::Locate(ticket, wanted) => {
                let info = self.files.info(&text::from_bytes(wanted.region.file_name()));
                Reply::Located(ticket, info.map(HeldFile::without_contents).ok_or(Unnamed::NotElf))
            }
            Request::ReadTables(ticket, file) => {
                Reply::Tables(ticket, Ok(self.files.tables(&name(&file.info))))
            }
            Request::Trace(ticket, file, queries) => {
                Reply::Traced(ticket, Ok(self.files.traces(&name(&file.info), queries)))
            }
            Request::Name(ticket, info, _, addresses) => {
                Reply::Named(ticket, Ok(self.files.names(&name(&info), &addresses)))
            }
            Request::ReadRuntime(ticket, _, query) => {
                let answer = match *query {
                    Query::PerfMap(_) => Ok(Answer::PerfMap(Default::default())),
                    Query::Memory(query) => {
                        query.answer_from(self.memory).map(|it| Answer::Memory(None, it))
                    }
                };
                Reply::RuntimeRead(ticket, answer.map(Box::new))
            }
            Request::CompareText(ticket, _) => Reply::TextCompared(ticket, Err(Unnamed::NotFound)),
            Request::Scan(pid) => Reply::Scanned(pid, None),
            _ => return None,
        })
    }
}

/// A line for each frame from the root on, or for each run of equal ones. Then what is missing.
fn describe(Finished { profile, counts, .. }: &Finished) -> String {
    let mut frames = Vec::new();
    for &id in profile.sample.iter().flat_map(|it| it.location_id.iter().rev()) {
        let location = &profile.location[id as usize - 1];
        let mapping = profile.mapping.iter().find(|it| it.id == location.mapping_id);
        let mapping = mapping.map_or("", |it| profile.string(it.filename)).trim_start_matches('/');
        frames.extend(location.line.is_empty().then(|| format!("{mapping} ?")));
        frames.extend(location.line.iter().rev().map(|line| {
            let function = profile.function(line.function_id).unwrap();
            let (name, file) = (profile.string(function.name), profile.string(function.filename));
            match runtimes::libraries().has_mapping(mapping) {
                true => {
                    format!("{mapping} {name} at {file}:{} from {}", line.line, function.start_line)
                }
                false => format!("{mapping} {name}"),
            }
        }));
    }
    let mut text = String::new();
    for run in frames.chunk_by(PartialEq::eq) {
        let times = if run.len() > 1 { format!(" x{}", run.len()) } else { String::new() };
        writeln!(text, "{}{times}", run[0]).unwrap();
    }
    for (reason, title) in counts.uninterpreted.keys() {
        writeln!(text, "lacks frames of {title}: {}", reason.describe().0).unwrap();
    }
    text
}
