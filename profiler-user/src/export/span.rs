//! The ids that link a sample to a trace. Go's tracing packages put them in a goroutine's labels.

use crate::profile::proto::Label;
use crate::profile::{GO_PREFIX, Labels, Parsed};

pub struct SpanLabel {
    pub key: &'static str,
    pub bytes: usize,
}

/// Pyroscope keeps this one label of a sample apart from the series, and Grafana queries by it.
pub const SPAN_ID: SpanLabel = SpanLabel { key: "span_id", bytes: 8 };
pub const TRACE_ID: SpanLabel = SpanLabel { key: "trace_id", bytes: 16 };

/// Those of `wanted` that a sample has, with an id of the right length in hex.
pub fn labels(window: &Parsed, set: &[Label], wanted: &[SpanLabel]) -> Labels {
    let mut labels = Labels::default();
    for SpanLabel { key, bytes } in wanted {
        let id = window.label(set, &format!("{GO_PREFIX}{key}"));
        if id.len() == 2 * bytes && id.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            labels.text(key, id);
        }
    }
    labels
}
