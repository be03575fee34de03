//! The Firefox Profiler's processed format, with a track for each thread.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use engine::query::{Aggregate, FrameKind, Tracks};
use engine::view::units;
use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use fxprof_processed_profile::{
    CategoryColor, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, ReferenceTimestamp,
    SamplingInterval, Timestamp, WeightType,
};

/// The unit of time when no CPU clock gave one.
const MILLISECOND: i64 = 1_000_000;
const CATEGORIES: [(FrameKind, &str, CategoryColor); 6] = [
    (FrameKind::Native, "Native", CategoryColor::Yellow),
    (FrameKind::Kernel, "Kernel", CategoryColor::Orange),
    (FrameKind::Jit, "Generated", CategoryColor::Purple),
    (FrameKind::Interpreted, "Interpreted", CategoryColor::Blue),
    (FrameKind::Unnamed, "Unnamed", CategoryColor::Gray),
    (FrameKind::Missing, "Missing", CategoryColor::Red),
];

pub fn write_firefox(aggregate: &Aggregate, output: impl Write) -> io::Result<()> {
    let tracks = aggregate.tracks.as_ref().filter(|_| aggregate.base.is_none());
    let tracks = tracks.ok_or(io::Error::other("this format cannot hold a comparison"))?;
    let (measure, frames) = (aggregate.measure(), &aggregate.frames);
    let (is_of_time, interval) =
        (Tracks::is_of_time(&measure), tracks.period.unwrap_or(MILLISECOND));
    let start = aggregate.current.span().map_or(0, |span| span.start);
    let at =
        |time: i64| Timestamp::from_nanos_since_reference(time.saturating_sub(start).max(0) as u64);
    let reference =
        ReferenceTimestamp::from_duration_since_unix_epoch(Duration::from_nanos(start as u64));
    let mut profile =
        Profile::new("nsprof", reference, SamplingInterval::from_nanos(interval as u64));
    profile.set_symbolicated(true);
    let categories =
        CATEGORIES.map(|(kind, name, colour)| (kind, profile.add_category(name, colour)));
    let categories = HashMap::from_iter(categories);
    let described = frames.ids().map(|frame| FrameInfo {
        frame: Frame::Label(profile.intern_string(&units::function(frames, frame))),
        category_pair: categories[&frames.kind(frame)].into(),
        flags: FrameFlags::empty(),
    });
    let described: Vec<_> = described.collect();

    let mut processes = HashMap::default();
    for (who, stretches) in &tracks.threads {
        let process = *processes
            .entry((who.pid, &who.process))
            .or_insert_with(|| profile.add_process(&who.process, who.pid, at(start)));
        let thread = profile.add_thread(process, who.tid, at(start), who.tid == who.pid);
        profile.set_thread_name(thread, &who.name);
        if measure.unit == "bytes" {
            profile.set_thread_samples_weight_type(thread, WeightType::Bytes);
        }
        // A weight is a whole number of intervals. What is left over goes to the stack's next sample.
        let (mut stacks, mut samples) = (HashMap::default(), Vec::new());
        for stretch in stretches {
            let (stack, left) = stacks.entry(stretch.stack).or_insert_with(|| {
                let path =
                    tracks.stacks[stretch.stack].iter().map(|&it| described[it as usize].clone());
                (
                    profile.intern_stack_frames(thread, path),
                    if is_of_time { interval / 2 } else { 0 },
                )
            });
            let (owed, unit) =
                (stretch.value.saturating_add(*left), if is_of_time { interval } else { 1 });
            let mut weight = owed / unit;
            *left = owed % unit;
            // A wait is drawn from its first sample to its last.
            if stretch.is_wait && weight > 1 {
                samples.push((stretch.end.saturating_sub(stretch.value), *stack, 0, 1));
                weight -= 1;
            }
            let on_cpu = if is_of_time && !stretch.is_wait { stretch.value } else { 0 };
            samples.extend((weight > 0).then_some((stretch.end, *stack, on_cpu, weight)));
        }
        samples.sort_by_key(|sample| sample.0);
        for (time, stack, on_cpu, weight) in samples {
            let weight = i32::try_from(weight)
                .map_err(|_| io::Error::other("a value is too large for this format"))?;
            profile.add_sample(
                thread,
                at(time),
                stack,
                CpuDelta::from_nanos(on_cpu as u64),
                weight,
            );
        }
    }
    let mut packer = BufWriter::new(GzEncoder::new(output, Compression::default()));
    serde_json::to_writer(&mut packer, &profile)?;
    packer.into_inner()?.try_finish()
}
