//! Pyroscope's `Push`, a unary Connect call.

use prost::Message;

use super::profile_type::{self, typed_profile};
use super::{Encoded, Label, Protocol, RawSample, Series, gzip, named_labels};

pub const PATH: &str = "/push.v1.PusherService/Push";

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

pub fn encode(part: &[Series]) -> Encoded {
    let series = part.iter().map(|series| RawProfileSeries {
        labels: named_labels(profile_type::name(series.event), series),
        samples: vec![RawSample {
            raw_profile: typed_profile(series, Protocol::Pyroscope).profile.encode_to_vec(),
        }],
    });
    gzip(&PushRequest { series: series.collect() })
}
