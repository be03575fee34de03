//! The samples' times, as OTLP's receivers can take them.
//!
//! Each time is a sample of its own. Pyroscope refuses a sample with several values, and Parca reads a
//! value for each timestamp.

use std::collections::BTreeSet;

use prost::Message;

use super::Series;
use crate::export::selection::SeriesProfile;
use crate::model::EventKind;
use crate::profile::{Profile, proto};

/// About what a mapping takes in pprof.
const BYTES_OF_A_MAPPING: usize = 48;
/// A request cannot be cut within one stack. Past this many bytes, its neighbouring times are joined.
const MOST_BYTES_OF_A_STACK: usize = 256 << 10;

#[derive(Clone, Copy)]
pub struct Observation {
    /// Nanoseconds since 1970. Absent for a window without its samples' times.
    pub time: Option<i64>,
    pub value: i64,
}

/// Pyroscope charges its limits for the pprof that it makes of a profile, in which each sample has
/// a copy of its stack and of each of its mappings.
pub fn size_in_pyroscope(profile: &Profile, sample: &proto::Sample) -> usize {
    let locations = sample.location_id.iter().map(|id| &profile.location[*id as usize - 1]);
    let mappings: BTreeSet<_> = locations.map(|location| location.mapping_id).collect();
    sample.encoded_len() + mappings.len() * BYTES_OF_A_MAPPING
}

/// For each of the profile's samples. They add up to its first value, and what has no time of its own,
/// as lost samples have not, is at the profile's start.
pub fn observations(
    series: &Series,
    SeriesProfile { profile, positions }: &SeriesProfile,
) -> Vec<Vec<Observation>> {
    let (mut timed, mut start) = (vec![Vec::new(); profile.sample.len()], None);
    let whole = profile.time_nanos..series.window.span().end;
    for (sample, &position) in series.samples.iter().zip(positions) {
        let Some(moments) = series.moments_of(sample) else { continue };
        start = Some(whole.start);
        timed[position].extend(moments.map(|moment| Observation {
            time: Some(moment.time.min(whole.end - 1).max(whole.start)),
            value: if moment.event == EventKind::Cpu { 1 } else { moment.weight as i64 },
        }));
    }
    let sum = |of: &[Observation]| of.iter().map(|it| it.value).fold(0, i64::saturating_add);
    let complete = |(sample, mut timed): (&proto::Sample, Vec<Observation>)| {
        match sample.value[0].saturating_sub(sum(&timed)) {
            0 if !timed.is_empty() => {}
            rest @ 1.. => timed.push(Observation { time: start, value: rest }),
            _ => timed = vec![Observation { time: start, value: sample.value[0] }],
        }
        timed.sort_by_key(|it| it.time);
        let most = (MOST_BYTES_OF_A_STACK / size_in_pyroscope(profile, sample).max(1)).max(1);
        let joined = timed.chunks(timed.len().div_ceil(most));
        joined.map(|near| Observation { value: sum(near), ..near[0] }).collect()
    };
    profile.sample.iter().zip(timed).map(complete).collect()
}
