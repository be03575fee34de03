//! The names that OpenTelemetry's variables give a service.

use percent_encoding::percent_decode;

use super::terminated;
use crate::model::{DeclaredService, limits, text};

pub fn declared_service(environment: &[u8]) -> DeclaredService {
    let variable = |start: &[u8]| terminated(environment).find_map(|it| it.strip_prefix(start));
    let attributes = variable(b"OTEL_RESOURCE_ATTRIBUTES=").unwrap_or_default();
    // Of two, the later holds.
    let attribute = attributes.rsplit(|&byte| byte == b',').find_map(|pair| {
        let value =
            pair.trim_ascii().strip_prefix(b"service.name")?.trim_ascii().strip_prefix(b"=")?;
        Some(percent_decode(value.trim_ascii()).collect::<Vec<_>>())
    });
    let [name, attribute] = [variable(b"OTEL_SERVICE_NAME="), attribute.as_deref()].map(|name| {
        text::from_bytes(name.filter(|it| it.len() <= limits::SERVICE_BYTES).unwrap_or_default())
    });
    DeclaredService { name, attribute }
}
