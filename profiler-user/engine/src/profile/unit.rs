//! The units that pprof knows, in all its spellings.

use super::{Measure, Parsed};

const MEMORY: [&[&str]; 6] = [
    &["b", "byte"],
    &["kb", "kbyte", "kilobyte"],
    &["mb", "mbyte", "megabyte"],
    &["gb", "gbyte", "gigabyte"],
    &["tb", "tbyte", "terabyte"],
    &["pb", "pbyte", "petabyte"],
];
const GCU_PREFIXES: [&str; 9] =
    ["nano", "micro", "milli", "", "kilo", "mega", "giga", "tera", "peta"];

/// The unit of a folded file whose values have fractions, and of one whose sum is too large for that.
pub(super) const FRACTIONS: [(&str, f64); 2] = [("billionths", 1e9), ("millionths", 1e6)];

/// A unit, as so many of the smallest of its kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Nanoseconds(i64),
    Bytes(i64),
    /// Google's compute units, in billionths.
    Gcu(f64),
    /// This many make one.
    Fraction(f64),
    Other,
}

impl Unit {
    pub fn called(name: &str) -> Self {
        if let Some(&(_, parts)) = FRACTIONS.iter().find(|it| it.0 == name) {
            return Self::Fraction(parts);
        }
        let name = name.to_lowercase();
        let name = name.strip_suffix('s').filter(|_| name.chars().count() > 2).unwrap_or(&name);
        if let Some(power) = MEMORY.iter().position(|names| names.contains(&name)) {
            return Self::Bytes(1 << (10 * power));
        }
        if let Some(prefix) = name.strip_suffix("gcu") {
            let power = GCU_PREFIXES.iter().position(|it| *it == prefix);
            return power.map_or(Self::Other, |power| Self::Gcu(1e3f64.powi(power as i32)));
        }
        Self::Nanoseconds(match name {
            "ns" | "nanosecond" => 1,
            "us" | "\u{3bc}s" | "\u{b5}s" | "microsecond" => 1_000,
            "ms" | "millisecond" => 1_000_000,
            "s" | "sec" | "second" => 1_000_000_000,
            "hr" | "hour" => 3_600_000_000_000,
            _ => return Self::Other,
        })
    }
}

/// Renames the unit of a time or a size, and returns the factor for its values. If `largest` would
/// overflow, the unit stays.
fn to_smallest(measure: &mut Measure, largest: impl FnOnce() -> u64) -> Option<i64> {
    let (name, factor) = match Unit::called(&measure.unit) {
        Unit::Nanoseconds(factor) => ("nanoseconds", factor),
        Unit::Bytes(factor) => ("bytes", factor),
        _ => return None,
    };
    if factor > 1 {
        i64::try_from(largest()).ok()?.checked_mul(factor)?;
    }
    measure.unit = name.into();
    (factor > 1).then_some(factor)
}

impl Parsed {
    /// Gives times in nanoseconds and sizes in bytes, so that files in different units add up and
    /// compare, as they do in pprof.
    pub(super) fn use_smallest_units(&mut self) {
        let width = self.columns.len();
        for (column, measure) in self.columns.iter_mut().enumerate() {
            let sizes = self.values.iter().skip(column).step_by(width).map(|it| it.unsigned_abs());
            if let Some(factor) = to_smallest(measure, || sizes.fold(0, u64::saturating_add)) {
                self.values.iter_mut().skip(column).step_by(width).for_each(|it| *it *= factor);
            }
        }
        let factor = to_smallest(&mut self.period_measure, || self.period.unsigned_abs());
        self.period *= factor.unwrap_or(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::example;

    /// A value and the period are converted together, unless the sum would overflow.
    #[test]
    fn times_and_sizes_get_one_unit() {
        let read = |unit: &str| {
            let mut profile = example::profile(0, 1, &[("main", "", 3)]);
            profile.string_table[profile.sample_type[1].unit as usize] = unit.into();
            (profile.period, profile.sample[0].value[1]) = (10_000, 30_000);
            let parsed = Parsed::of(&profile).unwrap();
            (parsed.measure().unit.clone(), parsed.values(&parsed.samples[0])[1], parsed.period)
        };
        for unit in ["microseconds", "Microsecond", "us", "µs"] {
            assert_eq!(read(unit), ("nanoseconds".into(), 30_000_000, 10_000_000), "{unit}");
        }
        assert_eq!(read("kB"), ("bytes".into(), 30_720_000, 10_240_000));
        for unit in ["petabytes", "cycles"] {
            assert_eq!(read(unit), (unit.into(), 30_000, 10_000));
        }
    }
}
