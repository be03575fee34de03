//! Finds a process's perf map, and reads what is new in it and in its jitdump.

use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::dump::{DumpClock, DumpHeader};
use super::map::parse_perf_map;
use super::messages::{Cursor, JitChange, JitEnd, JitFiles, JitQuery, JitUpdate, Parsed, Written};
use crate::capture::{self, Candidate, ProcessMemory, ReadMemory, Root, has_ended};
use crate::model::{Address, Handle, NsPid, Pid, Time, Unnamed, limits};
use crate::{kernel, unwind};

/// File times lag the clock by up to a tick.
const CLOCK_TICK: i64 = 10_000_000;
/// Small, so that taking in a piece keeps nobody waiting.
const PIECE_BYTES: u64 = 2 << 20;

pub fn read_jit_files(query: JitQuery) -> JitUpdate {
    let JitQuery { pid, tid, mut born, end, mut files, hold_only, to_trace } = query;
    let ended = match end {
        JitEnd::Perhaps(time) if has_ended(pid) => Some(time),
        JitEnd::At(time) => Some(time),
        _ => None,
    };
    // Once it has ended, its PID may be another's.
    if ended.is_none() && files.map.is_none() {
        born = born.max(capture::start_time(pid).unwrap_or(born));
        look_at_process(tid, &mut files).or_else(|| look_at_process(pid, &mut files));
    }
    let mut update =
        JitUpdate { problem: find_map(&mut files, born, ended).err(), ..JitUpdate::default() };
    let clock_offset = files.clock_offset;
    let mut read = |cursor: &mut Option<Cursor>, is_dump| {
        let cursor = cursor.as_mut().filter(|_| !hold_only)?;
        let piece = Growing::open(cursor, ended)
            .and_then(|file| if is_dump { file.read_dump(clock_offset) } else { file.read_map() });
        let parsed =
            piece.unwrap_or_else(|problem| Parsed { problem: Some(problem), ..Parsed::default() });
        update.has_more |= parsed.used > 0 && cursor.offset < cursor.goal;
        update.problem = parsed.problem.or(update.problem);
        if parsed.used == 0 {
            cursor.goal = cursor.offset;
        }
        Some(parsed.changes)
    };
    let (map, dump) = (
        read(&mut files.map, false).unwrap_or_default(),
        read(&mut files.dump, true).unwrap_or_default(),
    );
    let memory = (ended.is_none() && !to_trace.is_empty()).then(|| ProcessMemory::open(pid, tid));
    let trace = |code: Range<Address>| {
        let length = usize::try_from(code.end.0 - code.start.0).ok()?.min(limits::JIT_TRACED_BYTES);
        unwind::plain_code(&memory.as_ref()?.as_ref().ok()?.bytes(code.start.0, length)?)
    };
    JitUpdate { files, map, dump, traced: to_trace.into_iter().map(trace).collect(), ..update }
}

fn look_at_process(task: Pid, files: &mut JitFiles) -> Option<()> {
    let root = Root::open(&format!("/proc/{task}/root")).ok()?;
    files.ns_pid =
        files.ns_pid.or_else(|| capture::status_numbers(task, "NStgid:").pop().map(NsPid));
    // A runtime may open its map and then give up root, which in a container owns the root folder.
    files.owners.extend(capture::status_numbers(task, "Uid:"));
    files.owners.extend([0, rustix::fs::fstat(&root.directory).ok()?.st_uid]);
    files.owners.sort_unstable();
    files.owners.dedup();
    files.clock_offset = kernel::clock_offset_of(task);
    files.folder = root.folder(b"/tmp").ok().or(files.folder.take());
    Some(())
}

/// Points the cursor at the file that is the process's map now.
fn find_map(files: &mut JitFiles, born: Time, ended: Option<Time>) -> Result<(), Unnamed> {
    let (Some(folder), Some(NsPid(ns_pid))) = (&files.folder, files.ns_pid) else { return Ok(()) };
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let map = match rustix::fs::openat(folder, format!("perf-{ns_pid}.map"), flags, Mode::empty())
        .map(Handle::new)
        .and_then(Candidate::of)
    {
        Err(Errno::NOENT) => return Ok(()),
        Err(Errno::NOEXEC) => return Err(Unnamed::JitRefused),
        map => map?,
    };
    let is_same = |cursor: &Cursor| {
        Candidate::of(cursor.file.clone()).is_ok_and(|held| {
            (held.stamp.device, held.stamp.inode) == (map.stamp.device, map.stamp.inode)
        })
    };
    if files.map.as_ref().is_some_and(is_same)
        || ended.is_some_and(|ended| map.stamp.modified > kernel::wall_clock(ended))
    {
        return Ok(());
    }
    // A second name could be a link to a file that the process itself may not read.
    let status = rustix::fs::fstat(&map.handle)?;
    if !files.owners.contains(&status.st_uid) || status.st_nlink > 1 {
        return Err(Unnamed::JitRefused);
    }
    // A new file is a new snapshot, as one that was written anew is.
    let looked = files.map.as_ref().map_or(Time(0), |old| old.written.by);
    let cursor = files.map.insert(Cursor { looked, ..Cursor::at_start(map.handle) });
    if map.stamp.modified + CLOCK_TICK / 2 < kernel::wall_clock(born) {
        // An earlier holder of the PID wrote it. Some runtimes will append to it all the same.
        Growing::open(cursor, None)?.advance(map.stamp.size)?;
        return Err(Unnamed::JitStale);
    }
    Ok(())
}

