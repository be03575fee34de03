//! Parca's `WriteRaw`, a unary gRPC call.

use prost::Message;

use super::profile_type::typed_profile;
use super::{Encoded, Label, Protocol, RawSample, Series, grpc, gzip, named_labels};

pub const PATH: &str = "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw";
/// Parca's page knows this name, and tells the profiles under it apart by their types.
const PROFILE_NAME: &str = "parca_agent";

#[derive(Message)]
struct WriteRawRequest {
    #[prost(message, repeated, tag = "2")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, optional, tag = "1")]
    labels: Option<LabelSet>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
}

/// Each profile is compressed by itself, because Parca takes no compressed gRPC messages.
pub fn encode(part: &[Series]) -> Encoded {
    let mut uncompressed_size = 0;
    let series = part.iter().map(|series| {
        let profile = gzip(&typed_profile(series, Protocol::Parca).profile);
        let labels = LabelSet { labels: named_labels(PROFILE_NAME, series) };
        uncompressed_size += profile.uncompressed_size + labels.encoded_len();
        let samples = vec![RawSample { raw_profile: profile.body }];
        RawProfileSeries { labels: Some(labels), samples }
    });
    let message = WriteRawRequest { series: series.collect() }.encode_to_vec();
    Encoded { body: grpc::frame(&message, false), uncompressed_size }
}
