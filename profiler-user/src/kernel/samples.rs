//! Decodes the BPF program's samples, and keeps the stacks that their ids stand for.

use std::rc::Rc;

use bytemuck::Pod;

use super::events::BY_NUMBER;
use super::events::wait::calls;
use crate::abi::{
    self, LaunchHeader, Notice, STACK_SLOTS, SampleHeader, Section, Snapshot, flag, launch_part,
    tag, wait_stage, wait_state, walk_end,
};
use crate::launch;
use crate::model::{
    Address, Description, GoLabelBytes, Goroutine, Incarnation, LaunchPart, NsPid, Pid,
    ProgramBounds, Record, Sample, SavedRegisters, Secret, StackBytes, Time, UserStack, Wait,
    WaitStage, WaitState, WalkEnd, Walked, text,
};

pub struct SampleDecoder {
    /// Mirrors the program's table, by id.
    stacks: Vec<Rc<[u64]>>,
}

impl SampleDecoder {
    pub fn new(records: u32) -> Self {
        Self { stacks: vec![Rc::default(); records as usize * STACK_SLOTS] }
    }

    /// `bytes` begin at a whole word.
    pub fn decode<'a>(&mut self, mut bytes: &'a [u8]) -> Option<Sample<'a>> {
        let header: &SampleHeader = take(&mut bytes)?;
        let has = |flag| header.flags & flag != 0;
        let mut sample = Sample {
            event: *BY_NUMBER.get(header.event as usize)?,
            weight: header.weight,
            time: Time(header.time),
            pid: Pid(header.pid),
            ns_pid: NsPid(header.ns_pid),
            tid: Pid(header.tid),
            incarnation: Incarnation { started: Time(header.start_time), execs: header.exec_id },
            in_exec: has(flag::IN_EXEC),
            comm: header.comm,
            thread: header.thread,
            is_outsider: has(flag::OUTSIDER),
            is_kernel_thread: has(flag::KERNEL_THREAD),
            cgroup_set: header.cgroup_set,
            ..Sample::default()
        };
        let mut user = UserStack {
            is_on_thread_stack: has(flag::THREAD_STACK),
            was_crowded_out: has(flag::CROWDED),
            ..UserStack::default()
        };
        let (mut cgroups, mut environment) = (&[][..], None);
        while !bytes.is_empty() {
            let &Section { tag, bytes: length } = take(&mut bytes)?;
            let padded = bytes.split_off(..(length as usize).next_multiple_of(8))?;
            let mut contents = &padded[..length as usize];
            match tag {
                tag::THREAD => {
                    let thread: &abi::Thread = take(&mut contents)?;
                    let [start_stack, end_code] =
                        [thread.start_stack, thread.end_code].map(Address);
                    user.layout = ProgramBounds { start_stack, end_code };
                    user.registers = SavedRegisters(thread.registers);
                }
                tag::WAIT => sample.wait = Some(wait(*take(&mut contents)?, sample.time)),
                tag::CALL => sample.call = Some(calls::decode(take(&mut contents)?)),
                tag::WAKING => {
                    let &abi::Waking { since, tid } = take(&mut contents)?;
                    sample.waking = Some((Pid(tid as u32), Time(since)));
                }
                tag::SCHEDULED => sample.scheduled = Some(*take(&mut contents)?),
                tag::KERNEL_STACK => sample.kernel_stack = self.stack(contents)?,
                tag::FRAME_POINTERS => user.chain = self.stack(contents)?,
                tag::STACK => user.memory[0] = copied(contents)?,
                tag::EARLIER_STACK => user.memory[1] = copied(contents)?,
                tag::TITLE => {
                    let title = text::until_nul(contents);
                    sample.role = (!title.is_empty()).then(|| launch::role(title));
                    sample.is_in_transaction = launch::is_in_transaction(title);
                }
                tag::GOROUTINE => user.goroutine = Some(goroutine(take(&mut contents)?)),
                tag::GO_LABELS => {
                    let count = *take::<u64>(&mut contents)? as u32;
                    sample.go_labels =
                        (count != 0).then(|| GoLabelBytes { count, bytes: contents.into() });
                }
                tag::CGROUPS => cgroups = contents,
                tag::ENVIRONMENT => environment = Some(copied(contents)?),
                tag::RUNTIME => user.walked.push(walked(contents)?),
                _ => return None,
            }
        }
        // An empty environment has no section.
        let environment = has(flag::READABLE).then(|| environment.unwrap_or_default());
        sample.description =
            (!cgroups.is_empty()).then(|| Description { cgroups: cgroups.into(), environment });
        sample.user = has(flag::USER_REGISTERS).then_some(user);
        Some(sample)
    }

    fn stack(&mut self, contents: &[u8]) -> Option<Rc<[u64]>> {
        let (&id, frames) = bytemuck::try_cast_slice::<_, u64>(contents).ok()?.split_first()?;
        let Some(slot) = self.stacks.get_mut(id as usize) else { return Some(frames.into()) };
        if !frames.is_empty() {
            *slot = frames.into();
        }
        Some(slot.clone())
    }
}

