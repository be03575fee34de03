//! What each kind of server expects; a file for each.

pub mod grpc;
mod otlp;
pub mod otlp_messages;
mod otlp_times;
mod parca;
mod profile_type;
mod pyroscope;

use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
pub use otlp::{OTLP_VERSION, is_numeric};
use prost::Message;
use reqwest::Url;
use serde::Deserialize;

use super::selection::Series;
use super::unnamed::UnnamedFrames;

/// Pyroscope's limit for a profile, whichever protocol brings it.
const MOST_SAMPLES: usize = 16_000;
/// For a request, uncompressed. Pyroscope's burst is 2 MiB, and gRPC's usual limit 4 MiB.
const MOST_BYTES: usize = 1 << 20;
/// The most that an answer may unpack to.
const LONGEST_ANSWER: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Protocol {
    #[default]
    Pyroscope,
    Otlp,
    OtlpGrpc,
    Parca,
}

struct Encoded {
    body: Vec<u8>,
    /// What a server counts against its limits.
    uncompressed_size: usize,
}

impl Protocol {
    /// `url` is the server's, with any prefix that a gateway adds, or already the call's own.
    pub(super) fn endpoint(self, mut url: Url) -> Url {
        let call = match self {
            Self::Pyroscope => pyroscope::PATH,
            Self::Otlp => otlp::PATH,
            Self::OtlpGrpc => otlp::GRPC_PATH,
            Self::Parca => parca::PATH,
        };
        let prefix = url.path().trim_end_matches('/').trim_end_matches(call);
        url.set_path(&format!("{prefix}{call}"));
        url
    }

    pub(super) fn headers(self) -> &'static [(&'static str, &'static str)] {
        const GZIP: (&str, &str) = ("content-encoding", "gzip");
        const GRPC: (&str, &str) = ("content-type", "application/grpc");
        const TRAILERS: (&str, &str) = ("te", "trailers");
        match self {
            Self::Pyroscope => &[("content-type", "application/proto"), GZIP],
            Self::Otlp => &[("content-type", "application/x-protobuf"), GZIP],
            Self::OtlpGrpc => &[GRPC, TRAILERS, ("grpc-encoding", "gzip")],
            Self::Parca => &[GRPC, TRAILERS],
        }
    }

    pub(super) fn is_grpc(self) -> bool {
        matches!(self, Self::OtlpGrpc | Self::Parca)
    }

    /// OTLP's two ports are easily mixed up, and the error from the wrong one explains nothing.
    pub(super) fn advice_on_port(self, url: &Url) -> &'static str {
        match (self, url.port()) {
            (Self::Otlp, Some(4317)) => "; port 4317 is usually gRPC's, which is `otlp-grpc`",
            (Self::OtlpGrpc, Some(4318)) => "; port 4318 is usually HTTP's, which is `otlp`",
            _ => "",
        }
    }

    pub(super) fn usual_unnamed(self) -> UnnamedFrames {
        if self == Self::Parca { UnnamedFrames::Address } else { UnnamedFrames::Module }
    }

    pub(super) fn label_name(self, key: &str) -> String {
        match self {
            Self::Otlp | Self::OtlpGrpc => otlp::attribute_name(key).to_owned(),
            Self::Pyroscope | Self::Parca => key.replace(['.', '-'], "_"),
        }
    }

    /// Whether a request that fails has left nothing on the server. Pyroscope may be behind OTLP.
    pub(super) fn takes_all_or_nothing(self) -> bool {
        self == Self::Parca
    }

    /// A request's body, unless that would be over a server's limits.
    pub(super) fn encode(self, part: &[Series]) -> Option<Vec<u8>> {
        if part.iter().any(|series| series.samples.len() > MOST_SAMPLES) {
            return None;
        }
        let encoded = match self {
            Self::Pyroscope => pyroscope::encode(part),
            Self::Otlp => otlp::encode(part, self),
            Self::OtlpGrpc => {
                let message = otlp::encode(part, self);
                Encoded { body: grpc::frame(&message.body, true), ..message }
            }
            Self::Parca => parca::encode(part),
        };
        (encoded.uncompressed_size <= MOST_BYTES).then_some(encoded.body)
    }

    /// Why the server dropped profiles although it answered with success, if it did.
    pub(super) fn rejection_in(self, body: &[u8]) -> Option<String> {
        let (message, is_compressed) = match self {
            Self::Otlp => (body, false),
            Self::OtlpGrpc => grpc::unframe(body)?,
            Self::Pyroscope | Self::Parca => return None,
        };
        if !is_compressed {
            return otlp::rejection_in(message);
        }
        // Go's gRPC answers in the compression that it was asked in.
        let mut plain = Vec::new();
        GzDecoder::new(message).take(LONGEST_ANSWER).read_to_end(&mut plain).ok()?;
        otlp::rejection_in(&plain)
    }
}

fn gzip(message: &impl Message) -> Encoded {
    let plain = message.encode_to_vec();
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(2));
    let body = encoder.write_all(&plain).and_then(|()| encoder.finish());
    Encoded { body: body.expect("writing to memory succeeds"), uncompressed_size: plain.len() }
}

/// A series label, which Pyroscope and Parca encode alike.
#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

/// A pprof file, which they also encode alike.
#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
}

fn named_labels(profile_name: &str, series: &Series) -> Vec<Label> {
    let mut labels = series.labels.to_vec();
    labels.push(("__name__".into(), profile_name.into()));
    labels.sort();
    labels.into_iter().map(|(name, value)| Label { name, value }).collect()
}
