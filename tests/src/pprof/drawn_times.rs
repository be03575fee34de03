//! Times at random for a drawn window's samples, so that it is as large as an agent's.

use std::collections::BTreeMap;

use fastrand::Rng;
use prost::Message;

use super::wire::Profile;

const MILLISECOND: i64 = 1_000_000;

/// The part of a profile that other readers pass over.
#[derive(Message)]
struct WithOwn {
    #[prost(message, required, tag = 1000)]
    own: Own,
}

#[derive(Message)]
struct Own {
    #[prost(message, required, tag = 3)]
    times: Times,
}

/// As `docs/profiles.md` has it.
#[derive(Message)]
struct Times {
    #[prost(int64, tag = 1)]
    start: i64,
    #[prost(int64, tag = 2)]
    period: i64,
    #[prost(int64, repeated, tag = 3)]
    threads: Vec<i64>,
    #[prost(int64, repeated, tag = 4)]
    counts: Vec<i64>,
    #[prost(int64, repeated, tag = 5)]
    delays: Vec<i64>,
    #[prost(int64, repeated, tag = 6)]
    repeats: Vec<i64>,
    #[prost(sint64, repeated, tag = 7)]
    samples: Vec<i64>,
    #[prost(int64, repeated, tag = 8)]
    events: Vec<i64>,
    #[prost(int64, repeated, tag = 9)]
    weights: Vec<i64>,
}

/// The bytes to append to the profile's. For each of its samples, `origins` has a thread and a count.
pub fn encoded(profile: &Profile, origins: &[(i64, i64)], random: &mut Rng) -> Vec<u8> {
    let (length, mut threads) =
        (profile.duration_nanos / MILLISECOND, BTreeMap::<_, Vec<_>>::new());
    for (sample, &(thread, count)) in origins.iter().enumerate() {
        let moments = (0..count).map(|_| (random.i64(0..length), sample));
        threads.entry(thread).or_default().extend(moments);
    }
    let (start, period) = (profile.time_nanos / MILLISECOND, profile.period);
    let mut times = Times { start, period, ..Times::default() };
    let (mut last_thread, mut last_sample, mut repeats) = (0, 0, vec![0; origins.len()]);
    for (thread, mut moments) in threads {
        times.threads.push(thread - std::mem::replace(&mut last_thread, thread));
        times.counts.push(moments.len() as i64);
        moments.sort_unstable();
        let (mut last_time, mut seen) = (0, 0);
        for (time, sample) in moments {
            let wait = profile.samples[sample].values[2] / origins[sample].1 / MILLISECOND;
            let is_wait = profile.samples[sample].values[2] > 0;
            times.delays.push(2 * (time - std::mem::replace(&mut last_time, time)));
            times.repeats.push(repeats[sample]);
            if repeats[sample] == 0 {
                seen += 1;
                repeats[sample] = seen;
                times
                    .samples
                    .push(sample as i64 - std::mem::replace(&mut last_sample, sample as i64));
                times.events.push(is_wait.into());
            }
            times.weights.extend(is_wait.then(|| random.i64(wait * 3 / 4..=wait * 5 / 4)));
        }
    }
    WithOwn { own: Own { times } }.encode_to_vec()
}