fn take<'a, T: Pod>(bytes: &mut &'a [u8]) -> Option<&'a T> {
    bytemuck::try_from_bytes(bytes.split_off(..size_of::<T>())?).ok()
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
        _ => return None,
    })
}

/// `None` for a sample.
pub fn launch(mut bytes: &[u8]) -> Option<(Time, Record)> {
    let &LaunchHeader { part, time, pid, bytes: length } = take(&mut bytes)?;
    let part = match part {
        launch_part::ARGUMENTS => LaunchPart::Arguments,
        launch_part::ENVIRONMENT => LaunchPart::Environment,
        _ => return None,
    };
    let text = Secret(bytes.get(..length as usize)?.into());
    Some((Time(time), Record::Launch { pid: Pid(pid), part, text }))
}

fn wait(wait: abi::Wait, until: Time) -> Wait {
    let abi::Wait { since, mut runnable, mut weights, throttled, earlier, creators_stack, .. } =
        wait;
    let length = until.0.saturating_sub(since);
    if wait.state != wait_state::RUNNABLE && runnable >= length {
        runnable = wait.queued.min(length);
        let queued =
            (u128::from(weights[1]) * u128::from(runnable) / u128::from(length.max(1))) as u64;
        weights = [weights[1] - queued, queued];
    }
    let state = match wait.state {
        wait_state::RUNNABLE => WaitState::Runnable,
        wait_state::UNINTERRUPTIBLE => WaitState::Uninterruptible,
        _ => WaitState::Sleeping,
    };
    let stage = match wait.stage {
        wait_stage::WHOLE => WaitStage::Whole,
        wait_stage::PARKED => WaitStage::Parked,
        stage => WaitStage::Short { weights, is_coarse: stage == wait_stage::COARSE },
    };
    let creators_stack = (creators_stack != 0).then_some(Address(creators_stack));
    let is_throttled = throttled > runnable / 2;
    Wait { since: Time(since), runnable, is_throttled, earlier, state, stage, creators_stack }
}

fn copied(mut contents: &[u8]) -> Option<StackBytes<'_>> {
    let &Snapshot { start, holes } = take(&mut contents)?;
    Some(StackBytes { start: Address(start), bytes: contents.into(), holes })
}

fn goroutine(&abi::Goroutine { address, stack, saved }: &abi::Goroutine) -> Goroutine {
    let ([stack_low, stack_high], address) = (stack.map(Address), Address(address));
    let [saved_stack_pointer, saved_address, saved_link] = saved.map(Address);
    Goroutine { address, stack_low, stack_high, saved_stack_pointer, saved_address, saved_link }
}

fn walked(mut contents: &[u8]) -> Option<Walked<'_>> {
    let &abi::Walked { base, runtime, end } = take(&mut contents)?;
    let end = match end.into() {
        walk_end::ROOT => WalkEnd::Root,
        walk_end::TOO_LONG => WalkEnd::TooLong,
        _ => WalkEnd::Broken,
    };
    Some(Walked { runtime: runtime as u16, base: Address(base), bytes: contents.into(), end })
}
