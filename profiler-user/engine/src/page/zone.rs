//! The browser's time zone, of which a script can learn only the offsets.

use anyhow::{Context, Result};
use indexmap::IndexSet;
use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, TimeZone};

/// By way of a TZif file, as RFC 8536 has it. The first period reaches back for ever.
pub fn of_periods(periods: &[(i64, i32, String)]) -> Result<TimeZone> {
    let mut kinds = IndexSet::new();
    let indices: Vec<_> =
        periods.iter().map(|(_, east, name)| kinds.insert_full((east, name)).0 as u8).collect();
    let (mut records, mut names) = (Vec::new(), Vec::new());
    for (east, name) in &kinds {
        records.extend(east.to_be_bytes().into_iter().chain([0, names.len() as u8]));
        names.extend(name.bytes().chain([0]));
    }
    let header = |counts: [usize; 3]| {
        let counts = counts.into_iter().flat_map(|count| (count as u32).to_be_bytes());
        Vec::from_iter(b"TZif2".iter().copied().chain([0; 15 + 12]).chain(counts))
    };
    let later = periods.get(1..).context("a zone needs an offset")?;
    let times = later.iter().flat_map(|(time, ..)| time.to_be_bytes()).collect();
    let for_old_readers = [header([0, 1, 1]), vec![0; 7]].concat();
    let head = header([later.len(), kinds.len(), names.len()]);
    let file =
        [for_old_readers, head, times, indices[1..].to_vec(), records, names, b"\n\n".to_vec()];
    Ok(TimeZone::tzif("local", &file.concat())?)
}

/// To the millisecond, with all that it takes to be read back as the same moment.
pub fn exact(nanoseconds: i64, zone: &TimeZone) -> String {
    let time = Timestamp::from_millisecond(nanoseconds / super::MILLISECOND).unwrap_or_default();
    let local = time.to_zoned_datetime(zone.clone());
    let fraction = if time.subsec_millisecond() == 0 { "" } else { "%.3f" };
    let offset = match zone.to_ambiguous_timestamp(local.datetime()).offset() {
        AmbiguousOffset::Unambiguous { .. } => "",
        _ => "%:z",
    };
    local.strftime(&format!("%F %T{fraction}{offset}")).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hour_that_comes_twice_has_its_offset() {
        const BACK: i64 = 1_792_890_000;
        let zone = of_periods(&[(0, 7200, "CEST".into()), (BACK, 3600, "CET".into())]).unwrap();
        let shown = [-7200, -1800, 1800].map(|after| exact((BACK + after) * 1_000_000_000, &zone));
        assert_eq!(
            shown,
            ["2026-10-25 01:00:00", "2026-10-25 02:30:00+02:00", "2026-10-25 02:30:00+01:00"]
        );
        let fixed = of_periods(&[(0, 19_800, "GMT+5:30".into())]).unwrap();
        assert_eq!(exact(120_300_000, &fixed), "1970-01-01 05:30:00.120");
    }
}
