//! One program in one process.

use std::cell::OnceCell;
use std::rc::Rc;

use bytes::Bytes;
use foldhash::HashMap;

use super::backing::MappedBacking;
use super::backoff::Backoff;
use super::instances::Instances;
use super::labels::Launch;
use super::mappings::{Mapping, Mappings};
use super::moved_text::{MovedText, Moves, Original};
use super::{AddressSpace, Allowance, Backing, Files, Lifetime, ProcessLabels};
use crate::launch;
use crate::model::{
    LaunchPart, Pid, ProgramBounds, Region, Sample, Scan, Time, WantedFile, limits,
};
use crate::runtimes::perf_map::Jit;
use crate::runtimes::{Instance, Runtimes};

/// Files of one scan that are opened at once. The rest wait for a sample to need them.
const OPENED_PER_SCAN: usize = 1024;

/// A program's file. It is filled in when known, which can be after the program's first samples.
pub type Executable = OnceCell<(Bytes, Rc<Backing>)>;

#[derive(Default)]
pub struct Process {
    pub space: AddressSpace,
    pub executable: Rc<Executable>,
    pub process_labels: Rc<ProcessLabels>,
    /// As its title said when that could last be read.
    pub role: Option<&'static str>,
    /// The profiler's own code, between its fork and the exec of the user's command.
    pub is_launcher: bool,
    /// Present once it has mapped memory that generated code could be in.
    pub jit: Rc<OnceCell<Rc<Jit>>>,
    pub runtimes: Runtimes,
    pub allowance: Rc<Allowance>,
    pub lifetime: Rc<Lifetime>,
    pub(super) moves: Moves,
    pub(super) born: Time,
    /// Symbol files from before this time are another program's. A wrapper script may write a
    /// map and then exec, so an exec counts only after a program that generated code itself.
    pub(super) jit_since: Time,
    pub(super) parent: Option<Pid>,
    /// What samples and scans have shown of it, for noticing an exec whose record was lost.
    pub(super) started: Option<Time>,
    pub(super) execs: Option<u64>,
    pub(super) layout: Option<ProgramBounds>,
    pub(super) rescan: Backoff,
    pub(super) leader_exited: bool,
    /// The next file that is mapped is the executable.
    pub(super) in_exec: bool,
    /// Set from an exec until its launch has come: that of the program before.
    pub(super) earlier_launch: Option<Rc<Launch>>,
    last_file: Option<Rc<Mapping>>,
    /// Of all the mappings that were recorded since the space was last read afresh.
    path_bytes: usize,
}

impl Process {
    pub(super) fn unknown(born: Time, gap_end: Time) -> Self {
        Self { space: AddressSpace::unknown(gap_end), born, ..Self::default() }
    }

    pub(super) fn forked(&self, born: Time) -> Self {
        let Self { execs, layout, .. } = *self;
        Self {
            space: self.space.clone(),
            executable: self.executable.clone(),
            moves: self.moves.clone(),
            process_labels: self.process_labels.inherited(self.process_labels.launch.clone()),
            born,
            execs,
            layout,
            ..Self::default()
        }
    }

    pub(super) fn after_exec(&self, born: Time) -> Self {
        let Self { parent, started, .. } = *self;
        Self {
            born,
            parent,
            started,
            execs: self.execs.map(|count| count.wrapping_add(1)),
            in_exec: true,
            jit_since: if self.jit.get().is_some() { born } else { self.jit_since },
            process_labels: self.process_labels.inherited(Rc::default()),
            earlier_launch: Some(self.process_labels.launch.clone()),
            ..Self::default()
        }
    }

    /// If the record of the exec was lost, this is not the program that the text is of.
    /// Returns the path of a script whose folder is still to be found.
    pub(super) fn launched(&mut self, part: LaunchPart, text: &[u8]) -> Option<String> {
        let (launch, earlier) = (&self.process_labels.launch, self.earlier_launch.as_ref()?);
        if part == LaunchPart::Environment {
            self.earlier_launch = None;
            launch.service.get_or_init(|| launch::declared_service(text));
            return None;
        }
        launch.read_command_line(&self.executable.get()?.0, text, earlier)
    }