fn modified(status: &Metadata) -> i64 {
    status.mtime().saturating_mul(1_000_000_000).saturating_add(status.mtime_nsec())
}

/// For what was not in a file at the time `after`. A process can give its file any time, and the
/// clock can be set, so one that cannot be true is not used.
fn written(after: Time, modified: i64, is_appended: bool) -> Written {
    let (now, tick) = (kernel::now(), kernel::file_time_tick());
    let age = u64::try_from(kernel::wall_clock(now).saturating_sub(modified)).ok();
    let modified = age.map(|age| Time(now.0.saturating_sub(age))).filter(|&it| it + tick >= after);
    Written {
        after,
        by: modified.map_or(now, |modified| now.min(modified + tick)),
        last_after: modified.filter(|_| is_appended).map_or(after, |modified| modified.max(after)),
    }
}

struct Growing<'a> {
    file: File,
    cursor: &'a mut Cursor,
}

impl<'a> Growing<'a> {
    fn open(cursor: &'a mut Cursor, ended: Option<Time>) -> Result<Self, Unnamed> {
        let file =
            File::options().read(true).custom_flags(libc::O_NONBLOCK).open(cursor.file.path())?;
        let (looked, status) = (kernel::now(), file.metadata()?);
        let modified = modified(&status);
        if ended.is_some_and(|ended| modified > kernel::wall_clock(ended)) {
            return Err(Unnamed::JitStale);
        }
        if status.len() > limits::JIT_FILE_BYTES {
            return Err(Unnamed::JitOverLimit);
        }
        let this = Self { file, cursor };
        if this.checksum().ok() != Some(this.cursor.checksum) {
            (this.cursor.offset, this.cursor.checksum, this.cursor.goal) = (0, 0, 0);
            // A snapshot does not follow the code, so the last one held only when it was written.
            this.cursor.looked = this.cursor.looked.min(this.cursor.written.by);
        }
        if this.cursor.offset >= this.cursor.goal {
            let after = std::mem::replace(&mut this.cursor.looked, looked);
            if status.len() > this.cursor.offset {
                this.cursor.written = written(after, modified, this.cursor.offset > 0);
            }
            this.cursor.goal = status.len();
        }
        Ok(this)
    }

    fn read(&self, range: Range<u64>) -> Result<Vec<u8>, Unnamed> {
        let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start).map_err(|_| Unnamed::Changed)?;
        Ok(bytes)
    }

    fn checksum(&self) -> Result<u32, Unnamed> {
        let (end, length) = (self.cursor.offset, self.cursor.offset.min(4096));
        Ok(crc32fast::hash(&[self.read(0..length)?, self.read(end - length..end)?].concat()))
    }

    fn advance(&mut self, bytes: u64) -> Result<(), Unnamed> {
        self.cursor.offset += bytes;
        self.cursor.checksum = self.checksum()?;
        Ok(())
    }

    fn read_piece(&mut self, parse: impl Fn(&[u8]) -> Parsed) -> Result<Parsed, Unnamed> {
        let Cursor { offset, goal, .. } = *self.cursor;
        let mut parsed = parse(&self.read(offset..goal.min(offset + PIECE_BYTES))?);
        if parsed.used == 0 && parsed.problem.is_none() && goal > offset + PIECE_BYTES {
            parsed = parse(&self.read(offset..goal.min(offset + limits::JIT_RECORD_BYTES as u64))?);
        }
        self.advance(parsed.used as u64)?;
        Ok(parsed)
    }

    fn read_map(mut self) -> Result<Parsed, Unnamed> {
        let mut parsed = self.read_piece(parse_perf_map)?;
        let written = self.cursor.written;
        // The file's time is its last line's, unless more is being written.
        let mut has_last_line = self.file.metadata()?.len() == self.cursor.offset;
        for change in parsed.changes.iter_mut().rev() {
            let JitChange::Lines(_, times) = change else { continue };
            let is_last = std::mem::take(&mut has_last_line);
            *times =
                if is_last { written } else { Written { last_after: written.after, ..written } };
        }
        Ok(parsed)
    }

    fn read_dump(mut self, clock_offset: i64) -> Result<Parsed, Unnamed> {
        let mut header = [0; DumpHeader::BYTES];
        if self.file.read_exact_at(&mut header, 0).is_err() {
            return Ok(Parsed::default());
        }
        let header = DumpHeader::parse(&header).ok_or(Unnamed::JitCorrupt)?;
        if self.cursor.offset == 0 {
            self.advance(header.size).map_err(|_| Unnamed::JitCorrupt)?;
        }
        let cycles = std::cell::LazyCell::new(kernel::CycleClock::calibrate);
        self.read_piece(|bytes| {
            header.parse_records(bytes, |stamp| match stamp {
                DumpClock::Cycles(count) => cycles.time_at(count),
                DumpClock::Nanoseconds(time) => {
                    Time(time.saturating_add_signed(clock_offset.saturating_neg()))
                }
            })
        })
    }
}
