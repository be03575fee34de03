//! The names under which servers file each event.

use super::{Protocol, Series};
use crate::export::selection::SeriesProfile;
use crate::export::span::{SPAN_ID, TRACE_ID};
use crate::model::EventKind;
use crate::profile::proto::ValueType;

/// An event's name on a server. `off_cpu` is OpenTelemetry's word, and Pyroscope's. Growth is not
/// `memory`, under which both Pyroscope and Parca keep heaps.
pub fn name(event: EventKind) -> &'static str {
    match event {
        EventKind::Cpu => "process_cpu",
        EventKind::Wait => "off_cpu",
        EventKind::Memory => "memory_growth",
    }
}

/// The series' profile, with the sample type and period type that keep its event apart.
pub fn typed_profile(series: &Series, protocol: Protocol) -> SeriesProfile {
    let SeriesProfile { mut profile, positions } = series.to_profile(match protocol {
        Protocol::Pyroscope => &[SPAN_ID],
        Protocol::Otlp | Protocol::OtlpGrpc => &[SPAN_ID, TRACE_ID],
        // It would make a series of each span.
        Protocol::Parca => &[],
    });
    let own = [name(series.event), series.event.info().unit];
    let types = match (series.event, protocol) {
        (EventKind::Cpu, _) => return SeriesProfile { profile, positions },
        // Parca's page shows this as Off-CPU.
        (EventKind::Wait, Protocol::Parca) => [["wallclock", "nanoseconds"], ["samples", "count"]],
        // By OTLP, Pyroscope names a profile for its period type, provided that the period is not 0.
        _ => [own, own],
    };
    let [sample_type, period_type] = types.map(|texts| {
        let kind = profile.string_table.len() as i64;
        profile.string_table.extend(texts.map(String::from));
        ValueType { kind, unit: kind + 1 }
    });
    (profile.sample_type, profile.period_type) = (vec![sample_type], Some(period_type));
    SeriesProfile { profile, positions }
}