    /// Whether the sample can be of this program.
    pub(super) fn fits(&self, sample: &Sample) -> bool {
        let layout = sample.user.as_ref().map(|user| user.layout);
        self.started.is_none_or(|started| started == sample.incarnation.started)
            && (sample.in_exec || self.execs.is_none_or(|execs| execs == sample.incarnation.execs))
            && self.layout.zip(layout).is_none_or(|(known, sampled)| known == sampled)
    }

    pub(super) fn learn(&mut self, sample: &Sample) {
        self.started = Some(sample.incarnation.started);
        self.lifetime.began_no_sooner_than(self.born.max(sample.incarnation.started));
        self.role = sample.role.or(self.role);
        if let Some(user) = &sample.user {
            self.execs = Some(sample.incarnation.execs);
            self.layout = Some(user.layout);
        }
    }

    pub(super) fn map(
        &mut self,
        pid: Pid,
        tid: Pid,
        region: Region,
        now: Time,
        files: &mut Files,
        instances: &mut Instances,
    ) {
        self.path_bytes += region.path.len();
        if self.space.recorded.len() >= limits::MAPPINGS || self.path_bytes > limits::PATH_BYTES {
            // Most of them must have been unmapped since.
            (self.space, self.path_bytes) = (AddressSpace::unknown(now), 0);
        }
        // A JIT maps its one file over and over. An ELF file may have changed in between.
        let same_file = self
            .last_file
            .as_ref()
            .filter(|last| (last.region.inode, &last.region.path) == (region.inode, &region.path));
        let is_same_part = same_file.is_some_and(|last| part(&last.region) == part(&region));
        let reused = same_file
            .and_then(|last| last.backing.clone())
            .filter(|backing| (backing.is_being_located() && is_same_part) || backing.is_not_elf());
        let backing = reused.or_else(|| {
            let backing = region.has_file().then(|| Rc::new(MappedBacking::new()))?;
            files.locate(
                &backing,
                || WantedFile {
                    pid,
                    tid,
                    parent: self.parent,
                    region: region.clone(),
                    seen: now,
                    is_new: true,
                },
                now,
            );
            Some(backing)
        });
        let moved = self.moves.mapped(&region, &self.space, now);
        let mapping = Rc::new(Mapping::new(region, now, backing).suspected(moved));
        self.notice_jit(pid, &mapping, instances);
        if !mapping.region.is_anonymous() {
            if std::mem::take(&mut self.in_exec) {
                self.set_executable(&mapping);
            }
            self.last_file = Some(mapping.clone());
        }
        self.space.recorded.insert(mapping);
    }

    /// Gets hold of a runtime's files early: its container may be gone by its first sample.
    fn notice_jit(&self, pid: Pid, mapping: &Mapping, instances: &mut Instances) {
        let region = &mapping.region;
        if (mapping.backing.is_none() && region.path != "[stack]")
            || region.is_memfd()
            || region.is_jit_dump()
        {
            let jit = self.jit.get_or_init(|| {
                let jit = Rc::new(Jit::new(pid, self.jit_since));
                instances.add(pid, jit.clone());
                jit
            });
            if let Some(backing) = mapping.backing.clone().filter(|_| region.is_jit_dump()) {
                jit.set_dump(backing);
            }
        }
    }

    pub(super) fn instances(&self) -> impl Iterator<Item = &dyn Instance> {
        let readers =
            self.runtimes.iter().filter_map(|it| Some(it.reader.as_deref()? as &dyn Instance));
        self.jit.get().map(|jit| &**jit as &dyn Instance).into_iter().chain(readers)
    }

    fn set_executable(&self, mapping: &Mapping) {
        if let Some(backing) = &mapping.backing {
            let path = mapping.region.path.slice_ref(mapping.region.path_before_deletion());
            self.executable.get_or_init(|| (path, Rc::clone(backing)));
        }
    }

