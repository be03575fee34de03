//! Decodes the BPF program's samples, and keeps the stacks that their ids stand for.

use std::rc::Rc;

use super::abi::{
    self, LaunchHeader, Notice, RuntimePart, STACK_SLOTS, SampleHeader, Snapshot, StackRef, flag,
    launch_part, wait_stage, wait_state, walk_end,
};
use super::events::BY_NUMBER;
use crate::launch;
use crate::model::{
    Address, Death, Description, EventKind, GoLabelBytes, Goroutine, Incarnation, Interpreted,
    LaunchPart, Layout, NsPid, Pid, Record, Sample, SavedRegisters, Secret, StackBytes, Time,
    UserStack, Wait, WaitStage, WaitState, WalkEnd, text,
};

pub struct SampleDecoder {
    /// Mirrors the program's table, by id.
    stacks: Vec<Rc<[u64]>>,
    empty: Rc<[u64]>,
}

impl SampleDecoder {
    pub fn new(records: u32) -> Self {
        let empty: Rc<[u64]> = Rc::default();
        Self { stacks: vec![empty.clone(); records as usize * STACK_SLOTS], empty }
    }

    pub fn decode<'a>(&mut self, mut bytes: &'a [u8]) -> Option<Sample<'a>> {
        let header: &SampleHeader =
            bytemuck::try_from_bytes(bytes.split_off(..size_of::<SampleHeader>())?).ok()?;
        let kernel_stack = self.stack(header.kernel_stack, &mut bytes)?;
        let chain = self.stack(header.user_stack, &mut bytes)?;
        let memory =
            [copied(header.snapshots[0], &mut bytes)?, copied(header.snapshots[1], &mut bytes)?];
        let go_labels = bytes.split_off(..header.go_label_bytes as usize)?;
        let title = text::until_nul(&header.title);
        let cgroups = bytes.split_off(..header.cgroup_bytes as usize)?;
        let environment = Some(copied(header.environment, &mut bytes)?)
            .filter(|_| header.flags & flag::READABLE != 0);
        let RuntimePart { base, bytes: length, runtime, end } = header.runtime;
        let end = match end {
            walk_end::ROOT => WalkEnd::Root,
            walk_end::TOO_LONG => WalkEnd::TooLong,
            _ => WalkEnd::Broken,
        };
        let bytes = bytes.get(..length as usize)?.into();
        let interpreted =
            (base != 0).then_some(Interpreted { runtime, base: Address(base), bytes, end });
        let [stack_low, stack_high, saved_stack_pointer, saved_address, address, saved_link] =
            header.goroutine.map(Address);
        let event = *BY_NUMBER.get(header.event as usize)?;
        Some(Sample {
            event,
            wait: (event == EventKind::Wait).then(|| wait(header.wait)),
            weight: header.weight,
            time: Time(header.time),
            pid: Pid(header.pid),
            ns_pid: NsPid(header.ns_pid),
            tid: Pid(header.tid),
            incarnation: Incarnation { started: Time(header.start_time), execs: header.exec_id },
            in_exec: header.flags & flag::IN_EXEC != 0,
            comm: header.comm,
            thread: header.thread,
            is_kernel_thread: header.flags & flag::KERNEL_THREAD != 0,
            role: (!title.is_empty()).then(|| launch::role(title)),
            go_labels: (header.go_labels != 0)
                .then(|| GoLabelBytes { count: header.go_labels, bytes: go_labels.into() }),
            cgroup_set: header.cgroup_set,
            description: (!cgroups.is_empty())
                .then(|| Description { cgroups: cgroups.into(), environment }),
            kernel_stack,
            user: (header.flags & flag::USER_REGISTERS != 0).then_some(UserStack {
                layout: Layout {
                    start_stack: Address(header.start_stack),
                    end_code: Address(header.end_code),
                },
                registers: SavedRegisters(header.registers),
                memory,
                chain,
                interpreted,
                is_on_thread_stack: header.flags & flag::THREAD_STACK != 0,
                goroutine: (stack_high.0 != 0).then_some(Goroutine {
                    stack_low,
                    stack_high,
                    saved_stack_pointer,
                    saved_address,
                    saved_link,
                    address,
                }),
                was_crowded_out: header.flags & flag::CROWDED != 0,
            }),
        })
    }

    fn stack(&mut self, stack: StackRef, bytes: &mut &[u8]) -> Option<Rc<[u64]>> {
        let slot = self.stacks.get_mut(stack.id as usize);
        if stack.sent_frames == 0 {
            return Some(slot.unwrap_or(&mut self.empty).clone());
        }
        let frames: &[u64] =
            bytemuck::try_cast_slice(bytes.split_off(..stack.sent_frames as usize * 8)?).ok()?;
        let frames = Rc::<[u64]>::from(frames);
        if let Some(slot) = slot {
            *slot = frames.clone();
        }
        Some(frames)
    }
}

/// `None` for a sample.
pub fn notice(bytes: &[u8]) -> Option<Record> {
    let &Notice { kind, id, value, comm } = bytemuck::try_from_bytes(bytes).ok()?;
    Some(match kind {
        abi::notice::WAIT_BALANCE => Record::WaitBalance { tid: Pid(id), nanoseconds: value },
        abi::notice::MISSING_TICKS => Record::MissingTicks { tid: Pid(id), ticks: value as u64 },
        abi::notice::STOLEN => Record::Stolen { tid: Pid(id), nanoseconds: value as u64 },
        abi::notice::NOT_GROWTH => Record::NotGrowth { tid: Pid(id), time: Time(value as u64) },
        abi::notice::MODULE_LOADED => Record::ModuleLoaded { name: bytemuck::cast(comm) },
        _ => Record::Killed(Death {
            pid: Pid(id),
            comm: bytemuck::cast(comm),
            signal: value as i32,
            is_for_memory: kind == abi::notice::KILLED_FOR_MEMORY,
        }),
    })
}

/// `None` for a sample.
pub fn launch(mut bytes: &[u8]) -> Option<(Time, Record)> {
    let &LaunchHeader { part, time, pid, bytes: length } =
        bytemuck::try_from_bytes(bytes.split_off(..size_of::<LaunchHeader>())?).ok()?;
    let part = match part {
        launch_part::ARGUMENTS => LaunchPart::Arguments,
        launch_part::ENVIRONMENT => LaunchPart::Environment,
        _ => return None,
    };
    let text = Secret(bytes.get(..length as usize)?.into());
    Some((Time(time), Record::Launch { pid: Pid(pid), part, text }))
}

fn wait(abi::Wait { since, runnable, state, stage, creators_stack }: abi::Wait) -> Wait {
    let state = match state {
        wait_state::RUNNABLE => WaitState::Runnable,
        wait_state::UNINTERRUPTIBLE => WaitState::Uninterruptible,
        _ => WaitState::Sleeping,
    };
    let stage = match stage {
        wait_stage::SHORT => WaitStage::Short,
        wait_stage::PARKED => WaitStage::Parked,
        wait_stage::WOKEN => WaitStage::Woken,
        _ => WaitStage::Whole,
    };
    let creators_stack = (creators_stack != 0).then_some(Address(creators_stack));
    Wait { since: Time(since), runnable, state, stage, creators_stack }
}

fn copied<'a>(snapshot: Snapshot, bytes: &mut &'a [u8]) -> Option<StackBytes<'a>> {
    let bytes = bytes.split_off(..snapshot.bytes as usize)?.into();
    Some(StackBytes { start: Address(snapshot.start), bytes, holes: snapshot.holes })
}