    /// Takes in a scan, unless it may be of another program or from before records were lost.
    pub(super) fn scanned(
        &mut self,
        pid: Pid,
        scan: Scan,
        files: &mut Files,
        instances: &mut Instances,
    ) {
        let Some(baseline) = self.space.unscanned() else { return };
        if scan.time < self.born.max(baseline.gap_end)
            || self.layout.is_some_and(|layout| layout != scan.layout)
        {
            return;
        }
        self.layout = Some(scan.layout);
        self.process_labels.launch.set_program(scan.program);
        self.process_labels.launch.service.get_or_init(|| scan.service);
        self.leader_exited |= scan.tid != pid;
        let before_gap = baseline.before_gap.take();
        let (mut mappings, mut backings) = (Mappings::default(), HashMap::default());
        let mut originals = Original::by_copy(scan.neighbours);
        // If all of the executable's code has been moved, this is the only trace of its file.
        if let Some(Original { region, backing }) =
            originals.values().flatten().find(|original| original.region.path == scan.executable)
        {
            let (tid, seen) = (scan.tid, scan.time);
            let wanted = || WantedFile::older(pid, tid, region, seen);
            files.locate(backing, wanted, seen);
            self.set_executable(&Mapping::new(region.clone(), seen, Some(backing.clone())));
        }
        for region in scan.regions {
            let originals = originals.remove(&region.range.start).unwrap_or_default();
            let moved = || MovedText::of(originals.clone());
            let is_executable = region.path == scan.executable;
            let mapping = if let Some(old) =
                before_gap.find(region.range.start).filter(|old| is_same(old, &region))
            {
                let confirmed = Region {
                    range: region.range.start..region.range.end.min(old.region.range.end),
                    ..region.clone()
                };
                let whole = Mapping::new(region, baseline.gap_end, old.backing.clone());
                mappings.insert(Rc::new(whole.suspected(moved())));
                Mapping::new(confirmed, old.since, old.backing.clone())
            } else {
                let opened = backings.len();
                let backing = region.has_file().then(|| {
                    let backing = backings
                        .entry((region.inode, region.path.clone(), part(&region)))
                        .or_insert_with(|| Rc::new(MappedBacking::new()));
                    if opened < OPENED_PER_SCAN
                        && files.has_room()
                        && self.space.recorded.find(region.range.start).is_none()
                    {
                        let wanted = || WantedFile::older(pid, scan.tid, &region, scan.time);
                        files.locate(backing, wanted, scan.time);
                    }
                    backing.clone()
                });
                // The layout shows that the program is the same; a library could have been swapped.
                let fixed = is_executable || region.is_vdso();
                Mapping::new(region, if fixed { Time(0) } else { baseline.gap_end }, backing)
            };
            self.notice_jit(pid, &mapping, instances);
            if is_executable {
                self.set_executable(&mapping);
            }
            mappings.insert(Rc::new(mapping.suspected(moved())));
        }
        // The scan is later than the samples that wait for it, and shows what was mapped since.
        for newer in self.space.recorded.iter() {
            mappings.remove(&newer.region.range);
        }
        baseline.scanned.get_or_init(|| mappings);
    }
}

/// A zip archive has a library at each offset that is mapped. A JIT's memfd is all one.
fn part(region: &Region) -> Option<u64> {
    (!region.is_memfd()).then_some(region.offset.0)
}

/// `/proc` shows no generation, and gives the vDSO and anonymous memory the same null inode.
fn is_same(old: &Mapping, new: &Region) -> bool {
    let module = old.backing.as_ref().and_then(|backing| backing.module().ok());
    let old = &old.region;
    let numbers = |region: &Region| {
        (region.inode.major, region.inode.minor, region.inode.number, region.is_vdso())
    };
    (numbers(old) == numbers(new) || module.is_some_and(|module| module.info.is_listed_as(new)))
        && (new.is_anonymous() || old.file_offset(new.range.start) == new.offset)
}
